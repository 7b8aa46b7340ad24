import { expect } from 'vitest';
import { Verifier } from '../../shared/etcd/snapshot-file.ts';
import { REJECTED_FLAG } from '../sim/fakes/programs.ts';
import { type EtcdLab, modelEtcd, realEtcd } from './etcd-labs.ts';
import {
  createFounders,
  formCluster,
  getAnswer,
  getErrorKind,
  type Member,
  sortLeaderFirst,
} from './members.ts';
import { contract } from './sides.ts';

const testBoth = contract(modelEtcd, realEtcd);

const THREE = ['a', 'b', 'c'];
const DUPLICATE = 'Peer URLs already exists';
const UNHEALTHY = 'unhealthy cluster';
const LAGGING = 'can only promote a learner member which is in sync with leader';

const sortedIds = (members: { id: string }[]) => members.map(({ id }) => id).sort();
const findEntry = (listed, { id }: Member) => listed.find((entry) => entry.id === id);

/**
 * Waits until etcd gives this answer to an add. etcd checks its health before the URL, so adding an existing member
 * shows whether adds are allowed, and changes nothing.
 */
const waitForAddAnswer = (lab: EtcdLab, through: Member, answer: string) =>
  lab.until(`an add gets "${answer}"`, async () => {
    expect(await getAnswer(lab, () => lab.etcd.addLearner(through, through.peerUrl))).toBe(answer);
    return true;
  });

testBoth(
  'with no quorum the peer port answers, under the derived ids, and the client port hangs',
  async (lab) => {
    const { etcd } = lab;
    const [a, b, c] = createFounders(lab, THREE);
    expect(await getErrorKind(etcd.probePeer(a))).toBe('unreachable');
    expect((await a.start()).sort()).toEqual(sortedIds([a, b, c]));
    const calls = [etcd.status(a), etcd.read(a), etcd.members(a)];
    expect(await Promise.all(calls.map(getErrorKind))).toEqual(Array(3).fill('unreachable'));

    await b.start();
    const listed = await a.lists();
    expect(sortedIds(listed)).toEqual(sortedIds([a, b, c]));
    // Only the missing client URL shows that a founder has never run.
    expect(findEntry(listed, c)).toEqual({ id: c.id, name: 'c', peerUrl: c.peerUrl, learner: false });

    // A member that has served goes on giving its status and its list when the quorum is gone.
    let hangUps = 0;
    etcd.onHangUp(() => hangUps++);
    await lab.until('b is greeted', () => etcd.probePeer(b));
    await b.process.kill();
    await lab.until('the hang-up is noticed', () => hangUps > 0);
    await lab.until('a knows of no leader', async () => (await etcd.status(a)).leader === undefined);
    expect(await getErrorKind(etcd.read(a))).toBeDefined();
    expect(await getAnswer(lab, () => etcd.members(a))).toBe('done');
  },
);

testBoth('another etcd on the ports of a member is told apart', async (lab) => {
  const [a] = await formCluster(lab, ['a']);
  const [other] = createFounders(lab, ['b']);
  const at = { host: 'a', clientUrl: a.clientUrl, peerUrl: a.peerUrl };
  const ofAnotherCluster = { ...at, id: a.id, clusterId: other.clusterId };
  const anotherMember = { ...at, id: other.id, clusterId: a.clusterId };
  const isStranger = (call) =>
    lab.until(`${call} meets a stranger`, async () => (await getErrorKind(call())) === 'stranger');

  await isStranger(() => lab.etcd.probePeer(ofAnotherCluster));
  for (const expected of [ofAnotherCluster, anotherMember]) {
    await isStranger(() => lab.etcd.status(expected));
    await isStranger(() => lab.etcd.read(expected));
    await isStranger(() => lab.etcd.members(expected));
  }
});

// From etcd 3.5.30 a majority of the enlarged cluster is enough, which for three voters is still all of them.
testBoth('adds are refused for the first 5 s, and while one voter of three is dead', async (lab) => {
  const startedAt = lab.clock.now();
  const [a, b, c] = await sortLeaderFirst(lab, await formCluster(lab, THREE));
  await waitForAddAnswer(lab, a, DUPLICATE);
  expect(lab.clock.now() - startedAt).toBeGreaterThanOrEqual(5000);

  await c.process.kill();
  await waitForAddAnswer(lab, a, UNHEALTHY);
  expect(await getAnswer(lab, () => lab.etcd.addLearner(a, createFounders(lab, ['d'])[0].peerUrl))).toBe(
    UNHEALTHY,
  );

  await a.changes(
    () => lab.etcd.remove(a, c.id),
    (listed) => !findEntry(listed, c),
  );
  expect(await getAnswer(lab, () => lab.etcd.remove(a, c.id))).toBe('member not found');
  const d = await a.admit('d');
  expect(sortedIds(await b.lists())).toEqual(sortedIds([a, b, d]));
});

