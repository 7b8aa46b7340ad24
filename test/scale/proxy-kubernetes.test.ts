import { expect } from 'vitest';
import { shellQuote } from '../../shared/terminal/print.ts';
import { cliJson } from '../support/certificates.ts';
import { example, outputOf, shellOn } from '../support/docs.ts';
import { etcdRelease } from '../support/etcd-versions.ts';
import { followersOf } from '../support/health.ts';
import { apiserverOn, HOW_TO_GET_IT, kubeApiserver, startLoad } from '../support/kubernetes.ts';
import { replaceAllMembers, SIX_HOSTS, upgradeTo } from '../support/renew-members.ts';
import { offering } from '../support/rollout.ts';
import type { Site } from '../support/site.ts';
import { test } from '../support/test.ts';
import { until } from '../support/until.ts';

const block = (name: string) => example('docs/kubernetes.md', name);

/** Forms a cluster on etcd 3.5, and puts a kube-apiserver under load, on the proxy's address or on the members'. */
async function startApiserver(site: Site, through: 'proxy' | 'members') {
  const releases = await Promise.all(['3.5', '3.6'].map(etcdRelease));
  await site.startServer();
  await site.startAgents(SIX_HOSTS, offering(releases));
  const api = await apiserverOn(site);
  const sh = await shellOn(site, {
    'kube-apiserver': `exec ${[kubeApiserver, ...api.flags].map(shellQuote).join(' ')} "$@"`,
  });
  const start = (script: string) => sh(`set -e; cd\n${script}`);
  await outputOf(start(block('form').replace('3.6', '3.5')));
  let script = block('start');
  if (through === 'proxy') {
    const address = `127.0.0.1:${site.ports.take()}`;
    const proxy = start(`exec ${block('proxy').replace('127.0.0.1:2379', address)}`);
    site.services.set('proxy', proxy);
    await proxy.printed('leads to');
    script = script.replace('$(quorate endpoints kube)', `https://${address}`);
  }
  site.services.set('apiserver', start(script));
  await until('the apiserver takes objects', () => api.create(crypto.randomUUID()), 90_000);
  const load = await startLoad(api);
  site.onClose(load.stop);

  /** Checks that no acknowledged object is lost, and returns the failures. */
  async function finish(met: Record<string, { failures: string[] }>) {
    await load.stop();
    console.log(`kube-apiserver ${await api.version()} through the ${through}`, JSON.stringify(met));
    const names = new Set(await api.names());
    expect(load.created.filter((name) => !names.has(name))).toEqual([]);
    return Object.values(met).flatMap(({ failures }) => failures);
  }
  return { load, finish, upgrade: () => upgradeTo(site, 'kube', releases[1].version) };
}

test('kube-apiserver, with only the proxy’s address, fails no call while all members are replaced and upgraded', {
  timeout: 900_000,
}, async ({ site, skip }) => {
  if (!kubeApiserver) skip(HOW_TO_GET_IT);
  const { load, finish, upgrade } = await startApiserver(site, 'proxy');

  const failures = await finish({
    replacements: await load.during(() => replaceAllMembers(site, 'kube')),
    upgrade: await load.during(upgrade),
  });

  expect(failures).toEqual([]);
});

test('kube-apiserver, with the members’ addresses, fails no call when a follower is replaced', {
  timeout: 900_000,
}, async ({ site, skip }) => {
  if (!kubeApiserver) skip(HOW_TO_GET_IT);
  const { load, finish } = await startApiserver(site, 'members');
  const view = await site.quorate.cluster('kube');
  const replace = (host: string, successor: string) =>
    load.during(() => cliJson(site, 'replace', 'kube', host, successor));

  const met = { follower: await replace(followersOf(view)[0], 'd'), leader: await replace(view.leader, 'e') };
  const failures = await finish(met);

  expect(met.follower.failures).toEqual([]);
  // Nothing holds a direct client's writes back while leadership moves.
  expect(failures.filter((text) => !/request timed out|proposal dropped/.test(text))).toEqual([]);
});
