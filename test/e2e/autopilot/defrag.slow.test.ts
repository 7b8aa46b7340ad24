import { expect } from 'vitest';
import { heldBy, hintedCommand, readActs } from '../../support/autopilot.ts';
import { addBallast, clientOf, MIB } from '../../support/ballast.ts';
import { formWhole, heartbeats } from '../../support/health.ts';
import { C, expectSettled, succeeds, writeThroughout } from '../../support/membership.ts';
import { noteProcesses, readRolledHosts, STEADY_LEADER } from '../../support/rollout.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];
/** A busy machine's disk may be slow, and no other act is wanted here. */
const policy = { autoMoveLeader: false };

/** Forms a cluster with a quota of 16 MiB and one key, and returns a client of it. */
async function formSmall(site: Site) {
  await site.startServer();
  await site.startAgents(HOSTS);
  const set = { ...STEADY_LEADER, 'quota-backend-bytes': 16 * MIB };
  const { endpoints } = await formWhole(site, C, HOSTS, { set, policy });
  const client = clientOf(site, endpoints[0]);
  await client.put('kept').value('yes');
  return { client, endpoints };
}

const takesWrites = (site: Site) =>
  site.viewWhere(
    C,
    ({ health, settled, autopilot }) => health === 'healthy' && settled && autopilot.recent.length > 0,
    90_000,
  );

test.concurrent('a large database that is half unused is defragmented, once the policy allows it', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const { endpoints } = await formWhole(site, C, HOSTS, { set: STEADY_LEADER, policy });
  await succeeds(site, 'policy', C, '--auto-defrag', 'off');
  const clients = endpoints.map((url) => clientOf(site, url));
  const sizes = () =>
    Promise.all(clients.map(async ({ maintenance }) => Number((await maintenance.status()).dbSize)));
  const [client] = clients;
  await addBallast(client, 60 * MIB);
  await addBallast(client, 40 * MIB, 'kept/');
  await until('every member has it all', async () => Math.min(...(await sizes())) > 100 * MIB);
  const { header } = await client.delete().prefix('ballast/');
  await client.kv.compact({ revision: header.revision, physical: true });
  // bbolt counts pages as free only after later commits.
  const writer = writeThroughout(site, HOSTS);
  await site.viewWhere(C, (view) => heldBy(view, 'autopilot-off'));
  expect((await succeeds(site, 'status', C)).stdout).toContain(`quorate policy ${C} --auto-defrag on`);
  expect(await readActs(site)).toEqual([]);

  const restarted = await noteProcesses(site, HOSTS);
  await succeeds(site, 'policy', C, '--auto-defrag', 'on');
  await until(
    'every member has had its turn',
    async () => (await readRolledHosts(site, C)).length === 3,
    90_000,
  );
  await expectSettled(site, HOSTS, writer);
  expect(Math.max(...(await sizes()))).toBeLessThan(60 * MIB);
  expect(await client.getAll().prefix('kept/').count()).toBe(40 * 64);
  expect(await restarted()).toEqual([]);
  expect(await readActs(site)).toMatchObject([{ act: 'defrag', reason: { code: 'database-fragmented' } }]);
  expect((await succeeds(site, 'events', C)).stdout).toMatch(/defragment: \d\d% of the .* is unused/);
  expect((await site.quorate.cluster(C)).autopilot.next).toEqual([]);
});

test.concurrent('a NOSPACE alarm stays while the keys fill the quota, and is cleared once some are deleted', async ({
  site,
}) => {
  const { client, endpoints } = await formSmall(site);
  await expect(addBallast(client, 64 * MIB)).rejects.toThrow('database space exceeded');
  const keys = await client.getAll().keys();

  await site.viewWhere(C, (view) => heldBy(view, 'still-full'), 90_000);
  const tried = await readActs(site);
  await heartbeats(site, HOSTS, 7);
  expect(await readActs(site)).toEqual(tried);
  expect((await site.cli('status', C)).stdout).toMatch(/never deletes keys.*Delete keys/s);
  await expect(client.put('more').value('no').exec()).rejects.toThrow('database space exceeded');
  expect(await client.getAll().keys()).toEqual(keys);

  await client.delete().prefix('ballast/');
  const view = await takesWrites(site);
  await client.put('more').value('yes');
  expect(await client.getAll().strings()).toEqual({ kept: 'yes', more: 'yes' });
  expect(await site.etcdctl(endpoints, 'alarm', 'list')).toMatchObject({ code: 0, stdout: '' });
  expect(view.settings['quota-backend-bytes']).toBe(`${16 * MIB}`);
  expect((await readActs(site)).at(-1)).toMatchObject({
    act: 'clear-nospace',
    reason: { code: 'out-of-space' },
  });
});

test.concurrent('a NOSPACE alarm is cleared at once if history fills the quota', async ({ site }) => {
  const { client } = await formSmall(site);
  const overwrite = async () => {
    for (let round = 0; round < 64; round++) await addBallast(client, MIB);
  };
  await expect(overwrite()).rejects.toThrow('database space exceeded');
  await takesWrites(site);
  expect(await readActs(site)).toMatchObject([{ act: 'clear-nospace', revision: expect.any(Number) }]);
  expect(await client.getAll().count()).toBe(1 + 64);
  await client.put('more').value('yes');
});

test.concurrent('a NOSPACE alarm is cleared once a person has raised the quota', async ({ site }) => {
  const { client } = await formSmall(site);
  await expect(addBallast(client, 64 * MIB)).rejects.toThrow('database space exceeded');
  const keys = await client.getAll().keys();
  const full = await site.viewWhere(C, (view) => heldBy(view, 'still-full'), 90_000);
  const raise = hintedCommand(heldBy(full, 'still-full')).map((word) => word.replace('=N', `=${64 * MIB}`));
  await succeeds(site, ...raise);
  await takesWrites(site);
  expect(await until('the client has reconnected', () => client.getAll().keys())).toEqual(keys);
  await client.put('more').value('yes');
});
