// What a server makes of grants and access events that a later release has written.

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseGrants } from '../../../services/access/folder.ts';
import { derivePassword } from '../../../services/access/passwords.ts';
import { ReadmitCommand } from '../../../shared/contracts/access.ts';
import { flattenEntry, readEntry } from '../../../shared/contracts/log.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { identifyCaller } from '../../../shared/domain/access/callers.ts';
import { grantFile } from '../../../shared/domain/access/files.ts';
import {
  decideAccess,
  missingOperator,
  supersedes,
  toAccessEvent,
} from '../../../shared/domain/access/grants.ts';
import { afterRefusal, afterRestore } from '../../../shared/domain/access/holds.ts';
import { GrantReader } from '../../../shared/domain/access/log.ts';
import { decideReadmit } from '../../../shared/domain/access/readmit.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { awkwardText, forAll } from '../../support/property.ts';

const secret = new Secret('one');

/** Changes by which a later release's event may differ from a grant of this one. */
const LATER = [
  { zones: ['prod'] },
  { ttl: '1h' },
  { role: 'auditor', zones: ['prod'] },
  { role: 'auditor' },
  { type: 'access.expired' },
  { type: 'access.expired', number: undefined, role: undefined, by: undefined },
  { type: 'access.suspended', number: 1 },
  { type: 'access.revoked', held: 'frozen' },
  { type: 'access.revoked', held: 'restored', zones: ['prod'] },
  { file: { series: 'v1', number: 1, key: 'k' } },
  { v: 2 },
  { v: 2, type: 'access.revoked' },
];

/** A server's log and its grants, and every password that has been given out. */
class Server {
  log = [];
  grants = new Map();
  passwords = [];
  #reader = new GrantReader();
  #ids = 0;
  stamp = () => ({ id: `i${++this.#ids}`, at: '2030-01-01T00:00:00.000Z', by: 'operator' });

  constructor() {
    this.start();
  }

  start() {
    const operator = missingOperator(this.grants, this.stamp());
    if (operator) this.record(operator);
  }

  append(name: string, event: object) {
    const entry = {
      seq: this.log.length + 1,
      subject: subjects.accessEvent(name),
      body: JSON.stringify(event),
    };
    this.log.push(entry);
    const grant = this.#reader.read(entry);
    if (supersedes(grant, this.grants.get(name))) this.grants.set(name, grant);
    this.start();
  }

  record(grant) {
    if (!grant.revoked && !grant.file) this.passwords.push(derivePassword(secret, grant));
    this.append(grant.name, toAccessEvent(grant));
  }

  send(verb: string, name: string, body = {}) {
    const outcome = decideAccess({ verb, name, body }, this.grants, this.stamp());
    if (outcome.changed) this.record(outcome.grant);
    return outcome.error?.code;
  }

  /** A later release grants the name anew, and says more than this one understands. */
  later(name: string, change: object, role = 'operator') {
    const known = this.grants.get(name);
    const grant = { name, role, number: (known?.number ?? 0) + 1, series: known?.series, ...this.stamp() };
    if (!('type' in change)) this.passwords.push(derivePassword(secret, grant));
    this.append(name, { ...toAccessEvent(grant), ...change });
  }

  readmit(choice: object, files = []) {
    const command = ReadmitCommand.parse({ all: true, ...choice });
    const outcome = decideReadmit(command, files, this.grants, this.stamp);
    for (const grant of outcome.changes ?? []) this.record(grant);
    return outcome.error?.code;
  }

  restore() {
    this.grants = afterRestore(this.grants, this.stamp);
    for (const grant of this.grants.values()) this.record(grant);
  }

  letsIn(name: string) {
    return identifyCaller(this.grants.get(name), this.grants, 0).ok;
  }
}

test.for(LATER)('a later event with %j holds its name until an operator overrules it', (change) => {
  const server = new Server();
  for (const rotate of [false, true]) server.send('grant', 'bob', { role: 'operator', rotate });
  server.later('bob', change);
  expect(server.grants.get('bob')).toMatchObject({
    revoked: true,
    held: 'newer',
    unknown: expect.any(String),
  });
  expect(server.send('grant', 'bob', { role: 'operator' })).toBe('access-newer');
  expect(server.readmit({ names: ['bob'] })).toBe('access-newer');
  expect(server.send('grant', 'bob', { role: 'viewer', rotate: true })).toBeUndefined();
  expect(server.letsIn('bob')).toBe(true);
});

