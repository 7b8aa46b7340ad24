// Every operation in turn on one cluster, while a client writes. It runs on the newest etcd, or on the matrix's.

import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { etcd35, etcdRelease } from '../../support/etcd-versions.ts';
import { followersOf, memberOn } from '../../support/health.ts';
import { C, succeeds } from '../../support/membership.ts';
import { recoverOnceLost } from '../../support/restoring.ts';
import { noteProcesses } from '../../support/rollout.ts';
import { programs, type Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { startWriter } from '../../support/writer.ts';
import { versionOf } from '../../tools/matrix/programs.ts';

const HOSTS = ['a', 'b', 'c', 'd'];
const ROOT = { username: 'root', password: 's3cret' };

const { etcd } = process.env.QUORATE_TEST_MATRIX === '1' ? programs : await etcdRelease('3.7');
const version = await versionOf(etcd);
// An agent looks for tools beside its etcd, and those of Debian's 3.4 cannot raise a revision.
const env = version.startsWith('3.4.') ? { PATH: join((await etcd35()).etcdutl, '..') } : {};

async function enableAuth(site: Site, endpoints: string[], tls: string) {
  const { username, password } = ROOT;
  if (tls === 'off') {
    const file = join(site.dir, 'password');
    await writeFile(file, password);
    await succeeds(site, 'login', 'set', C, '--password-file', file);
  }
  for (const command of [
    `user add ${username}:${password}`,
    `user grant-role ${username} root`,
    'auth enable',
  ])
    expect(await site.etcdctl(endpoints, ...command.split(' ')), command).toMatchObject({ code: 0 });
}

test.concurrent.for([
  { auth: 'off', tls: 'on' },
  { auth: 'on', tls: 'on' },
  { auth: 'on', tls: 'off' },
])(
  `on etcd ${version} with auth $auth and TLS $tls, no operation loses an acknowledged write`,
  { timeout: 400_000 },
  async ({ auth, tls }, { site }) => {
    await site.startServer();
    await site.startAgents(HOSTS, { etcdBin: etcd, env });
    await succeeds(site, 'form', C, '--hosts', 'a,b', '--tls', tls);
    const formed = await site.quorate.cluster(C);
    if (auth === 'on') await enableAuth(site, formed.endpoints, tls);

    const urlOf = (host: string) => `http${tls === 'on' ? 's' : ''}://127.0.0.1:${site.firstPort(host)}`;
    function write() {
      const login = auth === 'on' && tls === 'off' ? ROOT : undefined;
      const started = startWriter(HOSTS.map(urlOf), { pauseMs: 50, auth: login });
      site.onClose(started.stop);
      return started;
    }
    let writer = write();
    // A client that logs in does so over a connection that it shares with others, and that may be backing off.
    const lostOn = (host: string, owed) => until(`${host} lists its keys`, () => owed.lostAt(urlOf(host)));
    const writesGoOn = (seen = writer.acknowledged.length) =>
      until('writes go on', () => writer.acknowledged.length > seen + 1);
    async function settlesOn(hosts: string[]) {
      const view = await site.quorate.wait(C, ['healthy', 'settled', `hosts=${hosts}`], {
        timeoutMs: 45_000,
      });
      await writesGoOn();
      return view;
    }
    await writesGoOn();

    await succeeds(site, 'add', C, 'c');
    const { leader } = await site.viewWhere(C, (view) => view.leader);
    await succeeds(site, 'replace', C, leader, 'd');
    const hosts = HOSTS.filter((host) => host !== leader);
    await settlesOn(hosts);

    await succeeds(site, 'drain', 'd');
    expect(await site.etcdPids('d')).toEqual([]);
    await writesGoOn();
    await succeeds(site, 'undrain', 'd');
    await settlesOn(hosts);

    const restarted = await noteProcesses(site, hosts);
    await succeeds(site, 'restart', C);
    expect(await restarted()).toEqual(hosts);
    await succeeds(site, 'defrag', C);
    await settlesOn(hosts);

    // A restore owes all that was acknowledged before its snapshot, and all that is after it has finished.
    const beforeSnapshot = writer;
    await writer.stop();
    writer = write();
    await writesGoOn();
    const { id } = await site.quorate.snapshots.save(C);
    const discarded = writer;
    const lastSaved = writer.acknowledged.length;
    await writesGoOn();
    await succeeds(site, 'restore', C, '--snapshot', id, '--yes');
    writer = write();
    await settlesOn(hosts);
    expect(await lostOn('d', discarded)).toContain(discarded.acknowledged[lastSaved + 1].key);

    // With one follower gone each write needs the other, so a recovery from that one owes them all.
    const restored = await site.viewWhere(C, (view) => view.leader);
    const [survivor, first] = followersOf(restored);
    await site.killHost(first);
    await writesGoOn();
    await site.killHost(restored.leader);
    expect(await recoverOnceLost(site, C)).toMatchObject({ ok: true });
    await succeeds(site, 'add', C, leader);
    const left = [survivor, leader];
    const recovered = await settlesOn(left);
    expect(new Set([formed, restored, recovered].map(({ clusterId }) => clusterId)).size).toBe(3);
    expect(left.map((host) => memberOn(recovered, host).version)).toEqual([version, version]);

    const out = join(site.dir, 'released');
    await succeeds(site, 'release', C, '--out', out);
    for (const name of ['server', ...left]) await site.services.get(name).stop('SIGTERM');
    for (const host of left) await site.signalEtcd(host, 'SIGKILL');
    await until('no etcd of an agent is left', async () => (await site.etcdPids()).length === 0);
    for (const host of left) {
      const script = 'cd "$1" && exec "$2" --config-file etcd.yaml';
      site.services.set(
        `etcd of ${host}`,
        site.spawn(['sh', '-c', script, 'sh', join(out, 'members', host), etcd]),
      );
    }
    await writesGoOn();

    for (const host of left)
      for (const owed of [beforeSnapshot, writer]) expect(await lostOn(host, owed)).toEqual([]);
    const { stderr } = await site.etcdctl([urlOf(survivor)], '--user=root:wrong', 'get', 'key');
    expect(stderr.includes('authentication failed'), stderr).toBe(auth === 'on');
  },
);
