import fc from 'fast-check';
import { expect, test } from 'vitest';
import { derivePassword, identifyFile } from '../../../services/access/passwords.ts';
import { computeProof, nameWithProof, parseProof } from '../../../shared/bus/login-proof.ts';
import { ROLES } from '../../../shared/contracts/access.ts';
import {
  ClusterPatterns,
  formatLimits,
  parseStatedLimits,
  pickLimits,
} from '../../../shared/contracts/grant-limits.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { identifyCaller, toCaller, withExpiredRevoked } from '../../../shared/domain/access/callers.ts';
import { grantFile } from '../../../shared/domain/access/files.ts';
import {
  decideAccess,
  isFullOperator,
  missingOperator,
  toAccessEvent,
} from '../../../shared/domain/access/grants.ts';
import { afterRefusal, afterRestore } from '../../../shared/domain/access/holds.ts';
import { decideReadmit } from '../../../shared/domain/access/readmit.ts';
import { isInScope } from '../../../shared/domain/access/scope.ts';
import { Fleet } from '../../../shared/domain/model/fleet.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { awkwardText, forAll } from '../../support/property.ts';

const secret = new Secret('one');
const NOW = Date.parse('2026-01-01T00:00:00Z');
const CLUSTERS = ['a', 'a-1', 'a-2', 'a-12', 'ab', 'b'];
const patterns = fc.uniqueArray(fc.constantFrom('*', 'a*', 'a-*', 'a-1*', ...CLUSTERS), {
  minLength: 1,
  maxLength: 3,
});
const optional = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined, freq: 2 });
const asked = fc.record({ clusters: optional(patterns), ttlMs: optional(fc.constantFrom(1000, 5000, 9000)) });

class Server {
  nowMs = NOW;
  #stamps = 0;
  grants = new Map([['operator', missingOperator(new Map(), this.stamp('quorate'))]]);

  stamp(by = 'operator') {
    return { id: `id${++this.#stamps}`, at: new Date(this.nowMs).toISOString(), by };
  }

  send(verb: string, name: string, body: object = {}, by = 'operator') {
    const outcome = decideAccess(
      { verb, name, body },
      this.grants,
      this.stamp(by),
      toCaller(this.grants.get(by)),
    );
    if (outcome.ok) this.grants.set(name, outcome.grant);
    return outcome.ok ? outcome.grant : outcome.error.code;
  }

  readmit(names: string[], files = [], caller = undefined) {
    const command = { all: false, names, except: [] };
    const outcome = decideReadmit(command, files, this.grants, () => this.stamp('readmitter'), caller);
    for (const grant of outcome.changes ?? []) this.grants.set(grant.name, grant);
    return outcome.error?.code;
  }
}

test('no operator touches a grant that can do more than its own, and one without limits always remains', () => {
  const name = fc.constantFrom('operator', 'p', 'q', 'r');
  const body = fc
    .tuple(fc.constantFrom('operator', ...ROLES), fc.boolean(), asked)
    .map(([role, rotate, limits]) => ({ role, rotate, ...limits }));
  const step = fc.record({ verb: fc.constantFrom('grant', 'grant', 'revoke'), name, by: name, body });
  const endOf = ({ expiresAt }) => (expiresAt ? Date.parse(expiresAt) : Infinity);
  let confinedChanges = 0;
  forAll(fc.array(step, { maxLength: 40, size: 'max' }), (steps) => {
    const server = new Server();
    for (const { verb, name, by, body } of steps) {
      const [caller, before] = [server.grants.get(by), server.grants.get(name)];
      if (caller?.role !== 'operator' || caller.revoked || endOf(caller) <= server.nowMs) continue;
      const after = server.send(verb, name, body, by);
      server.nowMs += 300;
      if (typeof after === 'string') continue;
      if (caller.clusters) confinedChanges += 1;
      for (const grant of before ? [before, after] : [after]) {
        expect(CLUSTERS.filter((it) => isInScope(grant, it) && !isInScope(caller, it))).toEqual([]);
        expect(endOf(grant)).toBeLessThanOrEqual(endOf(caller));
        if (grant.role === 'host') expect(pickLimits(caller)).toEqual({});
      }
      expect([...server.grants.values()].some(isFullOperator)).toBe(true);
    }
  });
  expect(confinedChanges).toBeGreaterThan(10);
});

test('only a revocation lifts a limit', () => {
  const server = new Server();
  const grant = (more = {}) => server.send('grant', 't', { role: 'operator', ...more });
  const first = grant({ clusters: ['a'], ttlMs: 5000 });
  expect([grant(), grant({ clusters: ['a'], ttlMs: 5000 })]).toEqual([first, first]);
  expect([grant({ clusters: ['b'] }), grant({ ttlMs: 1000 })]).toEqual(['limits-differ', 'limits-differ']);
  expect(grant({ rotate: true })).toMatchObject({ number: 2, ...pickLimits(first) });
  server.nowMs += 5000;
  expect([grant(), grant({ rotate: true })]).toEqual(['limits-differ', 'limits-differ']);
  expect(grant({ ttlMs: 1000 })).toMatchObject({ number: 3, clusters: ['a'] });
  server.send('revoke', 't');
  expect(Object.keys(grant()).sort()).toEqual([
    'at',
    'by',
    'command',
    'id',
    'name',
    'number',
    'revoked',
    'role',
    'series',
  ]);
});