testBoth(
  'a learner joins alone, serves only its status, and is promoted once it has caught up',
  async (lab) => {
    const { etcd } = lab;
    const [a] = await formCluster(lab, ['a']);
    const [elsewhere] = createFounders(lab, ['c']);
    const b = await a.admit('b');
    expect(findEntry(await a.lists(), b)).toEqual({ id: b.id, name: '', peerUrl: b.peerUrl, learner: true });
    // A new member's id is a hash of its URL and the current second, so a quick repeat clashes on the id first.
    expect([DUPLICATE, 'member ID already exist']).toContain(
      await getAnswer(lab, () => etcd.addLearner(a, b.peerUrl)),
    );
    expect(await getAnswer(lab, () => etcd.addLearner(a, elsewhere.peerUrl))).toMatch(/^too many learner/);
    expect(await getAnswer(lab, () => etcd.promote(a, b.id))).toBe(LAGGING);
    expect(await getAnswer(lab, () => etcd.promote(a, a.id))).toBe('can only promote a learner member');
    expect(await getAnswer(lab, () => etcd.promote(a, elsewhere.id))).toBe('member not found');

    await b.start();
    expect(await b.status()).toMatchObject({ learner: true, leader: a.id, alarms: [] });
    expect(await getAnswer(lab, () => etcd.read(b))).toMatch(/^rpc not supported for learner/i);
    expect(await getAnswer(lab, () => etcd.members(b))).toMatch(/^rpc not supported for learner/i);
    expect(await getAnswer(lab, () => etcd.moveLeader(a, b.id))).toBe('bad leader transferee');

    await a.changes(
      () => etcd.promote(a, b.id),
      (listed) => !findEntry(listed, b).learner,
    );
    await b.serves();
    expect(await b.status()).toMatchObject({ learner: false });
  },
);

testBoth('a dead learner is promoted, which costs a cluster of one its quorum', async (lab) => {
  const [a] = await formCluster(lab, ['a']);
  // A learner has caught up when it is within a tenth of the log. In a short log, one late acknowledgement would decide
  // that.
  await Promise.all(Array.from({ length: 40 }, () => lab.write(a)));
  const b = await a.admit('b');
  await b.start();
  await b.status();
  await lab.write(a);
  await lab.until(
    'b has all of the log',
    async () => (await b.status()).raftIndex >= (await a.status()).raftIndex,
  );
  await b.process.kill();

  await lab.until('b is a voter', async () => {
    await getErrorKind(lab.etcd.promote(a, b.id));
    return !findEntry(await lab.etcd.members(a), b).learner;
  });
  await lab.until('a knows of no leader', async () => (await lab.etcd.status(a)).leader === undefined);
  expect(await getErrorKind(lab.etcd.read(a))).toBeDefined();
});

testBoth(
  'a live voter is removed just after another froze; it exits, and the quorum is lost',
  async (lab) => {
    const members = await formCluster(lab, THREE);
    await Promise.all(members.map((member) => waitForAddAnswer(lab, member, DUPLICATE)));
    const [a, b, c] = await sortLeaderFirst(lab, members);
    await a.serves();

    c.process.freeze();
    expect(await getErrorKind(lab.etcd.remove(a, b.id))).not.toBe('refused');
    expect(await b.exits()).toBe('member-removed');
    expect(sortedIds(await lab.until('a gives its list', () => lab.etcd.members(a)))).toEqual(
      sortedIds([a, c]),
    );
    const calls = [lab.etcd.read(a), lab.etcd.probePeer(c)];
    expect(await Promise.all(calls.map(getErrorKind))).toEqual([expect.any(String), 'unreachable']);
  },
);

testBoth('only the leader hands leadership over, and a founder that was wiped exits', async (lab) => {
  const members = await formCluster(lab, THREE);
  await lab.until('a follower declines', async () => {
    const [, follower, heir] = await sortLeaderFirst(lab, members);
    return (await getAnswer(lab, () => lab.etcd.moveLeader(follower, heir.id))) === 'not leader';
  });
  const [heir, , wiped] = await lab.until('the chosen heir leads', async () => {
    const [leader, chosen, third] = await sortLeaderFirst(lab, members);
    await lab.etcd.moveLeader(leader, chosen.id);
    return (await leader.status()).leader === chosen.id && [chosen, leader, third];
  });

  await wiped.process.kill();
  await lab.wipe(wiped.assignment);
  wiped.launch();
  expect(await wiped.exits()).toBe('data-lost');
  expect(sortedIds(await heir.lists())).toEqual(sortedIds(members));
});

