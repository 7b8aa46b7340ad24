import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatToken, parseToken } from '../../../shared/bus/join-token.ts';
import { TokenCommand } from '../../../shared/contracts/join.ts';
import { grantFile } from '../../../shared/domain/access/files.ts';
import { revokeGrant } from '../../../shared/domain/access/grants.ts';
import { afterRestore } from '../../../shared/domain/access/holds.ts';
import { decideJoin, decideToken } from '../../../shared/domain/access/tokens.ts';
import { awkwardText, forAll } from '../../support/property.ts';

let count = 0;
const stamp = (at = '2026-01-01T00:00:00.000Z') => ({ id: `id${count++}`, at, by: 'olga' });

function withToken(terms: object) {
  const { grant } = decideToken('t', TokenCommand.parse(terms), new Map(), stamp(), undefined);
  const grants = new Map([['t', grant]]);
  /** With `steps` 1, the server dies after its first append. */
  function join(host: string, key: string, { steps = Infinity, at = undefined } = {}) {
    for (let left = steps; left > 0; left--) {
      const attempt = { token: 't', host, claim: `${host}${key}`, isRegistered: false };
      const outcome = decideJoin(attempt, grants, () => stamp(at));
      if (!outcome.change) return outcome;
      grants.set(outcome.change.name, outcome.change);
    }
    return { ok: false };
  }
  const revoke = (name: string) =>
    grants.has(name) && grants.set(name, revokeGrant(grants.get(name), stamp(), undefined));
  return { grants, join, revoke };
}

test("through crashes, repeats and revocations, a token keeps to its uses and gives nobody another's file", () => {
  const step = fc.record({
    verb: fc.constantFrom('join', 'join', 'crash', 'revoke'),
    host: fc.constantFrom('a', 'b', 'c', 'd'),
    key: fc.constantFrom('x', 'y'),
  });
  forAll(
    fc.tuple(fc.integer({ min: 1, max: 4 }), fc.array(step, { maxLength: 30, size: 'max' })),
    ([uses, steps]) => {
      const { grants, join, revoke } = withToken({ uses });
      const tokenFile = grantFile(grants.get('t'));
      const keyByFile = new Map();
      for (const { verb, host, key } of steps) {
        if (verb === 'revoke') revoke(host);
        const { ok, grant } =
          verb === 'revoke' ? { ok: false } : join(host, key, { steps: verb === 'crash' ? 1 : Infinity });
        if (!ok) continue;
        expect(keyByFile.get(grant.id) ?? key).toBe(key);
        keyByFile.set(grant.id, key);
      }
      expect(keyByFile.size).toBeLessThanOrEqual(uses);
      expect(grantFile(grants.get('t'))).toEqual(tokenFile);
    },
  );
});

test('a join that is repeated after a crash counts once, whoever came between', () => {
  const { join } = withToken({ uses: 2 });
  join('a', 'x', { steps: 1 });
  expect([join('b', 'x').ok, join('a', 'x').ok, join('c', 'x').ok]).toEqual([true, true, false]);
});

test('a token lasts a day by default', () => {
  const { join } = withToken({});
  expect(join('a', 'x', { at: '2026-01-01T23:59:59.000Z' }).ok).toBe(true);
  expect(join('b', 'x', { at: '2026-01-02T00:00:00.000Z' }).error.message).toContain('expired');
});

test('a restore ends a token for good, and holds its hosts', () => {
  const { grants, join } = withToken({});
  join('a', 'x');
  const restored = afterRestore(grants, stamp);
  expect(restored.get('t')).toMatchObject({ revoked: true, held: undefined });
  expect(restored.get('a').held).toBe('restored');
});

const content = { login: { v: 1, urls: ['tls://[::1]:4222'], user: 'token.t', password: 'hunter2' } };

test('a token survives being wrapped', () => {
  expect(parseToken(` ${formatToken(content).replace(/.{20}/g, '$&\r\n  ')}\n`)).toEqual(content);
});

test('any other text is refused without being quoted', () => {
  const token = formatToken(content);
  const cut = fc.nat(token.length - 2).map((length) => token.slice(0, length));
  forAll(fc.oneof(awkwardText, cut), (text) => {
    expect(() => parseToken(text)).toThrow(
      /^this is not a join token: (it does not begin with "quorate1_"|it is cut short or altered)$/,
    );
  });
});
