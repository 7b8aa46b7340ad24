// etcd's own auth, on a version that asks for a user even for its status.

import { readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { example, outputOf, shellOn } from '../../support/docs.ts';
import { etcdRelease } from '../../support/etcd-versions.ts';
import { C, leaderOf, succeeds, waitingFor } from '../../support/membership.ts';
import { programs, type Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const FIRST = 'first-s3cret';

async function start(site: Site, hosts: string[]) {
  await site.startServer();
  await site.startAgents(hosts, { etcdBin: (await etcdRelease('3.7')).etcd });
}

/** Runs etcdctl on the cluster, and fails unless it succeeds. */
async function etcdctl(site: Site, ...args: string[]) {
  const result = await site.etcdctl((await site.quorate.cluster(C)).endpoints, ...args);
  expect(result, args.join(' ')).toMatchObject({ code: 0 });
  return result.stdout;
}

async function enableAuth(site: Site) {
  await etcdctl(site, 'user', 'add', `root:${FIRST}`);
  await etcdctl(site, 'user', 'add', 'plain:plain-s3cret');
  await etcdctl(site, 'put', 'key', 'value');
  await etcdctl(site, 'auth', 'enable');
}

async function setLogin(site: Site, password: string, ...flags: string[]) {
  const file = join(site.dir, 'password');
  await writeFile(file, `${password}\n`);
  const { stdout } = await site.cli('login', 'set', C, '--password-file', file, '--json', ...flags);
  await rm(file);
  return JSON.parse(stdout);
}

const loginWarnings = ({ warnings }) => warnings.filter(({ code }) => code.startsWith('login-'));
const warnsOf = (site: Site, code: string) =>
  site.viewWhere(C, (view) => loginWarnings(view).some((it) => it.code === code));

/** The site's files that hold a password in clear, by their path within it. */
async function filesWithPassword(site: Site) {
  const found = [];
  for (const name of await readdir(site.dir, { recursive: true })) {
    const bytes = await readFile(join(site.dir, name)).catch(() => undefined);
    // etcd's own files are not Quorate's doing.
    if (bytes?.includes('s3cret') && !name.includes('/etcd/')) found.push(name);
  }
  return found.sort();
}

const hostsWithPassword = (site: Site, hosts: string[]) =>
  until(`only ${hosts} hold the password`, async () => {
    const files = await filesWithPassword(site);
    expect(files.map((name) => /^hosts\/(\w)\/members\//.exec(name)?.[1] ?? name)).toEqual(hosts);
    for (const name of files) expect((await stat(join(site.dir, name))).mode & 0o777).toBe(0o600);
    return true;
  });

test('with TLS off a cluster stays available with no login, and its changes wait for one', async ({
  site,
}) => {
  await start(site, ['a', 'b', 'c', 'd', 'e']);
  await site.form(C, ['a', 'b', 'c'], { tls: 'off' });
  const old = await leaderOf(site);
  await enableAuth(site);
  const replace = await site.quorate.send(C, 'replace', { old, new: 'd' });
  const save = await site.quorate.send(C, 'snapshot-save', {});
  for (const operation of [replace, save])
    expect((await waitingFor(site, operation, 'login-needed')).hint).toContain(`quorate login set ${C}`);
  // A gate and `recover` each go by reads that are made for them.
  const view = await site.quorate.wait(C, ['available', 'voters=3']);
  expect(loginWarnings(view)).toMatchObject([{ code: 'login-needed' }]);
  expect(JSON.parse((await site.cli('recover', C, '--yes', '--json')).stdout).error.code).toBe('has-quorum');

  expect((await setLogin(site, 'wrong-s3cret')).error).toMatchObject({ code: 'login-refused' });
  expect((await setLogin(site, 'plain-s3cret', '--user', 'plain')).error.message).toContain(
    'lacks the root role',
  );
  expect(await setLogin(site, FIRST, '--dry-run')).toMatchObject({ changed: false, warnings: [] });
  expect((await site.quorate.cluster(C)).login).toBeUndefined();
  await outputOf((await shellOn(site))(example('docs/security.md', 'login'), { PASSWORD: FIRST }));
  await Promise.all([replace.wait(), save.wait()]);
  const { hosts, login } = await site.quorate.wait(C, ['healthy', 'settled']);
  expect(login).toEqual({ user: 'root', secret: expect.any(String) });
  await hostsWithPassword(site, hosts.toSorted());
  expect(await setLogin(site, FIRST)).toMatchObject({ changed: false });

  // With no bus, an agent's stored login still hands leadership over.
  const leader = await leaderOf(site);
  await site.services.get(leader).stop('SIGTERM');
  const stopped = await succeeds(site, 'agent', 'stop', '--dir', site.agentDir(leader), '--json');
  expect(stopped.stdout).toMatch(/"successor": ?"\w"/);
  await site.startAgents([leader]);

  await succeeds(site, 'destroy', C, '--yes');
  await hostsWithPassword(site, []);
  const said = [...site.services.values()].map(({ stdout, stderr }) => stdout + stderr);
  expect(JSON.stringify([said, await site.events()])).not.toContain('s3cret');
});

test('a login outlasts the server, a changed password is named, and a restored cluster gets the login', async ({
  site,
}) => {
  await start(site, ['a', 'b']);
  const { endpoints } = await site.form(C, ['a'], { tls: 'off' });
  expect(await setLogin(site, FIRST)).toMatchObject({ warnings: [{ code: 'login-unchecked' }] });
  await enableAuth(site);
  const { snapshot } = await (await site.quorate.send(C, 'snapshot-save', {})).wait();

  const logins = async () => {
    const metrics = await (await fetch(`${endpoints[0]}/metrics`)).text();
    return Number(/^grpc_server_started_total\{grpc_method="Authenticate".*\} (\d+)/m.exec(metrics)[1]);
  };
  const passwd = `echo second-s3cret | etcdctl --user=root:${FIRST} user passwd root --interactive=false`;
  await outputOf((await shellOn(site))(passwd, { ETCDCTL_ENDPOINTS: endpoints[0] }));
  await warnsOf(site, 'login-refused');
  const [before, since] = [await logins(), performance.now()];
  const defrag = await site.quorate.send(C, 'defrag', { allowDowntime: true });
  await waitingFor(site, defrag, 'login-refused');
  await site.quorate.wait(C, ['available']);

  const backup = join(site.dir, 'server.backup');
  await succeeds(site, 'backup', 'save', backup);
  await site.services.get('server').stop('SIGTERM');
  const folder = join(site.dir, 'server');
  for (const name of await readdir(folder))
    if (name !== 'snapshots') await rm(join(folder, name), { recursive: true });
  await succeeds(site, 'backup', 'restore', backup, '--dir', folder, '--nats-bin', programs.natsServer);
  await site.startServer();
  site.quorate = await site.connectAs('operator');
  await succeeds(site, 'access', 'readmit', '--all');
  await until('the agents are back', async () => (await site.quorate.hosts()).every(({ online }) => online));
  expect((await logins()) - before).toBeLessThanOrEqual(
    1 + (performance.now() - since) / TIMING.refusedLoginMs,
  );

  // The snapshot has the first password, and only the log can give it to b.
  await succeeds(site, 'restore', C, '--snapshot', snapshot.id, '--hosts', 'b', '--yes');
  await succeeds(site, 'snapshot', 'save', C);
  await hostsWithPassword(site, ['b']);
  await succeeds(site, 'login', 'remove', C);
  await warnsOf(site, 'login-needed');
  await hostsWithPassword(site, []);
});

test('with TLS on no login is needed, even where the leader’s agent is not the one that promotes', async ({
  site,
}) => {
  await start(site, ['a', 'b', 'c', 'd']);
  await site.form(C, ['a', 'b', 'c']);
  await enableAuth(site);
  // etcd sees to it that the user of the agents' certificates stays, and keeps its role.
  const { endpoints } = await site.quorate.cluster(C);
  for (const line of ['user delete root', 'user revoke-role root root', 'role delete root'])
    expect((await site.etcdctl(endpoints, ...line.split(' '))).stderr).toContain('invalid auth management');

  await site.services.get(await leaderOf(site)).stop();
  await succeeds(site, 'add', C, 'd');
  await succeeds(site, 'snapshot', 'save', C);
  expect(loginWarnings(await site.quorate.wait(C, ['healthy', 'voters=4']))).toEqual([]);
});
