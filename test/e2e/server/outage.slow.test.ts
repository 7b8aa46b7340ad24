import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { expectServes } from '../../support/agreement.ts';
import { destroy } from '../../support/shared-site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];

/** The part of a view that comes from the log, and not from what agents see now. */
const logged = ({ name, incarnation, clusterId, seq, endpoints, settings, members, operations }) => ({
  name,
  incarnation,
  clusterId,
  seq,
  endpoints,
  settings,
  members: members.map(({ health: _, reason: __, ...member }) => member),
  operations: operations.map(({ id, kind, by, startedAt }) => ({ id, kind, by, startedAt })),
});

test('etcd outlives the control plane, and a new projector rebuilds the views from the log', async ({
  site,
}) => {
  await site.startParts();
  await site.startAgents(HOSTS);
  await site.form('gone', ['a']);
  await destroy(site, 'gone');
  await site.quorate.send('awaited', 'form', { hosts: ['x'], awaitHosts: true });
  const { endpoints } = await site.form('prod', HOSTS, { witnesses: ['c'], set: { 'snapshot-count': 500 } });
  await until('the controller has nothing left to record', async () =>
    (await site.events('prod')).some((event) => event.health === 'healthy'),
  );
  await site.services.get('controller').stop();
  const lastSeq = (await site.events('prod')).at(-1).seq;
  await site.viewWhere('prod', ({ seq, health }) => seq === lastSeq && health === 'healthy');
  const surveyedHosts = () =>
    until('every agent has found its programs', async () => {
      const hosts = await site.quorate.hosts();
      return (
        hosts.every(({ restoreTools, etcdVersions }) => restoreTools && etcdVersions.length > 0) && hosts
      );
    });
  const [clusters, hosts, pids] = [
    await site.quorate.clusters(),
    await surveyedHosts(),
    await site.etcdPids(),
  ];
  expect(clusters.map(({ name }) => name)).toEqual(['awaited', 'prod']);

  for (const name of ['projector', 'nats', ...HOSTS]) await site.services.get(name).stop();
  await expectServes(site, endpoints);
  expect((await site.cli('status', 'prod')).code).toBe(4);

  await rm(join(site.dir, 'projector'), { recursive: true, force: true });
  await site.startNats();
  await site.startPart('projector', 'newcomer');
  const rebuilt = await site.quorate.clusters();
  expect(rebuilt.map(logged)).toEqual(clusters.map(logged));
  expect(rebuilt[1]).toMatchObject({ health: 'unknown', available: null });
  expect(await site.quorate.hosts()).toMatchObject(
    hosts.map(({ name, address, ports, clusters }) => ({ name, address, ports, clusters, online: false })),
  );

  // With fresh evidence the rest returns too. A loaded machine may have held an election meanwhile.
  await site.startAgents(HOSTS);
  const fresh = await site.viewWhere('prod', ({ health, leader }) => health === 'healthy' && leader);
  // Only a controller knows what is stored, and none runs.
  const snapshots = expect.objectContaining({ schedule: clusters[1].snapshots.schedule, count: null });
  expect(fresh).toEqual({ ...clusters[1], leader: fresh.leader, snapshots });
  expect(await surveyedHosts()).toEqual(hosts);
  expect(await site.etcdPids()).toEqual(pids);
});
