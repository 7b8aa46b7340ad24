import { expect } from 'vitest';
import { expectEtcdAgrees, expectServes, stagesByHost } from '../../support/agreement.ts';
import { peerGet } from '../../support/etcd-credentials.ts';
import { testOnSharedSite } from '../../support/shared-site.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];
const gates = {};

const test = testOnSharedSite(async (site) => {
  await site.startParts();
  for (const host of HOSTS) gates[host] = await site.gatedEtcd(host);
  await Promise.all(HOSTS.map((host) => site.startAgents([host], { etcdBin: gates[host].path })));
});

const PARTS = {
  'the controller': { service: 'controller', start: (site) => site.startPart('controller') },
  'the projector': { service: 'projector', start: (site) => site.startPart('projector') },
  'nats-server': { service: 'nats', start: (site) => site.startNats() },
  'an agent': { service: 'a', start: (site) => site.startAgents(['a']) },
};

const peerPortAnswers = (site, host) =>
  until(`etcd on ${host} answers`, async () => {
    return peerGet(`https://127.0.0.1:${site.firstPort(host) + 1}/version`);
  });

const readSucceeds = (site, host) =>
  until(`etcd on ${host} serves a read`, async () => {
    return (await site.etcdctl([`https://127.0.0.1:${site.firstPort(host)}`], 'get', 'key')).code === 0;
  });

// The next stage always comes true while the part is dead, so that it has to find out afterwards.
test.for(Object.keys(PARTS))(
  'one cluster forms through a kill -9 of %s at each stage',
  async (part, { site }) => {
    const { service, start } = PARTS[part];
    const cluster = `without-${service}`;
    const signalAgents = (signal) => {
      for (const host of HOSTS) site.services.get(host).signal(signal);
    };
    async function crashAt(stages, meanwhile) {
      await site.viewWhere(cluster, (view) => Object.values(stagesByHost(view)).join() === stages);
      await site.services.get(service).stop('SIGKILL');
      await meanwhile();
      await start(site);
    }

    for (const host of HOSTS) await gates[host].shut();
    signalAgents('SIGSTOP');
    const receipt = await site.quorate.send(cluster, 'form', { hosts: HOSTS });
    const followed = receipt.wait();

    await crashAt('pending,pending,pending', () => signalAgents('SIGCONT'));
    // Only then do they have their certificates, and so need the control plane no more.
    for (const host of HOSTS)
      await until(
        `the etcd of ${host} waits at its gate`,
        async () => (await site.etcdPids(host)).length > 0,
      );
    await crashAt('accepted,accepted,accepted', () => gates.a.open().then(() => peerPortAnswers(site, 'a')));
    await crashAt('started,accepted,accepted', () => gates.b.open().then(() => readSucceeds(site, 'a')));
    await crashAt('voter,voter,accepted', () => gates.c.open().then(() => readSucceeds(site, 'c')));
    expect(await followed).toMatchObject({ state: 'done' });

    const view = await site.viewWhere(cluster, ({ health, settled }) => health === 'healthy' && settled);
    await expectEtcdAgrees(site, view);
    await expectServes(site, view.endpoints);
    expect(await site.etcdPids()).toHaveLength(3);
    for (const host of HOSTS)
      expect(await site.stages(cluster, host)).toEqual(['accepted', 'started', 'voter']);
    const types = (await site.events(cluster)).map(({ type }) => type);
    const once = ['cluster.requested', 'operation.opened', 'cluster.bootstrapped', 'operation.done'];
    expect(types.filter((type) => once.includes(type)).sort()).toEqual(once.toSorted());
  },
);

test('of conflicting forms that race through two controllers, exactly one wins', async ({ site }) => {
  const controllers = [site.services.get('controller'), await site.startPart('controller', 'rival')];
  for (const host of HOSTS) await gates[host].open();

  async function race(cluster, candidates) {
    const answers = await Promise.allSettled(
      candidates.map((hosts) => site.quorate.send(cluster, 'form', { hosts, awaitHosts: true })),
    );
    const outcomes = answers.map((it) => (it.status === 'fulfilled' ? 'won' : it.reason.code));
    expect(outcomes.toSorted()).toEqual([...candidates.slice(1).map(() => 'cluster-differs'), 'won']);
    const winner = candidates[outcomes.indexOf('won')];
    expect((await site.quorate.cluster(cluster)).members.map(({ host }) => host)).toEqual(winner);
    return winner;
  }

  // Hosts that never boot make a race cheap enough to repeat.
  for (let round = 0; round < 20; round++) await race(`race-${round}`, [['w'], ['x'], ['y'], ['z']]);
  for (const controller of controllers) await controller.printed('cluster-differs');

  const winner = await race('real', [['a', 'b'], ['b', 'c'], ['a', 'c'], HOSTS]);
  await expectEtcdAgrees(site, await site.quorate.wait('real', ['healthy', 'settled']));
  expect(await site.etcdPids()).toHaveLength(winner.length);

  // A view would hide a second decision that had slipped into the log.
  const requests = (await site.events()).filter(({ type }) => type === 'cluster.requested');
  expect(requests.filter(({ cluster }) => /^(race-|real)/.test(cluster))).toHaveLength(21);
});
