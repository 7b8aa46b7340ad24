import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { readPassword } from '../../../services/cli/password.ts';
import { answerLogin } from '../../../services/controller/agent-requests.ts';
import { prepareLogin } from '../../../services/controller/login.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { commandOrigin } from '../../../shared/domain/engine/decide.ts';
import { EtcdError } from '../../../shared/etcd/client.ts';
import { explainErrors } from '../../../shared/execution/errors.ts';
import { parseClusterCommand } from '../../../shared/operations/parse.ts';
import { decryptLogin, encryptLogin } from '../../../shared/pki/login.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { createSigner } from '../../../shared/pki/signer.ts';
import { loginNeeded } from '../../../shared/reasons/login.ts';
import { newFolder } from '../../support/folder.ts';
import { COMMANDS } from '../../support/open-operations.ts';
import { awkwardText, forAll } from '../../support/property.ts';
import { Scene } from '../../support/scene.ts';

const [SECRET, OTHER] = [new Secret('one'), new Secret('two')];
const LOGIN = { user: 'root', password: 's3cret' };

describe('an encrypted login', () => {
  test('gives any password back, but only with its secret, for its cluster and under its user', () => {
    forAll(fc.record({ user: awkwardText, password: awkwardText }), (login) => {
      const encrypted = encryptLogin(SECRET, 'prod', login);
      expect(decryptLogin(SECRET, 'prod', encrypted)).toEqual({ ...login, id: encrypted.id });
      expect(decryptLogin(OTHER, 'prod', encrypted)).toBeUndefined();
      expect(decryptLogin(SECRET, 'test', encrypted)).toBeUndefined();
      expect(decryptLogin(SECRET, 'prod', { ...encrypted, user: `${login.user}x` })).toBeUndefined();
      expect(decryptLogin(SECRET, 'prod', { ...encrypted, ciphertext: '' })).toBeUndefined();
    });
  });

  test('still opens as the log has stored it', () => {
    const stored = {
      id: 'f5c49acbad8650ed',
      user: 'root',
      secret: 'ee99e7fe05b4d5e5',
      ciphertext:
        'egdxVctLyf5ALrzNLY4YKxX8wxYssJGxzpqUAuUTr+QWkptMOYmg6HXcUG8UjTWMtLtcgfGPSDcUiVStZtjV2J9o4ksA2uWKGVTJUbz9wah5EX2gmIneUgxQEXA=',
    };
    expect(decryptLogin(SECRET, 'prod', stored)).toEqual({ ...LOGIN, id: stored.id });
    expect(encryptLogin(SECRET, 'prod', LOGIN).id).toBe(stored.id);
  });

  test('does not show how long a password is', () => {
    const sizeOf = (password) => encryptLogin(SECRET, 'prod', { ...LOGIN, password }).ciphertext.length;
    expect(sizeOf('x')).toBe(sizeOf('x'.repeat(60)));
  });
});

/** A controller with some secret, whose agents answer a check with `check`. */
const controllerOf = (scene: Scene, secret = SECRET, check: object = { verdict: 'works' }) => ({
  signer: createSigner(() => secret),
  state: { catchUp: async () => undefined },
  context: () => ({ ...scene.context, secret: secret.id }),
  checkLogin: async () => check,
});

async function setLogin(scene: Scene, body: object, controller = controllerOf(scene)) {
  const { value } = parseClusterCommand(subjects.command('prod', 'login-set'), JSON.stringify(body));
  const prepared = await prepareLogin(controller, value, commandOrigin(value, scene.newId()));
  const outcome = prepared.ok ? prepared.decideNow() : prepared;
  if (outcome.decision) scene.append(subjects.decision('prod'), outcome.decision);
  return outcome;
}

const plain = () => Scene.formed('abc', undefined, { tls: 'off' });

