// These tests cover what the agents rely on once etcd's own auth is on. No caller here has a certificate.

import { expect } from 'vitest';
import { orError } from '../../shared/etcd/client.ts';
import { guardsStatus } from '../sim/fakes/auth.ts';
import { type EtcdLab, modelEtcd, realEtcd } from './etcd-labs.ts';
import { createFounders, formCluster, getErrorKind, type Member, sortLeaderFirst } from './members.ts';
import { contract } from './sides.ts';

const testBoth = contract(modelEtcd, realEtcd);

const ROOT = { user: 'root', password: 'first' };
const { signal } = new AbortController();

/** Makes calls to these members use a login, as their agent's record would. Returns a function that sets it. */
function holdLogin(lab: EtcdLab, members: Member[]) {
  const peers = members.map(({ host, id, placement }) => ({ host, id, placement }));
  const bootstrap = { clusterId: members[0].clusterId };
  const held = { assignment: { cluster: 'prod', host: 'a', spec: {}, peers, bootstrap }, login: undefined };
  lab.etcd.useLogin(undefined, () => held);
  return (login) => {
    held.login = { ...login, id: `${login.user} ${login.password}` };
  };
}

const waitForReadCode = (lab: EtcdLab, member: Member, code: string | undefined) =>
  lab.until(`a read says ${code}`, async () => (await lab.etcd.read(member))?.code === code);

testBoth(
  'a read that auth refuses proves a quorum and who answers, and the members are still listed',
  async (lab) => {
    const { etcd } = lab;
    const [a, b] = await formCluster(lab, ['a', 'b']);
    const [{ version }, listed] = [await a.status(), await a.lists()];
    holdLogin(lab, [a, b]);
    await lab.setUser(a, ROOT, 'root');
    await lab.turnAuth(a, 'on');

    await waitForReadCode(lab, a, 'login-needed');
    const byId = (members) => members.toSorted((x, y) => x.id.localeCompare(y.id));
    expect(byId(await a.lists())).toEqual(byId(listed));
    const isDenied = (call) =>
      lab.until(`${call} is denied`, async () => (await getErrorKind(call())) === 'denied');
    await (guardsStatus(version) ? isDenied(() => etcd.status(a)) : a.status());
    await isDenied(() => etcd.hash(a, 0, signal));
    await isDenied(() => etcd.defragment(a, signal));
    await isDenied(() => etcd.remove(a, b.id));
    await isDenied(() => etcd.snapshot(a, signal)[Symbol.asyncIterator]().next());
    const stranger = {
      ...a,
      id: createFounders(lab, ['c'])[0].id,
      clientUrl: a.clientUrl,
      peerUrl: a.peerUrl,
    };
    for (const call of [() => etcd.read(stranger), () => etcd.checkLogin(stranger, ROOT)])
      await lab.until(`${call} meets a stranger`, async () => (await getErrorKind(call())) === 'stranger');

    await b.process.kill();
    expect(await getErrorKind(etcd.read(a))).toBeOneOf(['unreachable', 'refused']);
    expect(await getErrorKind(etcd.checkLogin(a, ROOT))).toBeOneOf(['unreachable', 'refused']);
  },
);

testBoth(
  'a login is judged, and lasts through a restart, a new password and the end of auth',
  async (lab) => {
    const { etcd } = lab;
    const [a] = await formCluster(lab, ['a']);
    const hold = holdLogin(lab, [a]);
    const verdictOn = (login) => lab.until('etcd judges a login', () => etcd.checkLogin(a, login));
    const plain = { user: 'plain', password: 'pässword with spaces' };
    await lab.setUser(a, ROOT, 'root');
    await lab.setUser(a, plain);
    expect(await verdictOn(ROOT)).toBe('auth-off');
    await lab.turnAuth(a, 'on');
    expect(await verdictOn(ROOT)).toBe('works');
    expect(await verdictOn(plain)).toBe('not-root');
    expect(await verdictOn({ ...ROOT, password: 'other' })).toBe('wrong');
    expect(await verdictOn({ ...ROOT, user: 'nobody' })).toBe('wrong');

    hold(plain);
    await waitForReadCode(lab, a, 'login-refused');
    hold(ROOT);
    expect((await a.snapshot()).length).toBeGreaterThan(0);
    await a.process.kill();
    await a.start();
    await lab.until('a gives its hash', () => etcd.hash(a, 0, signal));

    const changed = { ...ROOT, password: 'second' };
    await lab.setUser(a, changed, 'root');
    await waitForReadCode(lab, a, 'login-refused');
    expect(await orError(etcd.hash(a, 0, signal))).toMatchObject({ reason: { code: 'login-refused' } });
    hold(changed);
    await lab.until('a gives its hash', () => etcd.hash(a, 0, signal));
    // etcd 3.4 refuses a token once auth is off.
    await lab.turnAuth(a, 'off');
    await lab.until('a gives its hash', () => etcd.hash(a, 0, signal));
  },
);

testBoth(
  'with a login a learner gives its status, the leader promotes it, and every other call passes',
  async (lab) => {
    const { etcd } = lab;
    const [a] = await formCluster(lab, ['a']);
    await lab.write(a);
    await lab.setUser(a, ROOT, 'root');
    await lab.turnAuth(a, 'on');
    holdLogin(lab, [a])(ROOT);
    const b = await a.admit('b');
    await b.start();
    // The learner's own agent begins with no token, and only a voter gives one out.
    holdLogin(lab, [a, b])(ROOT);
    expect(await b.status()).toMatchObject({ learner: true });
    await a.changes(
      () => etcd.promote(a, b.id),
      (listed) => listed.every(({ learner }) => !learner),
    );
    await b.serves();

    const passes = (call) => lab.until(`${call} passes`, () => call().then(() => true));
    await passes(async () => etcd.compact(b, (await b.status()).revision, signal));
    await passes(() => etcd.defragment(b, signal));
    await passes(() => etcd.fence(b, 'f'));
    await passes(() => etcd.disarm(b, 'f', 'CORRUPT'));
    await passes(() => etcd.updatePeer(a, b.id, b.peerUrl));
    await passes(() => etcd.flush(b));
    await lab.until('b sees a', async () => (await etcd.activePeers(b)).includes(a.id));
    await passes(async () => {
      const [leader, heir] = await sortLeaderFirst(lab, [a, b]);
      await etcd.moveLeader(leader, heir.id);
    });
  },
);