testBoth('a member serves from a new address before its URL is updated, and keeps its id', async (lab) => {
  const [a, b, c] = await sortLeaderFirst(lab, await formCluster(lab, THREE));
  const registered = c.peerUrl;
  await c.process.kill();
  c.placement = lab.place(c.host);
  await c.start();
  expect(findEntry(await c.lists(), c).peerUrl).toBe(registered);

  expect(await getAnswer(lab, () => lab.etcd.updatePeer(a, c.id, b.peerUrl))).toBe(DUPLICATE);
  const listed = await a.changes(
    () => lab.etcd.updatePeer(a, c.id, c.peerUrl),
    (members) => findEntry(members, c).peerUrl === c.peerUrl,
  );
  expect(findEntry(listed, c)).toMatchObject({ clientUrl: c.clientUrl, learner: false });
});

testBoth('before 3.5.31, updating the URL of a learner lists it as a voter', async (lab) => {
  const [a] = await formCluster(lab, ['a']);
  const { version } = await a.status();
  const b = await a.admit('b');
  b.placement = lab.place('b');
  const entry = await lab.until('the URL is updated', async () => {
    await getErrorKind(lab.etcd.updatePeer(a, b.id, b.peerUrl));
    return (await lab.etcd.members(a)).find(({ peerUrl }) => peerUrl === b.peerUrl);
  });
  expect(entry.learner).toBe(version.localeCompare('3.5.31', 'en', { numeric: true }) >= 0);
});

testBoth('a stale initial cluster is fatal at the first start, and at no later one', async (lab) => {
  const [a] = await formCluster(lab, ['a']);
  const b = await a.admit('b');
  const current = b.initialCluster;
  const stale = [...current, ...createFounders(lab, ['gone'])[0].initialCluster];

  b.initialCluster = stale;
  b.launch();
  expect(await b.exits()).toBe('etcd-exited');

  for (const initialCluster of [current, stale]) {
    b.initialCluster = initialCluster;
    await b.start();
    expect(await b.status()).toMatchObject({ leader: a.id });
    await b.process.kill();
  }
});

testBoth('a member with no quorum gives a snapshot, which is restored under the derived ids', async (lab) => {
  const [a, b] = await formCluster(lab, ['a', 'b']);
  await lab.until('a write is acknowledged', () => lab.write(a));
  await a.serves();
  await b.process.kill();
  await lab.until('a knows of no leader', async () => (await lab.etcd.status(a)).leader === undefined);
  const snapshot = await a.snapshot();
  const verifier = new Verifier();
  verifier.update(snapshot);
  expect(verifier.finish('it').bytes).toBe(snapshot.length);

  const [c] = createFounders(lab, ['c']);
  await lab.restore(c.assignment, snapshot);
  expect(await c.start()).toEqual([c.id]);
  await c.serves();
  expect((await c.status()).revision).toBe((await a.status()).revision);
});

testBoth('NOSPACE lasts through a restore and a defrag, and comes back unless there is room', async (lab) => {
  const { etcd } = lab;
  const { signal } = new AbortController();
  const [a, b] = ['a', 'b'].flatMap((host) => createFounders(lab, [host]));
  const alarmsOn = async (member: Member) => (await member.status()).alarms;
  const disarm = async (member: Member) => {
    expect(await getAnswer(lab, () => etcd.disarm(member, a.id))).toBe('done');
    expect(await alarmsOn(member)).toEqual([]);
  };
  const raised = [{ kind: 'NOSPACE', memberId: a.id }];
  a.settings = { 'quota-backend-bytes': `${256 * 1024}` };
  await a.start();
  await a.serves();
  await lab.fill(a);
  expect(await alarmsOn(a)).toEqual(raised);
  await a.serves();
  await lab.restore(b.assignment, await a.snapshot());

  await etcd.compact(a, (await a.status()).revision, signal);
  await disarm(a);
  expect(await lab.write(a)).toBe(false);
  const { dbBytes } = await a.status();
  await etcd.defragment(a, signal);
  expect((await a.status()).dbBytes).toBeLessThan(dbBytes / 2);
  expect(await alarmsOn(a)).toEqual(raised);
  await disarm(a);
  expect(await lab.write(a)).toBe(true);

  // The alarm is in the snapshot, under an id that the new cluster does not have.
  await b.start();
  await b.serves();
  expect(await alarmsOn(b)).toEqual(raised);
  expect(await lab.write(b)).toBe(false);
  await disarm(b);
  expect(await lab.write(b)).toBe(true);
});

testBoth('a flag that etcd does not know ends it, and leaves its data as it was', async (lab) => {
  const [a] = await formCluster(lab, ['a']);
  await a.process.kill();
  a.settings = { [REJECTED_FLAG]: '1' };
  a.launch();
  expect(await a.exits()).toBe('setting-rejected');
  a.settings = {};
  expect(await a.start()).toEqual([a.id]);
  await a.serves();
});
