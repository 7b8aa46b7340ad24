import { once } from 'node:events';
import { mkdir, symlink } from 'node:fs/promises';
import { createServer } from 'node:net';
import { delimiter, join } from 'node:path';
import { expect } from 'vitest';
import { processesWith } from '../../../shared/runtime/processes.ts';
import { expectEtcdAgrees } from '../../support/agreement.ts';
import { claimDevPorts } from '../../support/dev-ports.ts';
import { agentRoots } from '../../support/etcd-credentials.ts';
import { call } from '../../support/http.ts';
import { programs } from '../../support/site.ts';
import { test } from '../../support/test.ts';

const UP = 'Ctrl-C stops everything';
const DEFAULT_PORTS = [4222, 2379, 2380, 8379];

/** Gives the function that starts the CLI as a newcomer would: no bus named, and the servers on PATH. */
async function newcomer(site) {
  await claimDevPorts(site);
  const hosts = join(site.dir, 'dev', 'hosts');
  agentRoots.add(hosts);
  site.onClose(() => agentRoots.delete(hosts));
  const bin = join(site.dir, 'bin');
  await mkdir(bin);
  const links = { etcd: programs.etcd, etcdctl: programs.etcdctl, 'nats-server': programs.natsServer };
  for (const [name, path] of Object.entries(links)) await symlink(path, join(bin, name));
  const env = { QUORATE_NATS: undefined, PATH: `${bin}${delimiter}${process.env.PATH}` };
  const cli = (...args) => site.launch(args, env);
  return { cli, dev: (...args) => cli('dev', '--dir', join(site.dir, 'dev'), ...args) };
}

const leftOver = (site) => processesWith(`${site.dir}/`);

async function resultOf(child) {
  const { code, stdout, stderr } = await child.exited;
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}

test('dev stays up until Ctrl-C, leaves no process, and finds its cluster and data again', async ({
  site,
}) => {
  const { cli, dev } = await newcomer(site);
  const first = dev();
  await first.printed(UP);
  expect(first.stderr).toContain('quorate status demo');
  const [, written] = /Wrote quorate\/hello and read it back: "(.+)"/.exec(first.stdout);
  const view = await resultOf(cli('status', 'demo', '--json'));
  expect(view).toMatchObject({ available: true, members: [{ host: 'a' }, { host: 'b' }, { host: 'c' }] });
  await expectEtcdAgrees(site, view);
  const [, dashboard] = /^Dashboard: (http:\S+)$/m.exec(first.stdout);
  expect((await call(dashboard)).body).toContain('<title>');
  expect(await call(`${dashboard}/v1/clusters/demo/health`)).toMatchObject({ status: 200 });

  const second = await dev('--once').exited;
  expect(second).toMatchObject({ code: 1, stderr: expect.stringContaining(`${first.pid}`) });
  expect(await site.etcdPids()).toHaveLength(3);

  expect(await first.stop('SIGINT')).toMatchObject({ code: 0 });
  expect(await leftOver(site)).toEqual([]);
  expect(await cli('status').exited).toMatchObject({ code: 4 });

  const { clusterId, incarnation, endpoints } = view;
  expect(await resultOf(dev('--once', '--json'))).toMatchObject({
    previous: written,
    cluster: { clusterId, incarnation, endpoints, health: 'healthy' },
  });
  expect(await leftOver(site)).toEqual([]);
});

test('dev steps around busy default ports, and clears up after a run that was killed', async ({ site }) => {
  const { dev } = await newcomer(site);
  let dialled = 0;
  for (const port of DEFAULT_PORTS) {
    const holder = createServer((socket) => {
      dialled++;
      socket.destroy();
    }).listen(port, '127.0.0.1');
    // A port that something on this machine holds already serves as well.
    await once(holder, 'listening').catch((error) => expect(error.code).toBe('EADDRINUSE'));
    site.onClose(() => holder.close());
  }

  const killed = dev('--hosts', '1', '--json');
  await killed.printed(UP);
  const { nats, dashboard, cluster, value } = JSON.parse(killed.stdout);
  const urls = [
    nats,
    dashboard,
    ...cluster.members.flatMap(({ clientUrl, peerUrl }) => [clientUrl, peerUrl]),
  ];
  expect(urls).toHaveLength(4);
  expect(killed.stderr).toContain('port 8379 is busy');
  for (const url of urls) expect(DEFAULT_PORTS).not.toContain(Number(new URL(url).port));

  await killed.stop('SIGKILL');
  expect(await resultOf(dev('--once', '--json'))).toMatchObject({
    previous: value,
    cluster: { clusterId: cluster.clusterId },
  });
  expect(await leftOver(site)).toEqual([]);
  expect(dialled).toBe(0);
});

test('Ctrl-C while the cluster is still forming leaves no process either', async ({ site }) => {
  const { dev } = await newcomer(site);
  const first = dev();
  await first.printed('a: accepted');
  expect(await first.stop('SIGINT')).toMatchObject({ code: 0 });
  expect(await leftOver(site)).toEqual([]);

  const { code, stdout, stderr } = await dev('--once').exited;
  expect(code, stderr).toBe(0);
  expect(stdout).toContain('demo is healthy: it has 3 voters');
  expect(stderr).not.toContain(UP);
  expect(await leftOver(site)).toEqual([]);
});
