import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect } from 'vitest';
import { addBallast, clientOf, MIB } from '../../support/ballast.ts';
import { findWarning, formWhole } from '../../support/health.ts';
import { C, expectSettled, succeeds, writeThroughout } from '../../support/membership.ts';
import { noteProcesses, readRolledHosts, STEADY_LEADER } from '../../support/rollout.ts';
import { test } from '../../support/test.ts';
import { tripwire } from '../../support/tripwire.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];
const SMALL = { ...STEADY_LEADER, 'quota-backend-bytes': 16 * MIB };
/** These tests defragment by hand. */
const policy = { autoDefrag: false, autoMoveLeader: false };

test.concurrent('defrag gives back unused space, the leader last, and ends the warning', async ({ site }) => {
  const [wire] = await Promise.all([tripwire(site), site.startServer()]);
  await site.startAgents(HOSTS, wire.setup);
  const { endpoints, leader } = await formWhole(site, C, HOSTS, { set: SMALL, policy });
  const clients = endpoints.map((url) => clientOf(site, url));
  const sizes = () =>
    Promise.all(clients.map(async ({ maintenance }) => Number((await maintenance.status()).dbSize)));
  const [client] = clients;
  await addBallast(client, 8 * MIB);
  const { header } = await client.delete().prefix('ballast/');
  await client.kv.compact({ revision: header.revision, physical: true });
  // bbolt counts pages as free only after later commits.
  const writer = writeThroughout(site, HOSTS);
  const view = await site.viewWhere(C, (view) => findWarning(view, 'database-fragmented'));
  expect(findWarning(view, 'database-fragmented').hint).toContain(`quorate defrag ${C}`);
  expect((await succeeds(site, 'status', C)).stdout).toContain('is fragmented');
  await until('every member has the ballast', async () => Math.min(...(await sizes())) > 8 * MIB);

  const restarted = await noteProcesses(site, HOSTS);
  await succeeds(site, 'defrag', C);
  expect(Math.max(...(await sizes()))).toBeLessThan(MIB);
  expect((await readRolledHosts(site, C)).at(-1)).toBe(leader);
  expect(wire.effective()).toContain('moveLeader');
  expect(await restarted()).toEqual([]);
  expect(await site.etcdctl(endpoints, 'get', 'any', `--rev=${header.revision}`)).toMatchObject({ code: 0 });
  await site.viewWhere(C, (view) => !findWarning(view, 'database-fragmented'));
  await expectSettled(site, HOSTS, writer);
});

test.concurrent('defrag clears a NOSPACE alarm, but only once keys have been deleted', async ({ site }) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const { endpoints } = await formWhole(site, C, HOSTS, { set: SMALL, policy });
  const client = clientOf(site, endpoints[0]);
  await client.put('kept').value('yes');
  await expect(addBallast(client, 64 * MIB)).rejects.toThrow('database space exceeded');
  await site.viewWhere(C, ({ health }) => health === 'unavailable');

  expect(await site.cli('defrag', C)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/the NOSPACE alarm of prod stays.* of its quota of 16/),
  });
  await expect(client.put('more').value('no').exec()).rejects.toThrow('database space exceeded');

  await client.delete().prefix('ballast/');
  await succeeds(site, 'defrag', C);
  await client.put('more').value('yes');
  expect(await client.getAll().strings()).toEqual({ kept: 'yes', more: 'yes' });
  expect(await site.etcdctl(endpoints, 'alarm', 'list')).toMatchObject({ code: 0, stdout: '' });
  await site.viewWhere(C, (view) => view.health === 'healthy' && view.settled);
});

test.concurrent('--metrics-port serves /metrics and /health with no certificate, and no keys', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a']);
  const [port, taken] = [site.ports.take(), site.ports.take()];
  const get = (path: string) => fetch(`http://127.0.0.1:${port}${path}`);
  await succeeds(site, 'form', C, '--hosts', 'a', '--metrics-port', `${port}`);
  await until('it is healthy', async () => (await (await get('/health')).json()).health === 'true');
  expect(await (await get('/metrics')).text()).toContain('etcd_server_has_leader 1');
  expect((await get('/v3/kv/range')).status).toBe(404);

  const otherServer = createServer().listen(taken, '127.0.0.1');
  site.onClose(() => otherServer.close());
  await once(otherServer, 'listening');
  const restarted = await noteProcesses(site, ['a']);
  expect(await site.cli('restart', C, '--metrics-port', `${taken}`, '--allow-downtime')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`the metrics port ${taken} on a`),
  });
  await site.viewWhere(C, (view) => view.settled && view.metricsPort === port);
  expect(await restarted()).toEqual([]);

  await succeeds(site, 'restart', C, '--metrics-port', '0', '--allow-downtime');
  await expect(get('/health')).rejects.toThrow('fetch failed');
});
