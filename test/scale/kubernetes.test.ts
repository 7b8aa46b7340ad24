import { copyFile, mkdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { shellQuote } from '../../shared/terminal/print.ts';
import { example, outputOf, shellOn } from '../support/docs.ts';
import { etcdRelease } from '../support/etcd-versions.ts';
import { followersOf } from '../support/health.ts';
import { apiserverOn, HOW_TO_GET_IT, kubeApiserver, startLoad } from '../support/kubernetes.ts';
import { offering } from '../support/rollout.ts';
import { renewalAwaited } from '../support/rotation.ts';
import { test } from '../support/test.ts';
import { until } from '../support/until.ts';

const block = (name: string) => example('docs/kubernetes.md', name);

test('kube-apiserver loses nothing while members are replaced and upgraded, and follows a restore', {
  timeout: 900_000,
}, async ({ site, skip }) => {
  if (!kubeApiserver) skip(HOW_TO_GET_IT);
  const releases = await Promise.all(['3.5', '3.6', '3.7'].map(etcdRelease));
  await site.startServer();
  await site.startAgents(['a', 'b', 'c', 'd'], offering(releases));
  const api = await apiserverOn(site);
  const sh = await shellOn(site, {
    'kube-apiserver': `echo $$ > apiserver.pid; exec ${[kubeApiserver, ...api.flags].map(shellQuote).join(' ')} "$@"`,
  });
  const run = (script: string, env = {}) => outputOf(sh(`set -e; cd\n${script}`, env));
  const view = () => site.quorate.cluster('kube');
  async function startApiserver() {
    site.services.set('apiserver', sh(`set -e; cd\n${block('start')}`));
    await until('the apiserver takes objects', () => api.create(crypto.randomUUID()), 90_000);
  }

  await run(block('form').replace('3.6', '3.5'));
  await startApiserver();
  const load = await startLoad(api);
  site.onClose(load.stop);
  const met = {};

  const { leader } = await view();
  met['the leader, drained first'] = await load.during(() =>
    run(block('replace').replaceAll(/\ba\b/g, leader)),
  );
  expect((await view()).hosts).toEqual(['a', 'b', 'c', 'd'].filter((host) => host !== leader));
  await load.stop();

  await run('kill -9 "$(cat apiserver.pid)"');
  await site.services.get('apiserver').exited;
  await startApiserver();
  const more = await startLoad(api);
  site.onClose(more.stop);
  for (const { version } of releases.slice(1)) {
    met[`upgrade to ${version}`] = await more.during(() =>
      run(block('upgrade').replace('3.7', version.slice(0, 3))),
    );
    expect((await view()).members.map((member) => member.version)).toEqual(Array(3).fill(version));
  }
  const live = (await view()).leader;
  met['the leader, by replace alone'] = await more.during(() => run(`quorate replace kube ${live} ${live}`));
  const [dead] = followersOf(await view());
  met['a killed follower'] = await more.during(async () => {
    await site.killHost(dead);
    await run(`quorate replace kube ${dead} ${leader}`);
  });
  await more.stop();
  const names = new Set(await api.names());
  expect([...load.created, ...more.created].filter((name) => !names.has(name))).toEqual([]);

  const { id } = await site.quorate.snapshots.save('kube');
  await api.create('too-late');
  await until('the cache has it', async () => (await api.cachedNames()).includes('too-late'));
  await run(block('restore'), { SNAPSHOT: id });
  const forgotten = async () => !(await api.cachedNames()).includes('too-late');
  await until('the cache has gone back', forgotten, 90_000);
  expect(new Set(await api.cachedNames())).toEqual(names);
  await api.create('too-late');

  console.log(`kube-apiserver ${await api.version()}`, met);
});

test('two kube-apiservers serve through a rotation of the CA, if each restarts when its ca.crt changes', {
  timeout: 900_000,
}, async ({ site, skip }) => {
  if (!kubeApiserver) skip(HOW_TO_GET_IT);
  const release = await etcdRelease('3.6');
  await site.startServer();
  await site.startAgents(['a', 'b', 'c'], offering([release]));
  const sh = await shellOn(site, {
    'kube-apiserver': `echo $$ > apiserver.pid; eval "exec $APISERVER" '"$@"'`,
    // This only stops it. The test starts it again, as systemd would.
    systemctl: 'kill "$(cat apiserver.pid)"; echo restarting',
  });
  const inFolder = (DIR: string, script: string, env = {}) =>
    sh(`set -e; cd "$DIR"\n${script}`, { DIR, ...env });
  const run = (script: string) => outputOf(inFolder(site.dir, script));

  async function startMachine(name: string) {
    const folder = join(site.dir, name);
    await mkdir(folder);
    await copyFile(join(site.dir, 'apiserver.json'), join(folder, 'apiserver.json'));
    const api = await apiserverOn(site, folder);
    const APISERVER = [kubeApiserver, ...api.flags].map(shellQuote).join(' ');
    async function start() {
      site.services.set(name, inFolder(folder, block('start'), { APISERVER }));
      await until(`${name} takes objects`, () => api.create(crypto.randomUUID()), 90_000);
    }
    await start();
    return {
      api,
      folder,
      /** Runs the guide's cron job, and returns whether that restarted kube-apiserver. */
      async renew() {
        if (!(await outputOf(inFolder(folder, block('renew')))).includes('restarting')) return false;
        await site.services.get(name).exited;
        await start();
        return true;
      },
    };
  }

  await run(block('form'));
  const [one, two] = [await startMachine('one'), await startMachine('two')];
  expect(await one.renew()).toBe(false);
  const created: string[] = [];
  /** Puts the load on one kube-apiserver, as a load balancer does while the other restarts. */
  async function servedBy({ api }, change: () => Promise<unknown>) {
    const load = await startLoad(api);
    site.onClose(load.stop);
    const met = await load.during(change);
    await load.stop();
    created.push(...load.created);
    return met;
  }

  let rotation: ReturnType<typeof sh>;
  const met = {
    'until the first has renewed': await servedBy(two, async () => {
      rotation = inFolder(site.dir, block('rotate'));
      await renewalAwaited(site, 'kube', 'apiserver');
      await rotation.printed('apiserver has yet to renew');
      expect(await one.renew()).toBe(true);
    }),
    'from then on': await servedBy(one, async () => {
      await renewalAwaited(site, 'kube', 'apiserver');
      expect(await two.renew()).toBe(true);
      await outputOf(rotation);
      expect(await two.renew()).toBe(true);
    }),
  };
  console.log(`kube-apiserver ${await one.api.version()}, etcd ${release.version}`, met);
  expect(Object.values(met).flatMap(({ failures }) => failures)).toEqual([]);
  expect((await readFile(join(two.folder, 'etcd/ca.crt'), 'utf8')).match(/BEGIN/g)).toHaveLength(1);
  const names = new Set(await two.api.names());
  expect(created.filter((name) => !names.has(name))).toEqual([]);

  // A new certificate and key need no restart.
  await run('quorate cert revoke kube apiserver');
  expect(await two.renew()).toBe(false);
  await until('the new certificate is used', () => two.api.create(crypto.randomUUID()), 90_000);

  // A new CA does.
  const careless = inFolder(site.dir, block('rotate'));
  await renewalAwaited(site, 'kube', 'apiserver');
  await outputOf(inFolder(two.folder, block('renew').replace('systemctl', 'true')));
  await outputOf(careless);
  await site.services.get('two').printed('certificate signed by unknown authority');
});
