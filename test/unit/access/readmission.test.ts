import fc from 'fast-check';
import { expect, test } from 'vitest';
import { derivePassword } from '../../../services/access/passwords.ts';
import { parseRefusedLogin } from '../../../services/access/readmission.ts';
import { nameWithProof } from '../../../shared/bus/login-proof.ts';
import { ReadmitCommand } from '../../../shared/contracts/access.ts';
import { grantFile } from '../../../shared/domain/access/files.ts';
import { decideAccess, missingOperator, supersedes } from '../../../shared/domain/access/grants.ts';
import { afterRefusal, afterRestore } from '../../../shared/domain/access/holds.ts';
import { decideReadmit } from '../../../shared/domain/access/readmit.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { awkwardText, forAll } from '../../support/property.ts';

const secret = new Secret('one');
const refusalOf = (user: string, name: string) => JSON.stringify({ client: { user, name } });

/** A server's grants, and every file that it has ever given out, in order. Its clock runs backwards. */
class Installation {
  grants = new Map();
  files = [];
  #ids = 0;
  stamp = () => ({
    id: `i${++this.#ids}`,
    at: new Date(2e12 - this.#ids * 1e9).toISOString(),
    by: 'operator',
  });

  /** Starts with grants that version 1 made. */
  constructor(...hosts: string[]) {
    for (const name of hosts) this.#issue({ name, role: 'host', number: 1, revoked: false, ...this.stamp() });
    this.#start();
  }

  #record(grant) {
    expect(supersedes(grant, this.grants.get(grant.name))).toBe(true);
    this.grants.set(grant.name, grant);
  }

  #issue(grant) {
    this.#record(grant);
    const file = {
      name: grant.name,
      role: grant.role,
      password: derivePassword(secret, grant),
      file: grantFile(grant),
    };
    this.files.push(file);
    return file;
  }

  #start() {
    const operator = missingOperator(this.grants, this.stamp());
    if (operator) this.#issue(operator);
  }

  grant(name: string, role = 'host') {
    const outcome = decideAccess(
      { verb: 'grant', name, body: { role, rotate: true } },
      this.grants,
      this.stamp(),
    );
    return outcome.ok && this.#issue(outcome.grant);
  }

  revoke(name: string) {
    const outcome = decideAccess({ verb: 'revoke', name, body: {} }, this.grants, this.stamp());
    if (outcome.changed) this.#record(outcome.grant);
  }

  restore(backup) {
    this.grants = afterRestore(backup, this.stamp);
    this.files.push({
      name: 'operator',
      role: 'operator',
      password: derivePassword(secret, this.grants.get('operator')),
    });
  }

  loseAll() {
    this.grants = new Map();
    this.#start();
  }

  works({ name, password }) {
    const grant = this.grants.get(name);
    return grant?.revoked === false && derivePassword(secret, grant) === password;
  }

  dial(file) {
    if (this.works(file)) return;
    const body = refusalOf(`${file.role}.${file.name}`, nameWithProof('quorate agent', file.password));
    const proven = parseRefusedLogin(body, secret, this.grants);
    const change = proven && afterRefusal(proven, this.grants.get(file.name), this.stamp());
    if (change) this.#record(change);
  }

  readmit(command, ...files) {
    const outcome = decideReadmit(ReadmitCommand.parse(command), files, this.grants, this.stamp);
    for (const grant of outcome.changes ?? []) this.#record(grant);
    return outcome.error?.code;
  }
}

const changes = fc.array(fc.tuple(fc.constantFrom('grant', 'revoke'), fc.constantFrom('a', 'b', 'c')), {
  maxLength: 8,
});
const loss = fc.constantFrom('restore', 'loseAll');

test('after any losses, an old file works only if readmitted, and no file is given out twice', () => {
  forAll(fc.array(fc.tuple(changes, loss, fc.nat()), { maxLength: 4 }), (rounds) => {
    const site = new Installation('a');
    const backups = [new Map(site.grants)];
    for (const [commands, lose, which] of rounds) {
      for (const [verb, name] of commands) {
        site[verb](name);
        backups.push(new Map(site.grants));
      }
      const old = [...site.files];
      site[lose](backups[which % backups.length]);
      for (const file of old) site.dial(file);
      expect(old.filter((file) => site.works(file))).toEqual([]);
    }
    expect(new Set(site.files.map(({ password }) => password)).size).toBe(site.files.length);
  });
});

