import { expect } from 'vitest';
import { shellQuote } from '../../shared/terminal/print.ts';
import { example, outputOf, shellOn } from '../support/docs.ts';
import { etcdRelease } from '../support/etcd-versions.ts';
import { apiserverOn, HOW_TO_GET_IT, kubeApiserver, startLoad } from '../support/kubernetes.ts';
import { clientUrl } from '../support/membership.ts';
import type { Child } from '../support/process.ts';
import { replaceAllMembers, SIX_HOSTS, upgradeTo } from '../support/renew-members.ts';
import { offering } from '../support/rollout.ts';
import type { Site } from '../support/site.ts';
import { test } from '../support/test.ts';
import { until } from '../support/until.ts';

const block = (name: string) => example('docs/kubernetes.md', name);

/** Forms a cluster, and starts kube-apiserver on the endpoints that `connect` returns. Then it changes every member. */
async function measure(site: Site, connect: (start: (script: string) => Child) => Promise<string[]>) {
  const releases = await Promise.all(['3.5', '3.6'].map(etcdRelease));
  await site.startServer();
  await site.startAgents(SIX_HOSTS, offering(releases));
  const api = await apiserverOn(site);
  const sh = await shellOn(site, {
    'kube-apiserver': `exec ${[kubeApiserver, ...api.flags].map(shellQuote).join(' ')} "$@"`,
  });
  const start = (script: string) => sh(`set -e; cd\n${script}`);
  await outputOf(start(block('form').replace('3.6', '3.5')));
  const endpoints = (await connect(start)).join();
  site.services.set('apiserver', start(block('start').replace('$(quorate endpoints kube)', endpoints)));
  await until('the apiserver takes objects', () => api.create(crypto.randomUUID()), 90_000);
  const load = await startLoad(api);
  site.onClose(load.stop);

  const met = {
    replacements: await load.during(() => replaceAllMembers(site, 'kube')),
    upgrade: await load.during(() => upgradeTo(site, 'kube', releases[1].version)),
  };
  await load.stop();

  console.log(`kube-apiserver ${await api.version()} on ${endpoints}`, JSON.stringify(met));
  const names = new Set(await api.names());
  expect(load.created.filter((name) => !names.has(name))).toEqual([]);
  return Object.values(met).flatMap(({ failures }) => failures);
}

test('kube-apiserver, with only the proxy’s address, fails no call while all members are replaced and upgraded', {
  timeout: 900_000,
}, async ({ site, skip }) => {
  if (!kubeApiserver) skip(HOW_TO_GET_IT);
  const address = `127.0.0.1:${site.ports.take()}`;

  const failures = await measure(site, async (start) => {
    const proxy = start(block('proxy').replace('127.0.0.1:2379', address));
    site.services.set('proxy', proxy);
    await proxy.printed('leads to');
    return [`https://${address}`];
  });

  expect(failures).toEqual([]);
});

test('kube-apiserver, with the addresses of all six hosts, loses only writes that a move of leadership drops', {
  timeout: 900_000,
}, async ({ site, skip }) => {
  if (!kubeApiserver) skip(HOW_TO_GET_IT);

  const failures = await measure(site, async () => SIX_HOSTS.map((host) => clientUrl(site, host)));

  expect(failures.filter((text) => !/request timed out|proposal dropped/.test(text))).toEqual([]);
});
