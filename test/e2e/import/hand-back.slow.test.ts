import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { readRecords } from '../../../services/agent/host/agent-folder.ts';
import { processesWith } from '../../../shared/runtime/processes.ts';
import { cliJson } from '../../support/certificates.ts';
import { ExistingCluster } from '../../support/existing.ts';
import { findWarning, isWhole, memberOn } from '../../support/health.ts';
import { STEADY_LEADER } from '../../support/rollout.ts';
import { programs } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { startWriter } from '../../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];

/** Returns the pids of the etcds that run on a host's old data folder, by its old path. */
const oldPids = async (cluster, host: string) =>
  (await processesWith(`--data-dir=${cluster.on(host).folder} `)).map(({ pid }) => pid);

async function expectOneEtcdEach(site, cluster, taken: string[]) {
  for (const host of HOSTS) {
    const counts = [(await site.etcdPids(host)).length, (await oldPids(cluster, host)).length];
    expect(counts, host).toEqual(taken.includes(host) ? [1, 0] : [0, 1]);
  }
}

/** Starts a cluster whose agents have an etcd that exits at once for as long as the file `broken-HOST` exists. */
async function startBreakable(site) {
  for (const host of HOSTS) {
    const script = `[ "$1" = --version ] || [ ! -e '${join(site.dir, `broken-${host}`)}' ] || exit 1\nexec '${programs.etcd}' "$@"`;
    await writeFile(join(site.dir, `etcd-${host}`), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  }
  return ExistingCluster.start(site, HOSTS, {
    tls: 'one-ca',
    flags: () => STEADY_LEADER,
    agent: (host) => ({ etcdBin: join(site.dir, `etcd-${host}`) }),
  });
}

test.concurrent('a member that does not return goes back by itself, and cancel hands back the others', async ({
  site,
}) => {
  const cluster = await startBreakable(site);
  const identity = await cluster.identity();
  const { steps } = await cliJson(site, 'import', 'prod', '--hosts', 'a,b,c', '--dry-run');
  const [first, second] = steps.flatMap(({ host }) => host ?? []);
  await writeFile(join(site.dir, `broken-${second}`), '');
  const writer = startWriter(cluster.endpoints, {
    credentials: cluster.credentials,
    serverName: 'localhost',
  });

  const failed = await cluster.import('--yes', '--json', ...cluster.caFlags);
  expect([failed.code, JSON.parse(failed.stdout).error]).toMatchObject([
    1,
    { code: 'takeover-failed', host: second },
  ]);
  const view = await site.viewWhere('prod', ({ health }) => health === 'healthy');
  expect(view.imported).toEqual({ phase: 'observing', taken: [first] });
  expect(findWarning(view, 'takeover-failed').hint).toContain('quorate cancel prod');
  await expectOneEtcdEach(site, cluster, [first]);

  await cliJson(site, 'cancel', 'prod');
  await expectOneEtcdEach(site, cluster, []);
  await site.viewWhere('prod', isWhole);

  // The second attempt goes on from where the first stopped, and needs the CA's key no more.
  expect((await cluster.import('--yes')).code).toBe(1);
  await rm(join(site.dir, `broken-${second}`));
  await cluster.takeOver();
  await expectOneEtcdEach(site, cluster, HOSTS);
  expect(await writer.lostAt(cluster.endpoints[0])).toEqual([]);
  expect(await cluster.identity()).toEqual(identity);
});

test.concurrent('a cancel in the middle of a turn leaves every member with its old supervisor', async ({
  site,
}) => {
  const cluster = await startBreakable(site);
  const importing = site.launch(['import', 'prod', '--hosts', 'a,b,c', '--yes']);
  await until('the second member has stopped', () => cluster.untouched.length === 1);

  await cliJson(site, 'cancel', 'prod');

  expect((await importing.exited).code).toBe(1);
  await expectOneEtcdEach(site, cluster, []);
  expect((await site.viewWhere('prod', isWhole)).imported).toEqual({ phase: 'observing', taken: [] });
});

test.concurrent('an import survives kill -9 of the CLI, the server, and each agent and etcd during its turn', async ({
  site,
}) => {
  const cluster = await ExistingCluster.start(site, HOSTS, { tls: 'two-cas' });
  const identity = await cluster.identity();
  const writer = startWriter(cluster.endpoints, {
    credentials: cluster.credentials,
    serverName: 'localhost',
  });
  const custody = async (host: string) => (await readRecords(site.agentDir(host)))[0]?.custody;
  const restartAgent = async (host: string) => {
    await site.services.get(host).stop();
    await site.startAgents([host]);
  };
  const importing = site.launch(['import', 'prod', '--hosts', 'a,b,c', '--yes', ...cluster.caFlags]);

  const waiting = new Set(HOSTS);
  while (waiting.size > 0) {
    const findBegun = async () => {
      for (const host of waiting) if (![undefined, 'old'].includes(await custody(host))) return host;
      return false;
    };
    const host = await until('a turn has begun', findBegun, undefined, 1);
    waiting.delete(host);
    await Promise.all([importing.stop(), restartAgent(host)]);
    await until('the agent has started etcd', async () => (await site.etcdPids(host)).length > 0);
    expect(await oldPids(cluster, host)).toEqual([]);
    await site.signalEtcd(host, 'SIGKILL');
    await site.services.get('server').stop();
    await site.services.get(host).stop();
    await site.startServer();
    await site.startAgents([host]);
  }

  await cluster.takeOver();
  await expectOneEtcdEach(site, cluster, HOSTS);
  expect(await writer.lostAt(cluster.endpoints[0])).toEqual([]);
  expect(await cluster.identity()).toEqual(identity);
});

test.concurrent('a host that dies for good during a takeover is left out of the next', async ({ site }) => {
  const cluster = await startBreakable(site);
  const importing = site.launch(['import', 'prod', '--hosts', 'a,b,c', '--yes']);
  await importing.printed(': taken over');
  const view = await site.quorate.cluster('prod');
  const [dead] = view.imported.taken;
  await site.killHost(dead);
  const left = HOSTS.filter((host) => host !== dead);
  const again = () => site.cli('import', 'prod', '--hosts', left.join(), '--yes', '--allow-downtime');

  await until('the dead member is named', async () =>
    (await again()).stderr.includes('etcdctl member remove'),
  );
  await cluster.ctlAt(
    left.map((host) => cluster.on(host).clientUrl),
    'member',
    'remove',
    memberOn(view, dead).id,
  );
  await until('the import is finished', async () => (await again()).code === 0);

  expect((await importing.exited).code).toBe(1);
  expect(await site.quorate.cluster('prod')).toMatchObject({
    hosts: left,
    health: 'healthy',
    imported: { phase: 'finished' },
  });
});