describe('login-set', () => {
  test('logs nothing that follows from the password without the secret', async () => {
    const decisions = [];
    for (const secret of [SECRET, OTHER]) {
      const scene = plain();
      decisions.push((await setLogin(scene, { ...LOGIN, id: 'key' }, controllerOf(scene, secret))).decision);
    }
    const [one, two] = decisions;
    expect(JSON.stringify(decisions)).not.toContain(LOGIN.password);
    expect(one.command.digest).not.toBe(two.command.digest);
    expect(one.events[0].login.id).not.toBe(two.events[0].login.id);
  });

  test('changes nothing when it is repeated, and tells another password under the same key', async () => {
    const scene = plain();
    await setLogin(scene, { ...LOGIN, id: 'key' });
    const entries = scene.log.length;
    for (const id of ['key', 'other']) expect((await setLogin(scene, { ...LOGIN, id })).ok).toBe(true);
    expect((await setLogin(scene, { password: 'other', id: 'key' })).error.code).toBe('id-reused');
    expect(scene.log).toHaveLength(entries);
  });

  test('keeps the login that works if etcd turns a new one down, and warns if there is no quorum to ask', async () => {
    const scene = plain();
    await setLogin(scene, LOGIN);
    const { login } = scene.cluster.spec;
    const refusing = controllerOf(scene, SECRET, { verdict: 'wrong' });
    expect((await setLogin(scene, { password: 'slip' }, refusing)).error.code).toBe('login-refused');
    expect(scene.cluster.spec.login).toEqual(login);

    scene.powerOff('bc');
    expect((await setLogin(scene, { password: 'new' }, refusing)).warnings).toMatchObject([
      { code: 'login-unchecked' },
    ]);
    expect(scene.cluster.spec.login.id).not.toBe(login.id);
  });

  test('is refused for an agent of the first release, and so is a later join of one', async () => {
    const scene = plain();
    scene.agents.set('b', {}).set('d', {});
    expect((await setLogin(scene, LOGIN)).error).toMatchObject({ code: 'agent-outdated', host: 'b' });
    scene.agents.delete('b');
    expect((await setLogin(scene, LOGIN)).ok).toBe(true);
    expect(scene.send('add', { hosts: ['d'] }).error).toMatchObject({ code: 'agent-outdated', host: 'd' });
  });

  test.for([
    '{"password": s3cret}',
    `{"id": "${'x'.repeat(40)}", "password": s3cret, "by": "${'x'.repeat(40)}"}`,
    's3cret',
    '{"user": "root:s3cret", "password": "x"}',
    `{"password": "${'s3cret'.repeat(200)}"}`,
  ])('refuses bad body %# without quoting the password', (body) => {
    const { error } = parseClusterCommand(subjects.command('prod', 'login-set'), body);
    expect(error.code).toMatch(/^invalid-/);
    expect(JSON.stringify(error)).not.toContain('3cr');
  });
});

test('any controller with the secret gives the login to the host of a member, and to no other', async () => {
  const scene = plain();
  await setLogin(scene, LOGIN);
  const ask = async (host: string, changes = {}, secret = SECRET) => {
    const { address, agent, boot } = scene.reportOf(host);
    const body = { cluster: 'prod', member: ofA, address, agent, boot, ...changes };
    const message = { subject: subjects.login(host), body: JSON.stringify(body) };
    const answer = await answerLogin(controllerOf(scene, secret), message);
    return answer.ok ? answer.login.password : answer.error.code;
  };
  const ofA = scene.cluster.members.find(({ host }) => host === 'a').incarnation;
  expect(await ask('a')).toBe(LOGIN.password);
  expect(await ask('d')).toBe('not-a-member');
  expect(await ask('a', { address: '10.0.9.9' })).toBe('name-taken');
  expect(await ask('a', {}, OTHER)).toBe('wrong-secret');

  scene.send('replace', { old: 'a', new: 'd' });
  scene.run();
  expect(await ask('a')).toBe('not-a-member');
  scene.send('destroy', { confirm: scene.cluster.incarnation });
  expect(scene.cluster.spec.login).toBeUndefined();
});

test('an adoption takes the login from the hosts, if the log has lost it', async () => {
  const scene = plain();
  await setLogin(scene, LOGIN);
  const { login } = scene.cluster.spec;
  const { decision } = COMMANDS['adopt, with the log behind'](scene);
  expect(decision.events[0]).toMatchObject({ type: 'cluster.adopted', spec: { login } });
});

test('a step that auth refuses is tried again, and one that etcd can never take is not', async () => {
  const outcomeOf = (error) => explainErrors({ kind: 'remove', host: 'a' }, Promise.reject(error));
  const reason = loginNeeded('prod', 'b');
  expect(await outcomeOf(new EtcdError('denied', reason.message, reason))).toEqual({
    state: 'outage',
    reason,
  });
  expect(
    await outcomeOf(new EtcdError('refused', 'etcdserver: given member URLs are invalid')),
  ).toMatchObject({
    state: 'blocked',
    reason: { code: 'etcd-refused' },
  });
});

describe('a password file', () => {
  const PASSWORD = ' pässword: $x ';
  async function read(bytes: string | Buffer) {
    const path = join(await newFolder(), 'file');
    await writeFile(path, bytes);
    return readPassword(path);
  }

  test.for([
    PASSWORD,
    `${PASSWORD}\n`,
    `\ufeff${PASSWORD}\r\n\r\n`,
    Buffer.from(`\ufeff${PASSWORD}\r\n`, 'utf16le'),
    Buffer.from(`\ufeff${PASSWORD}\n`, 'utf16le').swap16(),
  ])('is read as it was saved (%#)', async (bytes) => expect(await read(bytes)).toBe(PASSWORD));

  test.for([
    ['is empty', '\n'],
    ['has more than one line', 'root\ns3cret\n'],
    ['is not text in UTF-8', Buffer.from(PASSWORD, 'latin1')],
    ['is not text in UTF-8', Buffer.from('s3cret', 'utf16le')],
    ['has more than 1024 characters', 'x'.repeat(100_000)],
  ])('is refused if it %s', ([why, bytes]) => expect(read(bytes)).rejects.toThrow(why));

  test('is not named if it is missing, since the name may be the password', () =>
    expect(readPassword('s3cret')).rejects.toThrow(/^--password-file names a file that does not exist$/));
});
