import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { buildEtcdConfig } from '../../../services/cli/release/config.ts';
import { spellFlags } from '../../../shared/etcd/flag-spellings.ts';
import { outputOf, shellOn } from '../../support/docs.ts';
import { httpsGet } from '../../support/etcd-credentials.ts';
import { hasIPv6Loopback } from '../../support/ipv6.ts';
import { programs, type Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { etcdClient, startWriter } from '../../support/writer.ts';
import { versionOf } from '../../tools/matrix/programs.ts';

const HOSTS = ['a', 'b', 'c'];

/** Reads every file as Latin-1, which keeps the bytes of the revocation list. */
async function textsIn(folder: string) {
  const texts: Record<string, string> = {};
  for (const name of await readdir(folder, { recursive: true })) {
    const found = await stat(join(folder, name));
    expect(found.mode & 0o077, name).toBe(0);
    if (found.isFile()) texts[name] = await readFile(join(folder, name), 'latin1');
  }
  return texts;
}

/** A host with a root folder of its own, and this test for its systemd. */
async function hostOf(site: Site, out: string, host: string) {
  const root = join(site.dir, 'roots', host);
  const [copy, units] = [join(root, 'copy'), join(root, 'etc/systemd/system')];
  await Promise.all([copy, units].map((it) => mkdir(it, { recursive: true })));
  for (const [name, text] of Object.entries(await textsIn(join(out, 'members', host))))
    await writeFile(
      join(copy, name),
      text.replace(/\/opt\/etcd|\/(etc|run)\/systemd/g, `${root}$&`),
      'latin1',
    );
  const unit = join(units, 'etcd-prod.service');
  return {
    script: join(copy, 'switch.sh'),
    unit,
    async start() {
      const text = await readFile(unit, 'utf8');
      const value = (key: string) => new RegExp(`^${key}=(.*)$`, 'm').exec(text)[1];
      expect(existsSync(value('AssertPathIsDirectory'))).toBe(true);
      const etcd = site.spawn(['sh', '-c', `cd ${value('WorkingDirectory')} && exec ${value('ExecStart')}`]);
      site.services.set(`etcd of ${host}`, etcd);
      return etcd;
    },
  };
}

test('a cluster is released under a writing client, moves to systemd, and restarts from the files alone', async ({
  site,
}) => {
  await site.startServer();
  // b dials its peers from 127.0.0.1, which its certificates do not name.
  const addresses = { a: '127.0.0.1', b: '127.0.0.2', c: hasIPv6Loopback ? '::1' : '127.0.0.3' };
  await Promise.all(HOSTS.map((host) => site.startAgents([host], { address: addresses[host] })));
  const set = ['max-txn-ops=3', 'grpc-keepalive-interval=1h30m'];
  const { endpoints, clusterId } = await site.form('prod', HOSTS, { set });
  const [app, out] = [join(site.dir, 'app'), join(site.dir, 'way out')];
  await outputOf(site.launch(['cert', 'issue', 'prod', 'app', '--out', app]));
  const files = { ca: join(app, 'ca.crt'), cert: join(app, 'app.crt'), key: join(app, 'app.key') };
  const [rootCertificate, certChain, privateKey] = await Promise.all(
    Object.values(files).map((it) => readFile(it)),
  );
  const credentials = { rootCertificate, certChain, privateKey };
  const release = (...more: string[]) => site.cli('release', 'prod', '--out', out, ...more);

  // Neither a dry run nor a refusal leaves a trace.
  expect(await release('--dry-run')).toMatchObject({ code: 0, stdout: expect.stringContaining('dry run') });
  await site.services.get('c').stop();
  expect(await release()).toMatchObject({ code: 1, stderr: expect.stringContaining('c is silent') });
  await site.grant('vera', 'viewer');
  await expect((await site.connectAs('vera')).send('prod', 'export', {})).rejects.toMatchObject({
    code: 'forbidden',
  });
  expect(existsSync(out)).toBe(false);
  expect((await site.events('prod')).map(({ type }) => type)).not.toContain('cluster.exported');
  await site.startAgents(['c']);
  await site.quorate.wait('prod', ['healthy', 'settled']);

  const pids = await site.etcdPids();
  const writer = startWriter(endpoints, { credentials, timeoutMs: 20_000 });
  site.onClose(writer.stop);
  const writesGoOn = (seen = writer.acknowledged.length) =>
    until('writes go on', () => writer.acknowledged.length > seen + 3);
  await writesGoOn();
  const killed = site.launch(['release', 'prod', '--out', out]);
  await until('the first files are written', () => existsSync(join(out, 'ca')));
  await killed.stop();
  expect(await release()).toMatchObject({ code: 0, stdout: expect.stringContaining('prod is released') });
  const written = await textsIn(out);
  expect(JSON.parse((await release('--json')).stdout)).toMatchObject({ ok: true, changed: false, out });
  expect(await release('--cert-ttl', '1825d')).toMatchObject({ code: 0 });
  expect(await release('--cert-ttl', '1h')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('another --cert-ttl'),
  });
  expect(await textsIn(out)).toEqual(written);
  await writesGoOn();
  // The keys are numbered, so a write that failed would have left a gap.
  expect(writer.acknowledged.filter(({ key }, index) => !key.endsWith(`/${index}`))).toEqual([]);
  expect(await site.etcdPids()).toEqual(pids);
  expect(await site.quorate.clusters()).toEqual([]);
  const told =
    JSON.stringify(await site.events()) + [...site.services.values()].map(({ stderr }) => stderr).join();
  for (const ca of ['client', 'peer']) expect(told).not.toContain(written[`ca/${ca}-ca.key`].split('\n')[2]);

  // An agent that runs on, or starts again, must leave its member alone when that is stopped.
  await site.services.get('c').stop();
  await site.startAgents(['c']);
  for (const name of ['b', 'server']) await site.services.get(name).stop('SIGTERM');
  const sh = await shellOn(site, { systemctl: 'exit 0' });
  const [health, renew, issue] = [...written['README.md'].matchAll(/```sh\n(.*?)```/gs)].map(
    ([, text]) => `set -e\ncd '${out}'\n${text}`,
  );
  const healthy = () => until('every member is healthy', () => outputOf(sh(health)).then(() => true));
  const hosts = await Promise.all(HOSTS.map((host) => hostOf(site, out, host)));
  await healthy();
  for (const host of hosts) {
    await outputOf(sh(`sh ${host.script}`));
    await host.start();
    await healthy();
    await writesGoOn();
  }
  expect(await site.etcdPids()).toEqual([]);

  // Nothing of Quorate is left now but the data, and then the power fails.
  for (const host of ['a', 'c']) await site.services.get(host).stop('SIGTERM');
  await rm(join(site.dir, 'server'), { recursive: true });
  await rm(site.secretFile);
  for (const host of HOSTS)
    for (const name of await readdir(site.agentDir(host)))
      if (name !== 'etcd') await rm(join(site.agentDir(host), name), { recursive: true });
  for (const host of HOSTS) await site.services.get(`etcd of ${host}`).stop();
  for (const host of hosts) await host.start();
  await healthy();
  await writesGoOn();
  for (const endpoint of endpoints) expect(await writer.lostAt(endpoint)).toEqual([]);

  const client = etcdClient(endpoints[0], 10_000, credentials);
  site.onClose(() => client.close());
  expect(BigInt((await client.maintenance.status()).header.cluster_id).toString(16)).toBe(clusterId);
  const puts = ['1', '2', '3', '4'].map((key) => client.put(key).value(''));
  await expect(
    client
      .if('k', 'Version', '==', 0)
      .then(...puts)
      .commit(),
  ).rejects.toThrow('too many operations');
  // The JSON gateway is off by default in a file. It has no GET, and says so where it is on.
  expect(await httpsGet(`${endpoints[0]}/v3/kv/range`, files)).not.toContain('404 page not found');
  await expect(httpsGet(`${endpoints[0]}/version`, { ca: files.ca })).rejects.toThrow();

  await outputOf(sh(`${renew}${issue}cp server.crt ${join(site.dir, 'roots/a/opt/etcd/prod')}`));
  const issued = { ca: files.ca, cert: join(out, 'app.crt'), key: join(out, 'app.key') };
  expect(await httpsGet(`${endpoints[0]}/version`, issued)).toContain('etcdserver');

  if ((await sh('command -v systemd-analyze').exited).code === 0)
    for (const { unit } of hosts)
      expect(await sh(`systemd-analyze verify ${unit}`).exited).toMatchObject({ code: 0, stderr: '' });
});

