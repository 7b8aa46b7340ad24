import { expect } from 'vitest';
import {
  C,
  changesSince,
  expectSettled,
  leaderOf,
  listed,
  running,
  succeeds,
  waitingFor,
  waitUntilDown,
  writeThroughout,
} from '../../support/membership.ts';
import { test } from '../../support/test.ts';
import { tripwire } from '../../support/tripwire.ts';

const HOSTS = ['a', 'b', 'c'];

/** The arguments of the command that a hint quotes. */
const quoted = (hint: string, verb: string) =>
  new RegExp(`"quorate (${verb} [^"]+)"`).exec(hint)[1].split(' ');

test.concurrent('each of three members is replaced in turn, the leader too, by adding first', async ({
  site,
}) => {
  const writer = await running(site, HOSTS, ['d']);
  const leader = await leaderOf(site);
  let spare = 'd';
  for (const old of [leader, ...HOSTS.filter((host) => host !== leader)]) {
    const replace = await site.quorate.send(C, 'replace', { old, new: spare });
    await replace.wait();
    expect(await changesSince(site, replace.seq)).toEqual([
      `admitted ${spare}`,
      `promoted ${spare}`,
      `departed ${old}`,
    ]);
    await writer.goesOn();
    spare = old;
  }
  await expectSettled(
    site,
    [...HOSTS, 'd'].filter((host) => host !== spare),
    writer,
  );
});

test.concurrent('an add says that a dead member is in the way, and the replace that it names removes that first', async ({
  site,
}) => {
  const writer = await running(site, HOSTS, ['d']);
  await site.killHost('c');
  const add = await site.quorate.send(C, 'add', { hosts: ['d'] });
  const obstacle = await waitingFor(site, add, 'voter-in-the-way', /^c is down/);
  expect(obstacle).toMatchObject({ host: 'c', state: 'blocked' });
  expect(quoted(obstacle.hint, 'replace')).toEqual(['replace', C, 'c', 'd']);

  await succeeds(site, ...quoted(obstacle.hint, 'replace'));
  await add.wait();
  expect(await changesSince(site)).toEqual(['departed c', 'admitted d', 'promoted d']);
  await expectSettled(site, ['a', 'b', 'd'], writer);
});

test.concurrent('with two of five dead, replacing one names the other, and the command that clears both', async ({
  site,
}) => {
  const writer = await running(site, [...HOSTS, 'd', 'e'], ['f']);
  await Promise.all([site.killHost('d'), site.killHost('e')]);
  await waitUntilDown(site, 'd', 'e');
  const replace = await site.quorate.send(C, 'replace', { old: 'd', new: 'f' });
  expect(replace.warnings).toContainEqual(expect.objectContaining({ code: 'voter-in-the-way', host: 'e' }));
  await site.quorate.wait(C, ['member/d=removed']);
  const obstacle = await waitingFor(site, replace, 'voter-in-the-way', /^e is down/);

  await succeeds(site, ...quoted(obstacle.hint, 'remove'));
  await replace.wait();
  expect(await changesSince(site)).toEqual(['departed d', 'departed e', 'admitted f', 'promoted f']);
  await expectSettled(site, [...HOSTS, 'f'], writer);
});

test.concurrent('a voluntary removal waits for the join of a replace whose learner is frozen', async ({
  site,
}) => {
  const wire = await tripwire(site);
  const writer = await running(site, HOSTS, ['d'], wire.setup);
  const promoting = wire.hold('memberPromote', 'before');
  const replace = await site.quorate.send(C, 'replace', { old: 'c', new: 'd' });
  const promotion = await promoting();
  await site.signalEtcd('d', 'SIGSTOP');
  promotion.fail();
  await waitUntilDown(site, 'd');

  const remove = await site.quorate.send(C, 'remove', { hosts: ['b'] });
  await waitingFor(site, remove, 'join-first', /^b stays until d has joined/);
  expect(await listed(site, 'a')).toEqual(['a', 'b', 'c', 'd (learner)']);

  await site.signalEtcd('d', 'SIGCONT');
  await Promise.all([replace.wait(), remove.wait()]);
  expect((await changesSince(site)).slice(0, 2)).toEqual(['admitted d', 'promoted d']);
  await expectSettled(site, ['a', 'd'], writer);
});

test.concurrent('replacing a member that never started finishes the formation, and one is rebuilt in place', async ({
  site,
}) => {
  await site.startServer();
  const never = await site.gatedEtcd('c');
  await Promise.all([site.startAgents(['a', 'b', 'd']), site.startAgents(['c'], { etcdBin: never.path })]);
  await site.quorate.send(C, 'form', { hosts: HOSTS });
  await site.quorate.wait(C, ['available']);
  const writer = writeThroughout(site, ['a', 'b', 'd']);
  await writer.goesOn();

  await succeeds(site, 'replace', C, 'c', 'd');
  const formed = await site.quorate.wait(C, ['settled', 'healthy', 'hosts=a,b,d']);
  expect(await site.etcdPids('c')).toEqual([]);

  const rebuilt = await succeeds(site, 'replace', C, 'b', 'b', '--json');
  const [before, after] = [formed, JSON.parse(rebuilt.stdout).cluster].map(({ members }) =>
    members.find(({ host }) => host === 'b'),
  );
  expect(after.id).not.toBe(before.id);
  expect(after.clientUrl).toBe(before.clientUrl);
  expect(await changesSince(site, formed.seq)).toEqual(['departed b', 'admitted b', 'promoted b']);
  await expectSettled(site, ['a', 'b', 'd'], writer);
});