test('a revocation with a field that is not known is a revocation', () => {
  const server = new Server();
  server.send('grant', 'bob', { role: 'viewer' });
  server.later('bob', { type: 'access.revoked', role: 'auditor', why: 'left' });
  expect(server.grants.get('bob')).toMatchObject({ revoked: true });
  expect(server.grants.get('bob').held).toBeUndefined();
});

test('readers are given a later grant whole', () => {
  const server = new Server();
  server.later('bob', { role: 'auditor', zones: ['prod'] });
  expect(flattenEntry(server.log.at(-1))).toMatchObject([{ name: 'bob', role: 'auditor', zones: ['prod'] }]);
});

const name = fc.constantFrom('operator', 'bob', 'a');
const role = fc.constantFrom('operator', 'host');
const action = fc.oneof(
  fc.record({ do: fc.constant('later'), name, role, change: fc.constantFrom(...LATER) }),
  fc.record({ do: fc.constant('grant'), name, role, rotate: fc.boolean() }),
  fc.record({ do: fc.constantFrom('revoke', 'dial', 'readmit', 'show', 'all', 'restore'), name, role }),
);

test('nothing but a new file lets in a name that a later release has changed, and there is always an operator', () => {
  forAll(fc.array(action, { maxLength: 25 }), (actions) => {
    const server = new Server();
    /** For each such name, how many passwords had been given out by then. */
    const changed = new Map();
    for (const it of actions) {
      const known = server.grants.get(it.name);
      const own = known && grantFile(known);
      const file = own && { name: it.name, role: known.role, file: { ...own, number: own.number + 1 } };
      if (it.do === 'later') {
        changed.set(it.name, server.passwords.length + Number(!('type' in it.change)));
        server.later(it.name, it.change, it.role);
      }
      if (it.do === 'grant') server.send('grant', it.name, { role: it.role, rotate: it.rotate });
      if (it.do === 'revoke') server.send('revoke', it.name);
      if (it.do === 'readmit') server.readmit({ names: [it.name] });
      if (it.do === 'all') server.readmit({});
      if (it.do === 'restore') server.restore();
      if (known?.held === 'newer' && it.do === 'show') server.readmit({}, [file]);
      const seen = known?.held === 'newer' && it.do === 'dial' && afterRefusal(file, known, server.stamp());
      if (seen) server.record(seen);

      const working = [...server.grants.values()].filter(({ name }) => server.letsIn(name));
      expect(working.map(({ role }) => role)).toContain('operator');
      for (const grant of working.filter(({ name }) => changed.has(name)))
        expect(server.passwords.indexOf(derivePassword(secret, grant))).toBeGreaterThanOrEqual(
          changed.get(grant.name),
        );
    }
    // The list that the server saves opens as it was.
    const grants = [...server.grants.values()];
    expect(parseGrants(JSON.stringify({ v: 1, grants }))).toEqual(grants);
  });
});

test('whatever is added to an access event, it lets nobody in', () => {
  const granted = JSON.parse(new Server().log[0].body);
  const key = awkwardText.filter(
    (it) => !['command', 'file', 'held', 'unknown', ...Object.keys(granted)].includes(it),
  );
  forAll(fc.tuple(key, fc.jsonValue()), ([key, value]) => {
    const body = JSON.stringify({ ...granted, [key]: value });
    const reading = readEntry({ seq: 1, subject: subjects.accessEvent('operator'), body });
    expect(reading).toMatchObject({ kind: 'later-access', grant: { revoked: true, held: 'newer' } });
  });
});

test("a later release's list of grants opens, and lets in only those whom this one understands", () => {
  const [operator] = new Server().grants.values();
  const others = [
    { name: 'bob', zones: ['prod'] },
    { name: 'app', role: 'auditor' },
  ];
  const grants = [operator, ...others.map((it) => ({ ...operator, ...it }))];
  expect(parseGrants(JSON.stringify({ v: 1, grants }))).toMatchObject([
    operator,
    { name: 'bob', revoked: true, held: 'newer', unknown: 'unknown field "zones"' },
    { name: 'app', revoked: true, held: 'newer', unknown: 'unknown role "auditor"' },
  ]);
});
