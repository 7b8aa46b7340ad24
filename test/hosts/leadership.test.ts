import { expect } from 'vitest';
import { readActs } from '../support/autopilot.ts';
import { followersOf, formWhole, heartbeats, isWhole } from '../support/health.ts';
import { C, succeeds } from '../support/membership.ts';
import { test } from '../support/network-test.ts';
import { STEADY_LEADER } from '../support/rollout.ts';
import type { Site } from '../support/site.ts';
import { delayFsyncs, whyNoStrace } from '../support/strace.ts';
import { startWriter } from '../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];

/** Waits until the fault is over, and checks that leadership has moved once and that no further move is due. */
async function expectOneMove(site: Site, move: { host: string; to: string; reason: { code: string } }) {
  await site.viewWhere(C, isWhole);
  await heartbeats(site, HOSTS, 4);
  expect(await site.quorate.cluster(C)).toMatchObject({ leader: move.to, autopilot: { next: [] } });
  expect(await readActs(site)).toMatchObject([{ act: 'move-leader', ...move }]);
}

test.concurrent('leadership moves off a slow disk, and does not move back', async ({ site, skip }) => {
  const obstacle = whyNoStrace();
  if (obstacle) skip(obstacle);
  await site.startServer();
  await site.startAgents(HOSTS);
  const { leader: slow, endpoints } = await formWhole(site, C, HOSTS, { set: STEADY_LEADER });
  const writer = startWriter(endpoints, { pauseMs: 100 });
  site.onClose(writer.stop);

  const strace = await delayFsyncs(site, slow, '150ms');
  const { leader } = await site.viewWhere(C, (view) => view.leader && view.leader !== slow && view.settled);
  expect((await succeeds(site, 'events', C)).stdout).toContain(
    `move leadership from ${slow} to ${leader}: the leader ${slow} has a slow disk`,
  );

  await strace.stop('SIGTERM');
  await expectOneMove(site, { host: slow, to: leader, reason: { code: 'leader-slow-disk' } });
  expect(await writer.lostAt(endpoints[0])).toEqual([]);
});

test.concurrent('leadership moves from an end of a broken link to the member that reaches both, and stays there', async ({
  site,
  network,
}) => {
  await network.startAgents(HOSTS);
  const formed = await formWhole(site, C, HOSTS, { set: STEADY_LEADER });
  const [starved, between] = followersOf(formed);

  await network.cutBetween(formed.leader, starved);
  await site.viewWhere(
    C,
    ({ leader, members }) => leader === between && members.every(({ health }) => health === 'up'),
  );
  expect(await network.etcdctl(starved, 'put', 'key', 'while cut')).toMatchObject({ code: 0 });

  await network.heal();
  await expectOneMove(site, { host: formed.leader, to: between, reason: { code: 'leader-link-broken' } });
});
