import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { appendFile, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect } from 'vitest';
import { LOG_CAP_BYTES } from '../../../services/agent/etcd/log.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { expectEtcdAgrees, expectServes } from '../../support/agreement.ts';
import { hasIPv6Loopback } from '../../support/ipv6.ts';
import { programs } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

async function formAlone(site, setup = {}, more = {}) {
  await site.startServer();
  await site.startAgents(['a'], setup);
  return site.form('prod', ['a'], more);
}

const healthyAgain = (site) => site.quorate.wait('prod', ['healthy'], { timeoutMs: 45_000 });

test.concurrent('variables for etcd and for proxies have no effect on an agent or its member', async ({
  site,
}) => {
  let proxied = 0;
  const proxy = createServer((socket) => {
    proxied++;
    socket.destroy();
  }).listen(site.ports.take(), '127.0.0.1');
  await once(proxy, 'listening');
  site.onClose(() => proxy.close());
  const proxyUrl = `http://127.0.0.1:${proxy.address().port}`;
  const elsewhere = join(site.dir, 'elsewhere');
  const proxies = ['http_proxy', 'HTTP_PROXY', 'https_proxy', 'grpc_proxy'].map((name) => [name, proxyUrl]);
  const env = { ETCD_NAME: 'other', ETCD_DATA_DIR: elsewhere, ...Object.fromEntries(proxies) };

  const view = await formAlone(site, { env });
  await expectEtcdAgrees(site, view);
  expect(existsSync(elsewhere)).toBe(false);
  expect(proxied).toBe(0);
  if (process.platform !== 'linux') return;
  const [pid] = await site.etcdPids();
  expect(await readFile(`/proc/${pid}/environ`, 'utf8')).toBe(`PATH=${process.env.PATH}\0`);
});

test.concurrent('an agent that was killed or stopped finds its etcd again, and watches it', async ({
  site,
}) => {
  const { endpoints, members } = await formAlone(site);
  const [pid] = await site.etcdPids();
  // In a group of its own, it is spared the Ctrl-C or the hang-up that ends its agent.
  expect(Number(execFileSync('ps', ['-o', 'pgid=', '-p', `${pid}`]))).toBe(pid);

  for (const signal of ['SIGKILL', 'SIGTERM']) {
    await site.services.get('a').stop(signal);
    await expectServes(site, endpoints);
    await site.startAgents(['a']);
    await healthyAgain(site);
    expect(await site.etcdPids()).toEqual([pid]);
  }
  expect(await site.stages('prod', 'a')).toEqual(['accepted', 'started', 'voter']);

  await site.etcdctl(endpoints, 'put', 'kept', 'value');
  await site.signalEtcd('a', 'SIGKILL');
  await until('it votes again', async () => (await site.stages('prod', 'a')).length >= 6);
  expect((await site.stages('prod', 'a')).slice(3)).toEqual(['failed', 'started', 'voter']);
  expect((await healthyAgain(site)).members).toMatchObject([{ id: members[0].id }]);
  expect((await site.etcdctl(endpoints, 'get', 'kept')).stdout).toBe('kept\nvalue\n');
});

test.concurrent('an etcd that keeps dying is restarted after ever longer pauses', async ({ site }) => {
  const [etcdBin, broken] = [join(site.dir, 'etcd'), join(site.dir, 'broken')];
  const script = `[ "$1" != --version ] && [ -e '${broken}' ] && { echo 'out of luck' >&2; exit 1; }`;
  await writeFile(etcdBin, `#!/bin/sh\n${script}\nexec '${programs.etcd}' "$@"\n`, { mode: 0o755 });
  const { endpoints } = await formAlone(site, { etcdBin });
  await writeFile(broken, '');
  await site.signalEtcd('a', 'SIGKILL');

  const log = await logOf(site);
  const startedAt = await until('it has been started four more times', async () => {
    const marks = [...(await readFile(log, 'utf8')).matchAll(/^--- quorate starts .* at (\S+)$/gm)];
    return marks.length >= 5 && marks.slice(1, 5).map(([, at]) => Date.parse(at));
  });
  // Lower bounds only, since load can lengthen any pause. Jitter takes off up to half.
  for (const restart of [1, 2, 3]) {
    const shortestMs = (TIMING.restartBackoff.firstMs * 2 ** restart) / 2;
    expect(startedAt[restart] - startedAt[restart - 1]).toBeGreaterThanOrEqual(shortestMs);
  }
  const { members } = await site.quorate.cluster('prod');
  expect(members[0]).toMatchObject({
    stage: 'failed',
    reason: { message: expect.stringContaining('out of luck') },
  });

  await rm(broken);
  await until('it votes again', async () => (await site.stages('prod', 'a')).at(-1) === 'voter');
  await expectServes(site, endpoints);
  // The log gets each cause, not each crash.
  expect((await site.stages('prod', 'a')).filter((stage) => stage === 'failed').length).toBeLessThanOrEqual(
    2,
  );
});

async function logOf(site) {
  const folder = join(site.agentDir('a'), 'logs');
  return join(folder, (await readdir(folder))[0]);
}

test.concurrent('the log of a running etcd is cut at its cap, and etcd goes on writing to it', async ({
  site,
}) => {
  const { endpoints } = await formAlone(site);
  const [log, pids] = [await logOf(site), await site.etcdPids()];
  await appendFile(log, 'x'.repeat(LOG_CAP_BYTES * 1.5));
  await until('the log has been cut', async () => (await stat(log)).size < LOG_CAP_BYTES);
  // The cut may fall into the append, and up to 1 MiB of what is written during a cut is kept too.
  const beyondCap = (await stat(`${log}.1`)).size - LOG_CAP_BYTES;
  expect(beyondCap).toBeGreaterThanOrEqual(0);
  expect(beyondCap).toBeLessThanOrEqual(1024 * 1024);

  await site.etcdctl(endpoints, 'defrag');
  await until('etcd has logged that', async () => (await readFile(log, 'utf8')).includes('defragment'));
  expect((await stat(log)).size).toBeLessThan(LOG_CAP_BYTES);
  expect(await site.etcdPids()).toEqual(pids);
});

test.concurrent('::1 and [::1] are the same address', async ({ site, skip }) => {
  skip(!hasIPv6Loopback, 'this machine has no IPv6 loopback');
  const before = await formAlone(site, { address: '[::1]' });
  const pids = await site.etcdPids();
  const port = site.firstPort('a');
  expect(before.members).toMatchObject([
    { clientUrl: `https://[::1]:${port}`, peerUrl: `https://[::1]:${port + 1}` },
  ]);

  await site.services.get('a').stop();
  await site.startAgents(['a'], { address: '::1' });
  const after = await healthyAgain(site);
  expect(after).toMatchObject({ clusterId: before.clusterId, members: before.members, warnings: [] });
  expect(await site.etcdPids()).toEqual(pids);
  expect((await site.events()).filter(({ type }) => type === 'host.registered')).toHaveLength(1);
});
