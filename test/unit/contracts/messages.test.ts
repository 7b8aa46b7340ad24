import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { flattenEntry, readEntry } from '../../../shared/contracts/log.ts';
import { CLUSTER_COMMANDS } from '../../../shared/operations/index.ts';
import { parseClusterCommand, parseHostCommand } from '../../../shared/operations/parse.ts';
import { awkwardText, forAll } from '../../support/property.ts';
import { Scene } from '../../support/scene.ts';

describe('commands', () => {
  const parse = (rest: string, body: unknown) =>
    parseClusterCommand(`quorate.cmd.${rest}`, typeof body === 'string' ? body : JSON.stringify(body));

  test('names are lower-cased and defaults filled in', () => {
    expect(parse('Prod.form', { hosts: ['A', 'b'] }).value).toMatchObject({
      verb: 'form',
      target: 'prod',
      body: { hosts: ['a', 'b'], witnesses: [], awaitHosts: false, dryRun: false, set: {} },
    });
  });

  test('an empty body is an empty object', () => {
    expect(parse('prod.pause', ' \n').ok).toBe(true);
    expect(parseHostCommand('quorate.host.a.drain', '').value.body.allowDowntime).toBe(false);
  });

  test.for([
    ['prod.form', '{"hosts":', 'invalid-json', /^body: /],
    ['prod.form', '[]', 'invalid-request', /^body: /],
    ['prod.form', {}, 'invalid-request', /^hosts: /],
    ['prod.form', { hosts: [] }, 'invalid-request', /^hosts: name at least one/],
    ['prod.form', { hosts: ['a', 'A'] }, 'invalid-request', /^hosts: "a" is named twice/],
    ['prod.form', { hosts: ['a', 'b.c'] }, 'invalid-request', /^hosts\[1\]: "b.c" is not a name/],
    ['prod.form', { hosts: [...'abcdefgh'] }, 'invalid-request', /^hosts: .* at most 7/],
    ['prod.form', { hosts: ['a'], witnesses: ['b'] }, 'invalid-request', /^witnesses: "b"/],
    ['prod.form', { hosts: ['a'], witness: 'a' }, 'invalid-request', /unknown field "witness"/],
    ['prod.form', { hosts: ['a'], set: { name: 'x' } }, 'invalid-request', /^set: name cannot be set/],
    ['prod.replace', { old: 'a' }, 'invalid-request', /^new: /],
    ['prod.destroy', {}, 'invalid-request', /^confirm: /],
    ['prod.pause', { id: '' }, 'invalid-request', /^id: /],
    ['a.b.pause', {}, 'invalid-request', /^cluster: "a.b" is not a name/],
    ['prod.drain', {}, 'unknown-verb', /^verb: "drain"/],
    ['prod.constructor', {}, 'unknown-verb', /^verb: "constructor"/],
    ['prod', {}, 'unknown-verb', /^verb: ""/],
  ])('%s with %j is refused, naming the field', ([rest, body, code, message]) => {
    expect(parse(rest, body).error).toMatchObject({ code, message: expect.stringMatching(message) });
  });

  test('the size limit counts bytes, not characters', () => {
    expect(parse('prod.pause', { by: 'é'.repeat(LIMITS.requestBytes / 2) }).error.code).toBe('too-large');
  });

  test('any subject and body give a command or a refusal with a hint, and a command reads back the same', () => {
    const verb = fc.constantFrom(...Object.keys(CLUSTER_COMMANDS));
    const field = fc.constantFrom('hosts', 'witnesses', 'set', 'old', 'new', 'id', 'dryRun', '__proto__');
    const value = fc.oneof(fc.jsonValue(), fc.subarray(['a', 'B', 'c']), awkwardText);
    const body = fc.oneof(awkwardText, fc.dictionary(field, value, { maxKeys: 2 }));
    const subject = fc.oneof({ weight: 5, arbitrary: verb.map((it) => `prod.${it}`) }, awkwardText);
    const check = ([rest, sent]) => {
      const parsed = parse(rest, sent);
      if (parsed.ok) expect(parse(rest, parsed.value.body)).toEqual(parsed);
      else expect(parsed.error).toMatchObject({ message: /^\S+: /, hint: expect.stringMatching(/\.$/) });
    };
    forAll(fc.tuple(subject, body), check, 1500);
  });
});

describe('log entries', () => {
  const { log } = Scene.formed('abc', 'abc');
  const decision = log.find(({ subject }) => subject === 'quorate.evt.cluster.prod');

  test('each kind of entry is read as what it is', () => {
    expect(new Set(log.map((entry) => readEntry(entry).kind))).toEqual(
      new Set(['host', 'decision', 'member']),
    );
  });

  test('a well-formed event on any subject but its own is junk', () => {
    for (const entry of log) {
      for (const { subject } of log.filter((other) => other.subject !== entry.subject))
        expect(readEntry({ ...entry, subject }).kind).toBe('junk');
    }
  });

  test('an event that lacks a field is junk, and the reason names the field', () => {
    for (const field of ['v', 'id', 'at', 'cluster', 'number', 'events']) {
      const body = JSON.stringify({ ...JSON.parse(decision.body), [field]: undefined });
      expect(readEntry({ ...decision, body }).why).toMatch(new RegExp(`^${field}: `));
    }
  });

  test('a field that a later release adds is ignored', () => {
    const body = JSON.stringify({ ...JSON.parse(decision.body), later: true });
    expect(readEntry({ ...decision, body })).toEqual(readEntry(decision));
  });

  test('any other text is junk, and has no events', () => {
    const subject = fc.oneof(fc.constantFrom(...log.map((entry) => entry.subject)), awkwardText);
    forAll(fc.record({ seq: fc.nat(), subject, body: fc.oneof(fc.json(), awkwardText) }), (entry) => {
      expect(readEntry(entry).kind).toBe('junk');
      expect(flattenEntry(entry)).toEqual([]);
    });
  });

  test('the events of a decision share its sequence, and each has an id of its own', () => {
    const events = flattenEntry(decision);
    expect(events.length).toBeGreaterThan(1);
    expect(new Set(events.map(({ id }) => id)).size).toBe(events.length);
    for (const event of events) expect(event).toMatchObject({ seq: decision.seq, cluster: 'prod' });
  });
});
