import { expect } from 'vitest';
import { C, changesSince, expectSettled, running } from '../../support/membership.ts';
import { test } from '../../support/test.ts';
import { tripwire } from '../../support/tripwire.ts';

/** Replacing the only member makes each call that Quorate has for changing who the members are. */
const CALLS = ['memberAdd', 'memberPromote', 'moveLeader', 'memberRemove'] as const;

/** Replaces `a` with `b`, and runs `interrupt` while the executing agent is held at each call in turn. */
async function replaceInterrupted(site, moment, interrupt) {
  const wire = await tripwire(site);
  const writer = await running(site, ['a'], ['b'], wire.setup);
  const holds = CALLS.map((call) => wire.hold(call, moment));
  const replace = await site.quorate.send(C, 'replace', { old: 'a', new: 'b' });
  for (const reached of holds) await interrupt(await reached());
  await replace.wait();

  await expectSettled(site, ['b'], writer);
  // An election may hand leadership back, so only the calls that change the list must take effect once.
  const changes = wire.effective().filter((call) => call !== 'moveLeader');
  expect(changes).toEqual(['memberAdd', 'memberPromote', 'memberRemove']);
  expect(await changesSince(site)).toEqual(['admitted b', 'promoted b', 'departed a']);
  expect(await site.etcdPids('a')).toEqual([]);
  expect(await site.etcdPids('b')).toHaveLength(1);
  return wire;
}

for (const moment of ['before', 'after'] as const) {
  test.concurrent(`kill -9 of the executing agent ${moment} each etcd call leaves no duplicate or orphan`, async ({
    site,
  }) => {
    await replaceInterrupted(site, moment, async ({ host }) => {
      await site.services.get(host).stop();
      await site.startAgents([host]);
    });
  });

  test.concurrent(`kill -9 of the controller ${moment} each etcd call leaves no duplicate or orphan`, async ({
    site,
  }) => {
    await site.startParts();
    await replaceInterrupted(site, moment, async ({ release }) => {
      await site.services.get('controller').stop();
      release();
      await site.startPart('controller');
    });
  });
}

test.concurrent('a call whose reply is lost is found in the member list, and not sent again', async ({
  site,
}) => {
  const wire = await replaceInterrupted(site, 'after', ({ fail }) => fail());
  expect(wire.attempted().filter((call) => call === 'memberAdd')).toHaveLength(1);
});

test.concurrent('another agent finishes the join when the executing one dies for good after its add', async ({
  site,
}) => {
  const wire = await tripwire(site);
  const writer = await running(site, ['a', 'b'], ['c'], wire.setup);
  const added = wire.hold('memberAdd', 'after');
  const add = await site.quorate.send(C, 'add', { hosts: ['c'] });
  const { host } = await added();
  await site.services.get(host).stop();
  await add.wait();

  expect(wire.effective()).toEqual(['memberAdd', 'memberPromote']);
  await site.startAgents([host]);
  await expectSettled(site, ['a', 'b', 'c'], writer);
});

test.concurrent('an add that lands after its join was called off leaves no orphan', async ({ site }) => {
  const wire = await tripwire(site);
  const writer = await running(site, ['a'], ['b'], wire.setup);
  const adding = wire.hold('memberAdd', 'before');
  const removed = wire.hold('memberRemove', 'after');
  await site.quorate.send(C, 'add', { hosts: ['b'] });
  const late = await adding();
  await (await site.quorate.send(C, 'remove', { hosts: ['b'] })).wait();
  late.release();
  (await removed()).release();

  await expectSettled(site, ['a'], writer);
  expect(wire.effective()).toEqual(['memberAdd', 'memberRemove']);
  expect(await site.etcdPids('b')).toEqual([]);
});
