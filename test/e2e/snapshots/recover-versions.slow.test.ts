import { expect } from 'vitest';
import { etcdRelease } from '../../support/etcd-versions.ts';
import { followersOf, formWhole, memberOn } from '../../support/health.ts';
import { C, clientUrl, expectSettled, succeeds, writeThroughout } from '../../support/membership.ts';
import { put, read, recoverOnceLost } from '../../support/restoring.ts';
import { offering, waitForRolloutSteps } from '../../support/rollout.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { tripwire } from '../../support/tripwire.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c', 'd'];
/** 3.6 has these as feature gates too, and 3.7 only so. They bear on a replay. */
const LEASE_CHECKPOINTS = {
  'experimental-enable-lease-checkpoint': 'true',
  'experimental-enable-lease-checkpoint-persist': 'true',
};

/** Leaves a rollout paused after the step of one member, and then that one and another without a quorum. */
async function loseQuorumDuring(site: Site, command: string, to: string) {
  const view = await site.quorate.cluster(C);
  const [moved, unmoved, third] = followersOf(view);
  for (const host of [unmoved, third, view.leader]) await site.services.get(host).stop();
  await succeeds(site, command, C, '--to', to, '--no-wait');
  await waitForRolloutSteps(site, C, 1);
  await succeeds(site, 'pause', C);
  await site.startAgents([unmoved]);
  await put(site, [clientUrl(site, moved)], 'key', 'kept');
  for (const host of [third, view.leader]) await site.signalEtcd(host, 'SIGKILL');
  return [moved, unmoved];
}

/** Recovers a cluster that is paused so that it stays as the test has left it, and gives the warnings. */
async function recoverPaused(site: Site, ...args: string[]) {
  const { incarnation } = await site.quorate.cluster(C);
  const { error, warnings } = await recoverOnceLost(site, C, '--no-wait', ...args);
  expect(error).toBeUndefined();
  await succeeds(site, 'resume', C);
  await site.viewWhere(C, (view) => view.incarnation !== incarnation && view.settled && view.available);
  return warnings;
}

test.for([
  { command: 'upgrade', from: '3.5', to: '3.6', survivorOn: '3.6' },
  { command: 'upgrade', from: '3.6', to: '3.7', survivorOn: '3.7' },
  { command: 'downgrade', from: '3.7', to: '3.6', survivorOn: '3.7' },
  { command: 'downgrade', from: '3.6', to: '3.5', survivorOn: '3.5' },
])(
  'in the middle of the $command from $from to $to, a member on $survivorOn is recovered',
  { timeout: 400_000 },
  async ({ command, from, to, survivorOn }, { site }) => {
    const [old, next] = await Promise.all([from, to].map(etcdRelease));
    await site.startServer();
    await site.startAgents([...HOSTS, 'e'], offering([old, next]));
    await formWhole(site, C, HOSTS, { etcdVersion: from, set: LEASE_CHECKPOINTS });
    const left = await loseQuorumDuring(site, command, to);
    const mixed = await site.quorate.cluster(C);
    expect(left.map((host) => memberOn(mixed, host).version)).toEqual([next.version, old.version]);

    const warnings = await recoverPaused(site, '--from', left[survivorOn === to ? 0 : 1]);
    expect(warnings.map(({ code }) => code)).toContain('change-dropped');
    const writer = writeThroughout(site, left);
    await succeeds(site, 'add', C, 'e');
    await succeeds(site, command, C, '--to', to);
    await expectSettled(site, [...left, 'e'], writer);
    const after = await site.quorate.cluster(C);
    expect(after.members.map(({ version }) => version)).toEqual(Array(3).fill(next.version));
    for (const endpoint of after.endpoints) expect((await read(site, endpoint, 'key')).value).toBe('kept');
  },
);

test('a recovery starts from a voter, although a learner holds more', async ({ site }) => {
  const wire = await tripwire(site);
  await site.startServer();
  await site.startAgents(HOSTS, { ...wire.setup, etcdBin: (await etcdRelease('3.7')).etcd });
  await formWhole(site, C, ['a', 'b', 'c']);
  await put(site, [clientUrl(site, 'a')], 'key', 'early');
  const promoting = wire.hold('memberPromote', 'before');
  await site.quorate.send(C, 'add', { hosts: ['d'] });
  await promoting();
  await succeeds(site, 'pause', C);
  await site.killHost('a');
  await put(site, [clientUrl(site, 'b')], 'key', 'late');
  for (const host of ['b', 'c']) await site.killHost(host);
  // A learner holds no election, so only a restart makes it forget its leader.
  await site.signalEtcd('d', 'SIGKILL');

  const refusal = { code: 'no-survivor', message: expect.stringContaining('d is only a learner') };
  await until('d has lost its leader, and tells what it holds', async () => {
    const { error } = await recoverOnceLost(site, C, '--dry-run');
    return !error?.message.includes('no host answers');
  });
  expect((await recoverOnceLost(site, C, '--no-wait')).error).toMatchObject(refusal);
  await site.startAgents(['a']);
  await site.viewWhere(C, (view) => memberOn(view, 'a').stage === 'started');
  expect((await recoverOnceLost(site, C, '--no-wait', '--from', 'd')).error).toMatchObject(refusal);
  const warnings = await recoverPaused(site);
  expect(warnings[0].message).toMatch(/is rebuilt from a .* only d \(term/);
  expect((await read(site, clientUrl(site, 'a'), 'key')).value).toBe('early');
});
