import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect } from 'vitest';
import {
  findWarning,
  followersOf,
  formWhole,
  heartbeats,
  isWhole,
  memberOn,
  readRepairs,
  readVerdicts,
  signalHost,
  waitForVerdict,
} from '../../support/health.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { etcdClient } from '../../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];
const ONE_SHORT = { health: 'degraded', available: true, failureTolerance: 0 };

async function start(site: Site, hosts = HOSTS, more?: object) {
  await site.startServer();
  await site.startAgents(hosts);
  return formWhole(site, 'prod', hosts, more);
}

test.concurrent('the verdict follows members down and up again, and each change is in the log', async ({
  site,
}) => {
  const formed = await start(site);
  expect(formed).toMatchObject({ available: true, failureTolerance: 1, settled: true, warnings: [] });
  const [first, second] = followersOf(formed);

  await site.killHost(first);
  const degraded = await site.viewWhere('prod', ({ health }) => health !== 'healthy');
  expect(degraded).toMatchObject(ONE_SHORT);
  expect(memberOn(degraded, first)).toMatchObject({ health: 'down', reason: { code: 'member-unreachable' } });
  expect((await site.etcdctl([memberOn(formed, second).clientUrl], 'put', 'key', '1')).code).toBe(0);
  await waitForVerdict(site, 'prod', 'degraded');
  const { stdout } = await site.cli('status', 'prod');
  expect(stdout).toMatch(
    new RegExp(
      `^prod is degraded: ${first} is down\\. It serves writes.*\n[^]*${memberOn(formed, second).id}[^]*Check that ${first} is up`,
    ),
  );

  await site.killHost(second);
  const unavailable = await site.viewWhere('prod', ({ health }) => health !== 'degraded');
  expect(unavailable).toMatchObject({ health: 'unavailable', available: false, failureTolerance: 0 });
  expect(unavailable.summary).toContain('no quorum');
  await waitForVerdict(site, 'prod', 'unavailable');

  await site.startAgents([second]);
  await waitForVerdict(site, 'prod', 'degraded');
  await site.startAgents([first]);
  await waitForVerdict(site, 'prod', 'healthy');
  expect(await readVerdicts(site, 'prod')).toEqual([
    'healthy',
    'degraded',
    'unavailable',
    'degraded',
    'healthy',
  ]);
});

test.concurrent('a silent agent is a warning, and no evidence at all is unknown', async ({ site }) => {
  const formed = await start(site);

  await site.services.get('c').stop();
  const warned = await site.viewWhere('prod', (view) => findWarning(view, 'agent-silent'));
  expect(warned).toMatchObject({ health: 'healthy', available: true, failureTolerance: 1 });
  expect(findWarning(warned, 'agent-silent').host).toBe('c');
  expect(memberOn(warned, 'c').health).toBe('up');
  expect(await readVerdicts(site, 'prod')).toEqual(['healthy']);

  await Promise.all(['a', 'b'].map((host) => site.services.get(host).stop()));
  const blind = await site.viewWhere('prod', ({ members }) => members.every((it) => it.health === 'unknown'));
  expect(blind).toMatchObject({ health: 'unknown', available: null, failureTolerance: null, leader: null });
  await waitForVerdict(site, 'prod', 'unknown');
  expect((await site.etcdctl(formed.endpoints, 'put', 'key', 'unwatched')).code).toBe(0);

  await site.startAgents(HOSTS);
  await site.viewWhere('prod', isWhole);
  expect(await readRepairs(site, 'prod')).toEqual([]);
});

