import { describe, expect, test } from 'vitest';
import { wantedHosts } from '../../../../shared/domain/model/state.ts';
import { checkForget } from '../../../../shared/operations/forget/command.ts';
import { Scene } from '../../../support/scene.ts';

const hosts = (letters: string) => ({ hosts: [...letters] });
const codesOf = (outcome) => outcome.warnings.map(({ code }) => code);

/** How a decision changes who is wanted. */
const changesOf = ({ decision }) =>
  decision.events
    .filter(({ type }) => /^membership\.(?!placed)/.test(type))
    .map(({ type, host }) => `${type.split('.')[1]} ${host}`);

describe('form', () => {
  test('wants and places every host in one decision', () => {
    const outcome = new Scene().send('form', { ...hosts('abc'), by: 'ada' });
    expect(changesOf(outcome)).toEqual(['wanted a', 'wanted b', 'wanted c']);
    expect(outcome).toMatchObject({ done: false, warnings: [], decision: { number: 1, by: 'ada' } });
  });

  test('warns of an even size', () => {
    expect(codesOf(new Scene().send('form', hosts('ab')))).toEqual(['even-size']);
  });

  test('refuses an unknown host with the known names, unless it is awaited', () => {
    const scene = new Scene('ab');
    expect(scene.send('form', hosts('abz')).error.message).toMatch(/as z \(known hosts: a, b\)/);
    expect(scene.send('form', { ...hosts('abz'), awaitHosts: true }).ok).toBe(true);
  });

  test('refuses a host whose ports another member of the same decision takes', () => {
    const scene = new Scene('a');
    scene.boot('b', '10.0.0.1');
    expect(scene.send('form', hosts('ab')).error).toMatchObject({ code: 'no-free-ports', host: 'b' });
  });

  test('again, in any order, joins the first and appends nothing', () => {
    const scene = new Scene();
    const { operation } = scene.send('form', hosts('abc'));
    expect(scene.send('form', hosts('cba'))).toMatchObject({ operation, done: false });
    scene.run();
    expect(scene.send('form', hosts('bca'))).toMatchObject({ operation, done: true });
    expect(scene.cluster.finished).toHaveLength(1);
  });

  test.for([
    [hosts('abd'), 'hosts: it has a,b,c, you asked for a,b,d'],
    [{ witnesses: ['c'] }, 'witnesses: it has none, you asked for c'],
    [{ set: { 'snapshot-count': 5 } }, 'set snapshot-count: it has none, you asked for "5"'],
    [{ etcdVersion: '3.5' }, 'etcdVersion: it has none, you asked for 3.5'],
  ])('again with %j names the difference', ([change, difference]) => {
    expect(Scene.formed('abc').send('form', { ...hosts('abc'), ...change }).error).toMatchObject({
      code: 'cluster-differs',
      message: expect.stringContaining(difference),
    });
  });

  test('after destroy makes a new incarnation, which the old confirmation cannot destroy', () => {
    const scene = Scene.formed('abc');
    const { incarnation: confirm, bootstrap } = scene.cluster;
    scene.send('destroy', { confirm });
    scene.run();
    scene.send('form', hosts('abc'));
    scene.run();
    expect(scene.cluster.bootstrap.clusterId).not.toBe(bootstrap.clusterId);
    expect(scene.send('destroy', { confirm }).error.code).toBe('wrong-incarnation');
  });
});

