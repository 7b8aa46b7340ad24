import { expect } from 'vitest';
import { EARLY_3_7, etcd34, etcdRelease } from '../../support/etcd-versions.ts';
import { formWhole } from '../../support/health.ts';
import { C, clientUrl, expectSettled, succeeds, writeThroughout } from '../../support/membership.ts';
import { offering, readVersions } from '../../support/rollout.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';

const HOSTS = ['a', 'b', 'c'];
const TIMEOUT_MS = 600_000;
const v34 = await etcd34();
const [v35, v36, early37, v37] = [
  await etcdRelease('3.5'),
  await etcdRelease('3.6'),
  await etcdRelease(EARLY_3_7),
  await etcdRelease('3.7'),
];

async function formOnOldest(site: Site, builds: { etcd: string }[]) {
  await site.startServer();
  await site.startAgents(HOSTS, offering(builds));
  // Founders that elect a leader before the last of them is up begin at the cluster version 3.0, which one alone never does.
  await formWhole(site, C, HOSTS.slice(0, 1));
  await succeeds(site, 'add', C, ...HOSTS.slice(1));
  await site.quorate.wait(C, ['settled', 'healthy']);
}

/** Each command follows the one before at once, as in a script. */
async function goThrough(site: Site, verb: string, builds: { version: string }[]) {
  for (const { version } of builds) {
    await succeeds(site, verb, C, '--to', version);
    expect(await readVersions(site, HOSTS)).toEqual(HOSTS.map(() => version));
  }
}

const failures = async (site: Site) => (await site.events(C)).filter(({ type }) => type === 'member.failed');

async function quietlyThrough(site: Site, [first, ...later]: { etcd: string; version: string }[]) {
  await formOnOldest(site, [first, ...later]);
  const endpoints = [clientUrl(site, 'a')];
  expect((await site.etcdctl(endpoints, 'put', 'key', 'old')).code).toBe(0);
  await goThrough(site, 'upgrade', later);
  expect((await site.etcdctl(endpoints, 'get', 'key', '--print-value-only')).stdout).toBe('old\n');
  expect(await failures(site)).toEqual([]);
}

test.concurrent('a quiet cluster goes from 3.4 to 3.7', ({ site }) =>
  quietlyThrough(site, [v34, v35, v36, v37]));

// With a history on 3.4, etcd 3.6 happens to take a raft snapshot as it replays the change of the cluster's version.
test.concurrent('a cluster that was formed on 3.5 goes to a 3.7 that cannot replay what 3.5 has logged', async ({
  site,
}) => {
  await quietlyThrough(site, [v35, v36, early37]);
  const logs = HOSTS.map((host) => site.services.get(host).stderr).join();
  expect(logs).toContain('until etcd takes a raft snapshot');
  // The leader now sends a new member a snapshot, and no client writes the entry that etcd then waits for.
  await site.startAgents(['d'], offering([early37]));
  await succeeds(site, 'add', C, 'd');
});

test(
  'a busy cluster goes from 3.4 to 3.7 and back to 3.5, and loses no write',
  async ({ site }) => {
    await formOnOldest(site, [v34, v35, v36, early37, v37]);
    const writer = writeThroughout(site, HOSTS);
    await writer.goesOn();
    await goThrough(site, 'upgrade', [v35, v36, v37]);
    await goThrough(site, 'downgrade', [early37, v36, v35]);
    await expect(site.quorate.send(C, 'downgrade', { to: '3.4' })).rejects.toMatchObject({
      code: 'downgrade',
    });
    await goThrough(site, 'upgrade', [v36]);
    await expectSettled(site, HOSTS, writer);
    expect(await failures(site)).toEqual([]);
  },
  TIMEOUT_MS,
);