test('etcd takes the file as it takes the flags', async ({ site }) => {
  const [client, peer] = [site.ports.take(), site.ports.take()].map((port) => `http://127.0.0.1:${port}`);
  const settings = {
    name: 'no',
    'data-dir': join(site.dir, 'data: "#1" \\ é\u2028 😀'),
    'listen-client-urls': client,
    'advertise-client-urls': client,
    'listen-peer-urls': peer,
    'initial-advertise-peer-urls': peer,
    'initial-cluster': `no=${peer}`,
    'snapshot-count': '0100',
    'quota-backend-bytes': '8589934592',
    'auto-compaction-retention': '2',
    'experimental-corrupt-check-time': '1h0.5s',
    'experimental-initial-corrupt-check': 'T',
    cors: 'https://a.example:1,https://b.example:2',
    'pre-vote': 'true',
    logger: 'zap',
    'log-outputs': 'stderr',
  };
  const flags = spellFlags(settings, await versionOf(programs.etcd));
  const file = join(site.dir, 'etcd.yaml');
  await writeFile(file, buildEtcdConfig(flags).text);
  async function settingsUnder(args: string[]) {
    await rm(flags['data-dir'], { recursive: true, force: true });
    const etcd = site.spawn([programs.etcd, ...args]);
    await etcd.printed('"starting local member"');
    const lines = (await etcd.stop()).stderr.split('\n');
    const { ts: _, ...logged } = JSON.parse(lines.find((it) => it.includes('"starting an etcd server"')));
    return logged;
  }
  const expected = await settingsUnder(Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`));
  expect(expected).toMatchObject({
    name: 'no',
    'snapshot-count': 64,
    'corrupt-check-time-interval': '1h0m0.5s',
  });
  expect(await settingsUnder(['--config-file', file])).toEqual(expected);
});