describe('a change of membership', () => {
  test.for([
    ['abc', 'remove', hosts('d'), 'not-a-member'],
    ['abc', 'remove', hosts('abc'), 'last-member'],
    ['abc', 'add', hosts('defgh'), 'too-many-members'],
    ['abc', 'add', hosts('z'), 'unknown-host'],
    ['abc', 'add', { ...hosts('a'), witnesses: ['a'] }, 'cluster-differs'],
    ['abc', 'replace', { old: 'a', new: 'b' }, 'already-a-member'],
    ['abc', 'replace', { old: 'd', new: 'e' }, 'not-a-member'],
    ['a', 'replace', { old: 'a', new: 'a' }, 'only-voter'],
  ])('given %s, %s %j is refused as %s', ([members, verb, body, code]) => {
    expect(Scene.formed(members, 'abcdefgh').send(verb, body).error?.code).toBe(code);
  });

  test('may not leave only witnesses, and a witness is succeeded by one', () => {
    const scene = Scene.formed('abc', 'abcd', { witnesses: ['c'] });
    expect(scene.send('remove', hosts('ab')).error.code).toBe('only-witnesses');
    scene.send('replace', { old: 'c', new: 'd' });
    expect(scene.cluster.members.at(-1)).toMatchObject({ host: 'd', witness: true });
  });

  test('that would cost the quorum is refused with the arithmetic', () => {
    expect(Scene.formed('abc').powerOff('b').send('remove', hosts('c')).error).toMatchObject({
      code: 'quorum-at-risk',
      message: expect.stringContaining('3 voters, b is down: removing c leaves 1 of 2'),
    });
  });

  test('cannot remove its way back to a quorum', () => {
    const { error } = Scene.formed('ab').powerOff('b').send('remove', hosts('b'));
    expect(error).toMatchObject({ code: 'quorum-at-risk', hint: expect.stringContaining('quorate recover') });
  });

  test('that has been made already is a success with no decision', () => {
    const scene = Scene.formed('abc');
    scene.send('replace', { old: 'c', new: 'd' });
    scene.run();
    const { length } = scene.log;
    expect(scene.send('replace', { old: 'c', new: 'd' }).done).toBe(true);
    expect(scene.send('remove', hosts('c')).done).toBe(true);
    expect(scene.send('add', hosts('d')).done).toBe(true);
    expect(scene.log).toHaveLength(length);
  });

  test('supersedes the operation that it contradicts, and no other', () => {
    const scene = Scene.formed('abc');
    const [first, second] = ['d', 'e'].map((host) => scene.send('add', hosts(host)).operation);
    scene.send('remove', hosts('d'));
    expect(scene.cluster.finished.at(-1)).toMatchObject({ id: first, outcome: 'superseded' });
    expect(scene.cluster.open[0].id).toBe(second);
  });

  test('passes what it does not contradict to a new operation, which the first key does not name', () => {
    const scene = Scene.formed('abc');
    const { operation } = scene.send('add', { ...hosts('de'), id: 'k' });
    scene.send('remove', hosts('d'));
    const heir = scene.cluster.open.find(({ kind }) => kind === 'add');
    expect(heir.goals).toEqual([{ until: 'voter', host: 'e' }]);
    expect(scene.cluster.finished.at(-1).reason.hint).toContain(`goes on as operation ${heir.id}`);
    expect(scene.send('add', { ...hosts('de'), id: 'k' }).operation).toBe(operation);
    expect(scene.run()).toContain('add done');
  });

  test('keeps the key of the later command for its own operation', () => {
    const scene = Scene.formed('abc', 'abcdef');
    const replace = () => scene.send('replace', { old: 'd', new: 'f', id: 'k' }).operation;
    scene.send('add', hosts('de'));
    const operation = replace();
    scene.run('add done');
    expect(replace()).toBe(operation);
  });

  test('does not let one joiner succeed two members', () => {
    const scene = Scene.formed('abc');
    scene.send('replace', { old: 'c', new: 'd' });
    expect(scene.send('replace', { old: 'b', new: 'd' }).error).toMatchObject({
      code: 'already-a-member',
      message: expect.stringContaining('in place of c'),
    });
  });

  test("makes a successor's successor answer for the old member", () => {
    const scene = Scene.formed('abc');
    scene.send('replace', { old: 'c', new: 'd' });
    scene.send('replace', { old: 'd', new: 'e' });
    expect(codesOf(scene.send('remove', hosts('e')))).toContain('replacement-called-off');
    expect(wantedHosts(scene.cluster)).toEqual([...'abc']);
  });

  test('warns that replacing a host which has left only adds', () => {
    const scene = Scene.formed('abc');
    scene.send('remove', hosts('c'));
    scene.run();
    expect(codesOf(scene.send('replace', { old: 'c', new: 'd' }))).toEqual(['not-a-member']);
  });

  test('does not say that a member which etcd has lost is added already', () => {
    const scene = Scene.formed('abc');
    scene.listed.pop();
    expect(scene.send('add', hosts('c')).error).toMatchObject({ code: 'drift-missing-member', host: 'c' });
  });

  test('calls a removal off until its step has opened, and after that adds the host afresh', () => {
    const scene = Scene.formed('abc');
    scene.send('remove', hosts('c'));
    expect(changesOf(scene.send('add', hosts('c')))).toEqual(['kept c']);
    scene.send('remove', hosts('c'));
    scene.run('remove c');
    expect(changesOf(scene.send('add', hosts('c')))).toEqual(['wanted c']);
  });

  test('keeps the old member when its successor is called off', () => {
    const scene = Scene.formed('abc');
    scene.send('replace', { old: 'c', new: 'd' });
    expect(codesOf(scene.send('remove', hosts('d')))).toContain('replacement-called-off');
    expect(wantedHosts(scene.cluster)).toEqual([...'abc']);
  });
});

describe('a command id', () => {
  test('makes a late repeat harmless, whoever sends it', () => {
    const scene = Scene.formed('abc');
    const { operation } = scene.send('pause', { id: 'k' });
    scene.send('resume');
    expect(scene.send('pause', { id: 'k', by: 'another' })).toMatchObject({ operation, done: true });
    expect(scene.cluster.paused).toBe(false);
  });

  test('cannot be used for another command', () => {
    const scene = Scene.formed('abc');
    scene.send('add', { ...hosts('d'), id: 'k' });
    expect(scene.send('add', { ...hosts('e'), id: 'k' }).error.code).toBe('id-reused');
  });
});

describe('drain', () => {
  test.for([
    ['a', 'b', 'has stopped'],
    ['a', 'b', 'is only recorded'],
    ['b', 'a', 'is only recorded'],
  ])('of two hosts in three is refused (%s, then %s) when the first %s', ([first, second, state]) => {
    const scene = Scene.formed('abc');
    scene.sendToHost(first, 'drain');
    if (state === 'has stopped') scene.run();
    expect(scene.sendToHost(second, 'drain').error?.code).toBe('quorum-at-risk');
  });

  test('of the only voter needs allowDowntime', () => {
    const scene = Scene.formed('a');
    expect(scene.sendToHost('a', 'drain').error.hint).toContain('--allow-downtime');
    expect(changesOf(scene.sendToHost('a', 'drain', { allowDowntime: true }))).toEqual(['drained a']);
  });
});

describe('the registration of hosts', () => {
  test('forgets only a host that has no member and does not report', () => {
    const scene = Scene.formed('abc').powerOff('ce');
    const objection = (host) => checkForget(scene.fleet.hosts.get(host), scene.context)?.code;
    expect([...'cde'].map(objection)).toEqual(['host-in-use', 'host-online', undefined]);
  });
});

test('no command is taken while an agent holds a decision that the log lacks', () => {
  const scene = Scene.formed('abc');
  scene.overrides.set('b', { decision: { id: 'lost', generation: 2 } });
  expect(scene.send('add', hosts('d')).error).toMatchObject({ code: 'log-behind', host: 'b' });
});