test('a grant that a wrong clock has ended works again, and a server that lacks its limits does not serve it', () => {
  const server = new Server();
  const grant = server.send('grant', 't', { role: 'viewer', ttlMs: 5000 });
  const login = { role: 'viewer', name: 't', limited: true } as const;
  const worksAt = (ms: number) => [
    identifyCaller(login, server.grants, ms).ok,
    !withExpiredRevoked([grant], ms)[0].revoked,
  ];
  expect([...worksAt(NOW + 5000), ...worksAt(NOW + 4999)]).toEqual([false, false, true, true]);
  expect(identifyCaller(login, new Map(), NOW).error.code).toBe('view-behind');
  expect(identifyCaller({ ...login, limited: false }, server.grants, NOW).error.code).toBe(
    'credentials-refused',
  );
});

test('a readmitted file has the limits that it was issued with, whatever the backup knew', () => {
  forAll(fc.tuple(optional(asked), optional(asked), fc.boolean()), ([before, after, isShown]) => {
    const server = new Server();
    if (before) server.send('grant', 't', { role: 'operator', ...before });
    const backup = new Map(server.grants);
    if (after || !before) server.send('grant', 't', { role: 'operator', rotate: true, ...after });
    const issued = server.grants.get('t');
    const password = derivePassword(secret, issued);

    server.grants = afterRestore(backup, () => server.stamp('quorate'));
    const file = identifyFile(secret, { role: 'operator', name: 't' }, computeProof(password));
    const seen = !isShown && afterRefusal(file, server.grants.get('t'), server.stamp('quorate'));
    if (seen) server.grants.set('t', seen);
    expect(isShown ? server.readmit([], [file]) : server.readmit(['t'])).toBeUndefined();
    const readmitted = server.grants.get('t');
    expect([pickLimits(readmitted), derivePassword(secret, readmitted)]).toEqual([
      pickLimits(issued),
      password,
    ]);
    if (before && !after) expect(readmitted.by).toBe('operator');
  });
});

test('a confined operator readmits only what it could have granted', () => {
  const server = new Server();
  for (const name of ['a', 'b']) server.send('grant', name, { role: 'viewer', clusters: [name] });
  const other = { ...toCaller(server.grants.get('b')), file: grantFile(server.grants.get('b')) };
  server.grants = afterRestore(server.grants, () => server.stamp('quorate'));
  const caller = { role: 'operator', name: 't', clusters: ['a'] };
  expect([server.readmit(['b'], [], caller), server.readmit([], [other], caller)]).toEqual([
    'unknown-grant',
    'forbidden',
  ]);
  server.readmit(['a'], [], caller);
  expect(['a', 'b'].map((name) => server.grants.get(name).revoked)).toEqual([false, true]);
});

test('the longest limits fit into a proof, and a proof with other limits identifies no file', () => {
  const clusters = ClusterPatterns.parse(Array.from({ length: 25 }, (_, n) => `${n}`.padEnd(40, 'x')));
  expect(clusters.join()).toHaveLength(LIMITS.grantClusterChars);
  const grant = new Server().send('grant', 't', { role: 'viewer', clusters, ttlMs: 1000 });
  const proof = parseProof(nameWithProof('client', derivePassword(secret, grant)));
  expect(identifyFile(secret, grant, proof)).toMatchObject(pickLimits(grant));
  for (const stated of ['~', '*~', 'junk'])
    expect(identifyFile(secret, grant, proof.replace(formatLimits(grant), stated))).toBeUndefined();
});

test('any text is either refused as a pattern, or survives in a password', () => {
  forAll(
    fc.array(fc.oneof(awkwardText, fc.stringMatching(/^[a-zA-Z0-9_-]{1,4}\*?$/)), { maxLength: 2 }),
    (texts) => {
      const clusters = ClusterPatterns.safeParse(texts).data;
      if (clusters) expect(parseStatedLimits(`s.1.${formatLimits({ clusters })}.hash`)).toEqual({ clusters });
      else expect(() => parseStatedLimits(`s.1.${texts.join('~')}.hash`)).not.toThrow();
    },
  );
});

test('the fleet knows who has the current file of a name, also from a checkpoint', () => {
  const [server, fleet] = [new Server(), new Fleet()];
  const append = (subject: string, event: object) =>
    fleet.apply({ seq: fleet.seq + 1, subject, body: JSON.stringify(event) });
  const record = (grant) => append(subjects.accessEvent(grant.name), toAccessEvent(grant));
  const download = (grant, by: string) =>
    append(subjects.auditEvent('t'), {
      v: 1,
      ...server.stamp(by),
      type: 'credentials.downloaded',
      name: 't',
      role: 'viewer',
      file: grantFile(grant),
    });
  const first = server.send('grant', 't', { role: 'viewer' });
  record(first);
  for (const by of ['olga', 'eve', 'olga']) download(first, by);
  record(afterRestore(server.grants, () => server.stamp()).get('t'));
  record(server.send('grant', 'eve', { role: 'operator' }));
  record(server.send('revoke', 'eve'));
  const copy = new Fleet();
  for (const part of JSON.parse(JSON.stringify(fleet.parts()))) copy.restore(part);
  expect(copy.files.exposedFiles()).toEqual([{ name: 't', role: 'viewer', holder: 'eve' }]);

  const [during, after] = [fleet.seq, fleet.seq + 2];
  record(server.send('grant', 't', { role: 'viewer', rotate: true }));
  expect(fleet.files.exposedFiles()).toEqual([]);
  expect([during, after].map((seq) => fleet.files.findRevoked({ by: 't', seq }))).toEqual(['eve', undefined]);
});
