import { readFile } from 'node:fs/promises';
import { request } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { pathToFileURL } from 'node:url';
import { expect } from 'vitest';
import { expectEtcdAgrees, expectServes } from '../../support/agreement.ts';
import { waitUntilBlocked } from '../../support/causes.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { etcdClient } from '../../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];

const expiriesIn = ({ members }) =>
  members.map(({ certificateExpiresAt }) => Date.parse(certificateExpiresAt));

test.concurrent('members renew under load, with no restart and no failed request', async ({ site }) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const formed = await site.form('prod', HOSTS, { certTtlMs: 15_000 });
  const { hosts, credentials } = await site.quorate.etcdOptions('prod');
  const pids = await site.etcdPids();

  // Beside one that is kept open, each round makes a new connection, which is when etcd reads its files.
  const lastOfTheFirst = Math.max(...expiriesIn(formed));
  const writes = hosts.map(async (url) => {
    const kept = etcdClient(url, 30_000, credentials);
    let rounds = 0;
    for (; Date.now() < lastOfTheFirst + 2000; rounds++) {
      const fresh = etcdClient(url, 30_000, credentials);
      await Promise.all([kept.put(url).value(rounds).exec(), fresh.get(url).string()]).finally(() =>
        fresh.close(),
      );
    }
    kept.close();
    return rounds;
  });
  expect(Math.min(...(await Promise.all(writes)))).toBeGreaterThan(1);

  const after = await site.quorate.wait('prod', ['healthy']);
  expect(Math.min(...expiriesIn(after))).toBeGreaterThan(lastOfTheFirst);
  expect(await site.etcdPids()).toEqual(pids);
  for (const host of HOSTS) expect(await site.stages('prod', host)).toEqual(['accepted', 'started', 'voter']);
});

test.concurrent('hosts that were off until their certificates expired renew them, and the cluster returns', async ({
  site,
}) => {
  await site.startParts();
  await site.startAgents(HOSTS);
  const { clusterId } = await site.form('prod', HOSTS, { certTtlMs: 10_000 });
  await Promise.all(HOSTS.map((host) => site.killHost(host)));
  const expired = ({ warnings }) =>
    warnings.filter(({ code }) => code === 'certificate-expired').length === 3;
  await site.viewWhere('prod', (view) => expired(view) && Date.now() > Math.max(...expiriesIn(view)) + 5000);

  await site.services.get('controller').stop();
  await site.startAgents(HOSTS);
  for (const host of HOSTS)
    await site.viewWhere('prod', ({ members }) =>
      /expired at .*no controller answers/.test(members.find((it) => it.host === host).reason?.message),
    );
  await site.startPart('controller');
  const view = await site.quorate.wait('prod', ['healthy']);
  expect(view.clusterId).toBe(clusterId);
  await expectServes(site, view.endpoints);
});

test.concurrent('a signer whose clock is ten minutes ahead does no harm, and a host years behind is told so', async ({
  site,
}) => {
  const preload = pathToFileURL(join(process.cwd(), 'test/support/skewed-clock-preload.mjs'));
  const skewed = (ms: number) => ({ NODE_OPTIONS: `--import=${preload}`, CLOCK_SKEW_MS: String(ms) });
  await site.startNats();
  const server = site.launch(['server', '--dir', join(site.dir, 'ahead')], skewed(10 * 60_000));
  await server.printed('ready on');
  await Promise.all([site.startAgents(['a']), site.startAgents(['b'], { env: skewed(-1e11) })]);
  const { endpoints } = await site.form('prod', ['a']);
  const client = etcdClient(endpoints[0], 10_000, (await site.quorate.etcdOptions('prod')).credentials);
  expect(
    await client
      .get('nothing')
      .string()
      .finally(() => client.close()),
  ).toBe(null);

  await site.quorate.send('prod', 'add', { hosts: ['b'] });
  expect((await waitUntilBlocked(site, 'prod', 'b', 'clock-offset')).message).toContain('not valid yet');
});

test.concurrent('a server with another secret signs nothing, and the member says why', async ({ site }) => {
  await site.startParts();
  await site.startAgents(['a', 'b']);
  await site.form('prod', ['a']);
  await site.services.get('controller').stop();
  const stranger = site.launch(['server', '--dir', join(site.dir, 'stranger'), '--only', 'controller']);
  await stranger.printed('ready on');
  await expect(site.quorate.etcdOptions('prod')).rejects.toMatchObject({ code: 'wrong-secret' });
  expect((await site.cli('doctor')).stdout).toContain('[wrong-secret] the CAs of prod');
  const adding = await site.quorate.send('prod', 'add', { hosts: ['b'] });
  await waitUntilBlocked(site, 'prod', 'b', 'wrong-secret');

  await stranger.stop();
  await site.startPart('controller');
  await adding.wait();
});

test.concurrent('a cluster is managed as before once its users have turned auth on', async ({ site }) => {
  await site.startServer();
  await site.startAgents([...HOSTS, 'd']);
  const { endpoints, leader } = await site.form('prod', HOSTS);
  for (const line of [
    'user add root:root-password',
    'user grant-role root root',
    'user add patroni:password',
    'role add reader',
    'role grant-permission reader read key',
    'user grant-role patroni reader',
    'put key value',
    'auth enable',
  ])
    expect(await site.etcdctl([endpoints[0]], ...line.split(' ')), line).toMatchObject({ code: 0 });

  await (await site.quorate.send('prod', 'replace', { old: leader, new: 'd' })).wait();
  await (await site.quorate.sendToHost('d', 'drain', {})).wait();
  await (await site.quorate.sendToHost('d', 'undrain', {})).wait();
  const view = await site.quorate.wait('prod', ['healthy', 'settled']);
  await expectEtcdAgrees(site, view);

  const [url] = view.endpoints;
  const stranger = etcdClient(
    url,
    10_000,
    (await site.quorate.etcdOptions('prod', { name: 'nobody' })).credentials,
  );
  await expect(
    stranger
      .get('key')
      .string()
      .finally(() => stranger.close()),
  ).rejects.toThrow('permission denied');

  async function gateway(...flags: string[]) {
    const args = ['cert', 'issue', 'prod', 'patroni', '--out', join(site.dir, 'patroni'), '--json', ...flags];
    const files = JSON.parse((await site.cli(...args)).stdout);
    const [ca, cert, key] = await Promise.all([files.ca, files.cert, files.key].map((it) => readFile(it)));
    return (path: string, body: object, headers = {}) =>
      new Promise((resolve, reject) =>
        request(`${url}/v3/${path}`, { method: 'POST', ca, cert, key, headers, agent: false }, (response) =>
          resolve(response.statusCode === 200 ? json(response) : response.resume().statusCode),
        )
          .on('error', reject)
          .end(JSON.stringify(body)),
      );
  }
  const login = { name: 'patroni', password: 'password' };
  expect(await (await gateway())('auth/authenticate', login)).toBe(400);
  const post = await gateway('--no-cn');
  const { token } = await until('the gateway answers', () => post('auth/authenticate', login));
  expect(await post('kv/range', { key: btoa('key') }, { authorization: token })).toMatchObject({
    kvs: [{ value: btoa('value') }],
  });
  expect([400, 403]).toContain(await post('kv/range', { key: btoa('key') }));
});
