import { expect } from 'vitest';
import { answers, cliJson, issue } from '../../support/certificates.ts';
import { formWhole, memberOn, signalHost } from '../../support/health.ts';
import { programs, type Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];

async function start(site: Site, spares: string[] = [], tls = 'on') {
  await site.startServer();
  await site.startAgents([...HOSTS, ...spares]);
  const view = await formWhole(site, 'prod', HOSTS, { tls });
  const credentials = await site.grant('web', 'app', { clusters: ['prod'] });
  const address = `127.0.0.1:${site.ports.take()}`;
  const url = `${tls === 'on' ? 'https' : 'http'}://${address}`;
  const files = tls === 'on' ? (await issue(site, 'prod', 'web')).files : undefined;
  const flags = [
    `--endpoints=${url}`,
    ...(files ? [`--cacert=${files.ca}`, `--cert=${files.cert}`, `--key=${files.key}`] : []),
  ];
  async function launch() {
    const proxy = site.launch(['proxy', 'prod', '--listen', address, '--credentials', credentials]);
    await proxy.printed('leads to');
    return proxy;
  }
  const etcdctl = (...args: string[]) => site.spawn([programs.etcdctl, ...flags, ...args]);
  return { view, url, files, launch, etcdctl, proxy: await launch() };
}

test.concurrent('a client with only the proxy’s address outlasts all three members', async ({ site }) => {
  const { etcdctl } = await start(site, ['d', 'e', 'f']);
  const watcher = etcdctl('watch', 'key', '--rev=1');

  for (const [old, successor] of ['ad', 'be', 'cf']) {
    await cliJson(site, 'replace', 'prod', old, successor);
    expect((await etcdctl('put', 'key', `after-${old}`).exited).code).toBe(0);
    await watcher.printed(`after-${old}`);
  }

  expect(watcher.stdout.match(/after-\w/g)).toEqual(['after-a', 'after-b', 'after-c']);
});

test.concurrent('it passes over a frozen member with no control plane, also after its own restart', async ({
  site,
}) => {
  const { view, url, files, launch, proxy } = await start(site);
  await site.services.get('server').stop('SIGTERM');
  expect((await proxy.stop('SIGTERM')).code).toBe(0);
  const restarted = await launch();
  const frozen = HOSTS.find((host) => host !== view.leader);
  await signalHost(site, frozen, 'SIGSTOP');

  // Connections take turns, so one of these goes to the frozen member first.
  for (const _ of HOSTS) expect(await answers([url], files)).toEqual([true]);
  expect(restarted.stderr).toContain(`cannot use ${memberOn(view, frozen).clientUrl}`);
});

test.concurrent('without TLS, it moves a client off a member that has frozen, and gives a drained one none', async ({
  site,
}) => {
  const { view, etcdctl, proxy } = await start(site, [], 'off');
  const [first, second] = HOSTS.filter((host) => host !== view.leader);
  const others = (host: string) => view.endpoints.filter((url) => url !== memberOn(view, host).clientUrl);
  const leadsTo = (urls: string[]) =>
    until('the proxy knows', () => proxy.stderr.trim().endsWith(`leads to ${urls.join(', ')}"}`));
  await cliJson(site, 'drain', first);
  await leadsTo(others(first));
  for (const _ of HOSTS) expect((await etcdctl('put', 'key', 'before').exited).code).toBe(0);
  expect(proxy.stderr).not.toContain('cannot use');
  await cliJson(site, 'undrain', first);
  await leadsTo(view.endpoints);

  // Connections take turns, so one of these watches through the member that freezes.
  const watchers = [];
  for (const _ of HOSTS) {
    watchers.push(etcdctl('watch', 'key', '--rev=1', '--keepalive-time=1h'));
    await watchers.at(-1).printed('before');
  }
  await signalHost(site, second, 'SIGSTOP');
  await leadsTo(others(second));
  await until('a write succeeds', async () => (await etcdctl('put', 'key', 'after').exited).code === 0);
  for (const watcher of watchers) await watcher.printed('after');
});

test.concurrent('a name that no cluster has, and a busy port, end the proxy with the reason', async ({
  site,
}) => {
  await site.startServer();

  const unknown = await site.cli('proxy', 'nope', '--listen', `${site.ports.take()}`);
  const busy = await site.cli('proxy', 'nope', '--listen', new URL(site.natsUrl).host);

  expect([unknown.code, unknown.stderr]).toEqual([1, expect.stringContaining('no cluster named nope')]);
  expect([busy.code, busy.stderr]).toEqual([1, expect.stringContaining('EADDRINUSE')]);
});