test.concurrent('an idle fleet appends nothing, elections do not flap, and a leaver is only degraded', async ({
  site,
}) => {
  const formed = await start(site);
  await until('all have said that they vote', async () => {
    const stages = await Promise.all(HOSTS.map((host) => site.stages('prod', host)));
    return stages.every((own) => own.at(-1) === 'voter');
  });
  const logged = await site.events();

  const [heir] = followersOf(formed);
  await site.etcdctl([memberOn(formed, formed.leader).clientUrl], 'move-leader', memberOn(formed, heir).id);
  await site.viewWhere('prod', ({ leader }) => leader === heir);
  await heartbeats(site, HOSTS, 3);
  expect(await site.events()).toEqual(logged);

  const seen = new Set<string>();
  await site.killHost(heir);
  await site.viewWhere('prod', ({ health, leader }) => seen.add(health) && ![null, heir].includes(leader));
  expect([...seen].filter((health) => health !== 'healthy')).toEqual(['degraded']);
  await site.startAgents([heir]);
  await waitForVerdict(site, 'prod', 'healthy');
  expect(await readVerdicts(site, 'prod')).toEqual(['healthy', 'degraded', 'healthy']);

  // The pause holds the member in the state of leaving.
  await (await site.quorate.send('prod', 'pause', {})).wait();
  await site.quorate.send('prod', 'remove', { hosts: ['c'] });
  const leaving = await site.viewWhere('prod', (view) => memberOn(view, 'c').leaving);
  expect(leaving).toMatchObject({ ...ONE_SHORT, summary: expect.stringContaining('c is leaving') });
  expect((await site.etcdctl(formed.endpoints, 'put', 'key', '1')).code).toBe(0);
  await site.quorate.send('prod', 'resume', {});
  await site.viewWhere('prod', ({ health, members }) => health === 'healthy' && members.length === 2);
});

test.concurrent('a NOSPACE alarm is unavailable, although reads pass, until it is disarmed', async ({
  site,
}) => {
  const { endpoints } = await start(site, ['a'], { set: { 'quota-backend-bytes': 2 ** 20 } });
  const client = etcdClient(endpoints[0]);
  site.onClose(() => client.close());

  await until('etcd refuses a write', () =>
    client
      .put('filler')
      .value('x'.repeat(200_000))
      .then(
        () => false,
        (error) => /space exceeded/.test(error.message),
      ),
  );
  const full = await site.viewWhere('prod', ({ health }) => health !== 'healthy');
  expect(full).toMatchObject({ health: 'unavailable', available: false });
  expect(full.summary).toContain('NOSPACE');
  expect(memberOn(full, 'a').health).toBe('up');
  expect(await client.get('filler').string()).toHaveLength(200_000);

  await waitForVerdict(site, 'prod', 'unavailable');
  await site.etcdctl(endpoints, 'alarm', 'disarm');
  await waitForVerdict(site, 'prod', 'healthy');
});

test.concurrent('clocks that are hours apart give warnings, and change no judgement', async ({ site }) => {
  const preload = pathToFileURL(join(process.cwd(), 'test/support/skewed-clock-preload.mjs'));
  const skewed = (hours: number) => ({
    env: { NODE_OPTIONS: `--import=${preload}`, CLOCK_SKEW_MS: String(hours * 3_600_000) },
  });
  await site.startServer();
  await Promise.all([
    site.startAgents(['a']),
    site.startAgents(['b'], skewed(-2)),
    site.startAgents(['c'], skewed(2)),
  ]);

  // By its timestamps every report of b is stale, and the last one of c stays fresh for hours.
  const formed = await formWhole(site, 'prod', HOSTS);
  expect(formed.members.map(({ health }) => health)).toEqual(['up', 'up', 'up']);
  expect(formed.warnings).toMatchObject([
    { code: 'clock-offset', host: 'b', message: expect.stringMatching(/7[12]\d\d s behind/) },
    { code: 'clock-offset', host: 'c', message: expect.stringMatching(/7[12]\d\d s ahead/) },
  ]);

  await signalHost(site, 'c', 'SIGSTOP');
  expect(await site.viewWhere('prod', (view) => memberOn(view, 'c').health === 'down')).toMatchObject(
    ONE_SHORT,
  );
  await until('c alone is offline', async () => {
    return String((await site.quorate.hosts()).flatMap(({ name, online }) => (online ? [] : name))) === 'c';
  });
  await signalHost(site, 'c', 'SIGCONT');
  await site.viewWhere('prod', ({ health }) => health === 'healthy');
});