test('readmitting all but the revoked brings back exactly the files that worked, whoever dials and in whatever order', () => {
  forAll(fc.tuple(changes, changes, loss, fc.array(fc.nat())), ([before, since, lose, noise]) => {
    const site = new Installation('a');
    for (const [verb, name] of before) site[verb](name);
    const backup = new Map(site.grants);
    for (const [verb, name] of since) site[verb](name);
    const hosts = site.files.filter(({ role }) => role === 'host');
    const live = hosts.filter((file) => site.works(file));
    const dialAll = () => {
      for (const file of [...noise.map((it) => hosts[it % hosts.length]), ...live]) site.dial(file);
    };

    site[lose](backup);
    dialAll();
    const except = [...site.grants.keys()].filter(
      (it) => it !== 'operator' && !live.some(({ name }) => name === it),
    );
    expect(site.readmit({ all: true, except })).toBeUndefined();
    for (const file of hosts) site.dial(file);
    expect(hosts.filter((file) => site.works(file))).toEqual(live);
  });
});

test('of two files from different histories neither is let in, until the operator shows the right one', () => {
  const site = new Installation();
  const first = site.grant('a');
  site.loseAll();
  const second = site.grant('a');
  site.loseAll();
  site.dial(first);
  site.readmit({ all: true });
  site.dial(second);
  expect([site.works(first), site.readmit({ names: ['a'] })]).toEqual([false, 'access-held']);
  expect(site.readmit({ all: true }, second)).toBeUndefined();
  site.dial(first);
  expect([site.works(first), site.works(second)]).toEqual([false, true]);
});

test.for([
  ['was rotated after the backup', false],
  ['is from an earlier restore of the same backup', true],
])("a copy of a file that %s takes the place of the backup's, even once that is readmitted", ([, twice]) => {
  const site = new Installation();
  const first = site.grant('a');
  const backup = new Map(site.grants);
  if (twice) site.restore(backup);
  const second = site.grant('a');
  site.restore(backup);
  site.readmit({ all: true });
  expect(site.readmit({ all: true }, second)).toBeUndefined();
  site.dial(first);
  expect([site.works(first), site.works(second)]).toEqual([false, true]);

  const third = site.grant('a');
  expect(site.readmit({ all: true }, second)).toBe('credentials-refused');
  expect(site.works(third)).toBe(true);
});

test('a copy of a file does not undo a rotation or a revocation that the server knows of', () => {
  const site = new Installation();
  const [rotated, revoked] = [site.grant('a'), site.grant('b')];
  site.grant('a');
  site.revoke('b');
  site.restore(site.grants);
  for (const file of [rotated, revoked])
    expect(site.readmit({ all: true }, file)).toBe('credentials-refused');
  expect(site.readmit({ names: ['b'] })).toBe('not-held');
});

test('a later file shows that a folder was put back from a disk image, and the one before it stops working', () => {
  const site = new Installation();
  const first = site.grant('a');
  const image = new Map(site.grants);
  const second = site.grant('a');
  site.grants = image;
  site.dial(second);
  expect([site.works(first), site.works(second)]).toEqual([false, false]);
  expect(site.grant('a').password).not.toBe(second.password);
});

test("readmitting an operator does not hand over that operator's file", () => {
  const site = new Installation();
  site.grant('olga', 'operator');
  site.restore(site.grants);
  site.readmit({ all: true });
  const fetch = { verb: 'grant', name: 'olga', body: { role: 'operator', rotate: false } };
  expect(decideAccess(fetch, site.grants, site.stamp())).toMatchObject({ error: { code: 'forbidden' } });
});

test('a refused login counts only with the proof of a file that this secret gave to that name', () => {
  const { password } = new Installation().grant('a');
  const name = nameWithProof('quorate agent', password);
  expect(name).not.toContain(password.slice(-16));
  expect(parseRefusedLogin(refusalOf('host.a', name), secret, new Map())).toMatchObject({ name: 'a' });
  expect(parseRefusedLogin(refusalOf('host.a', name), new Secret('two'), new Map())).toBeUndefined();
  for (const user of ['host.b', 'operator.a'])
    expect(parseRefusedLogin(refusalOf(user, name), secret, new Map())).toBeUndefined();
  forAll(fc.tuple(awkwardText, awkwardText), ([user, proof]) => {
    for (const body of [proof, refusalOf(user, `x proof=${proof}`), refusalOf('host.a', `x proof=${proof}`)])
      expect(parseRefusedLogin(body, secret, new Map())).toBeUndefined();
  });
});
