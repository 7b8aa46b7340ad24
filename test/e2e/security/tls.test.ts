import { X509Certificate } from 'node:crypto';
import { readdir, readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Etcd3 } from 'etcd3';
import { expect } from 'vitest';
import { processesWith } from '../../../shared/runtime/processes.ts';
import { example, outputOf, shellOn } from '../../support/docs.ts';
import { filesFor, httpsGet } from '../../support/etcd-credentials.ts';
import { testOnSharedSite } from '../../support/shared-site.ts';
import { programs } from '../../support/site.ts';

const test = testOnSharedSite(async (site) => {
  await site.startServer();
  // Each dials its peers from 127.0.0.1, which is in none of their peer certificates.
  const hosts = ['a', 'b', 'c'];
  await Promise.all(
    hosts.map((host, n) => site.startAgents([host], { address: `127.0.0.${n + 2}`, pairs: 2 })),
  );
});

async function issue(site, cluster, name, folder, ...flags) {
  const { stdout } = await site.cli(
    'cert',
    'issue',
    cluster,
    name,
    '--out',
    join(site.dir, folder),
    '--json',
    ...flags,
  );
  return JSON.parse(stdout);
}
const filesOf = ({ ca, cert, key }) => ({ ca, cert, key });
const modeOf = async (path) => ((await stat(path)).mode & 0o777).toString(8);

test('each port of a cluster opens only to its own kind of certificate', async ({ site }) => {
  const prod = await site.form('prod', ['a', 'b', 'c'], { san: ['etcd.example.com'] });
  const other = await site.form('other', ['a']);
  const { clientUrl, peerUrl } = prod.members[0];
  expect([prod.tls, clientUrl, peerUrl]).toEqual([
    'on',
    ...[0, 1].map((n) => `https://127.0.0.2:${site.firstPort('a') + n}`),
  ]);

  const [own, foreign] = [filesFor(clientUrl), filesFor(other.endpoints[0])];
  const shown = {
    nothing: {},
    application: filesOf(await issue(site, 'prod', 'app', 'prod-app')),
    agent: { cert: own.admin, key: own.key },
    peer: { cert: own.peer, key: own.key },
    'foreign application': filesOf(await issue(site, 'other', 'app', 'other-app')),
    'foreign peer': { cert: foreign.peer, key: foreign.key },
  };
  async function admitted(url, ca) {
    const answers = await Promise.allSettled(
      Object.values(shown).map((it) => httpsGet(`${url}/version`, { ...it, ca })),
    );
    return Object.keys(shown).filter((_, index) => answers[index].value?.includes('etcdserver'));
  }
  expect(await admitted(clientUrl, own.clientCa)).toEqual(['application', 'agent']);
  expect(await admitted(peerUrl, own.peerCa)).toEqual(['peer']);
  await expect(
    fetch(`${clientUrl.replace('https', 'http')}/version`).then((it) => it.json()),
  ).rejects.toThrow();

  const as = (servername) => httpsGet(`${clientUrl}/version`, shown.application, { servername });
  expect(await as('etcd.example.com')).toContain('etcdserver');
  await expect(as('other.example.com')).rejects.toThrow('does not match');
});

test('env and the SDK each open the cluster, and no secret is left where it can be read', async ({
  site,
}) => {
  await site.form('prod', ['a']);
  const { stdout: exports } = await site.cli('env', 'prod');
  const script = `${exports}\n'${programs.etcdctl}' put greeting hello`;
  expect(await site.spawn(['sh', '-c', script]).exited).toMatchObject({ code: 0, stdout: 'OK\n' });
  const logged = (await site.events()).length;
  expect((await site.cli('env', 'prod')).stdout).toBe(exports);
  expect(await site.events()).toHaveLength(logged);

  const etcd = new Etcd3(await site.quorate.etcdOptions('prod'));
  expect(
    await etcd
      .get('greeting')
      .string()
      .finally(() => etcd.close()),
  ).toBe('hello');

  const keys = (await readdir(site.dir, { recursive: true })).filter((path) => path.endsWith('.key'));
  expect(keys.map((path) => path.split('/').at(-1))).toEqual(
    expect.arrayContaining(['member.key', 'root.key']),
  );
  for (const path of keys) expect(await modeOf(join(site.dir, path)), path).toBe('600');
  const secrets = [
    'PRIVATE KEY',
    (await readFile(site.secretFile, 'utf8')).trim(),
    ...(await Promise.all(
      keys.map(async (path) => (await readFile(join(site.dir, path), 'utf8')).split('\n')[2]),
    )),
  ];
  const readable = JSON.stringify([
    await site.events(),
    await site.quorate.clusters(),
    [...site.services.values()].map(({ stderr }) => stderr),
    await processesWith(site.dir),
  ]);
  expect(readable).toContain('--peer-key-file');
  expect(secrets.filter((secret) => readable.includes(secret))).toEqual([]);
});

test('cert issue renews only when due, and status warns of what was not renewed', async ({ site }) => {
  await site.form('prod', ['a']);
  const first = await issue(site, 'prod', 'Billing', 'due', '--ttl', '90d');
  const text = await readFile(first.cert, 'utf8');
  expect(new X509Certificate(text).subject).toContain('CN=Billing');
  expect(await Promise.all([first.ca, first.cert, first.key].map(modeOf))).toEqual(['644', '644', '600']);
  expect(await issue(site, 'prod', 'Billing', 'due')).toMatchObject({
    changed: false,
    expiresAt: first.expiresAt,
  });
  expect(await readFile(first.cert, 'utf8')).toBe(text);

  await issue(site, 'prod', 'Billing', 'due', '--no-cn');
  expect(await issue(site, 'prod', 'Billing', 'due')).toMatchObject({ changed: false });
  expect(new X509Certificate(await readFile(first.cert)).subject).not.toContain('CN=');

  const key = await readFile(first.key, 'utf8');
  const brief = await issue(site, 'prod', 'Billing', 'due', '--ttl', '5s');
  const warned = (code) => site.viewWhere('prod', ({ warnings }) => warnings.some((it) => it.code === code));
  expect((await warned('certificate-expired')).certificates).toMatchObject([
    { name: 'Billing', expiresAt: brief.expiresAt },
  ]);
  expect((await site.cli('status', 'prod')).stdout).toContain(
    `the certificate of Billing expired at ${brief.expiresAt}`,
  );
  expect(await issue(site, 'prod', 'Billing', 'due')).toMatchObject({ changed: true });
  expect(await readFile(first.key, 'utf8')).toBe(key);

  expect(await site.cli('cert', 'forget', 'prod', 'Billing')).toMatchObject({ code: 0 });
  expect(await site.quorate.cluster('prod')).toMatchObject({ warnings: [], certificates: [] });
  expect(JSON.parse((await site.cli('cert', 'list', 'prod', '--json')).stdout)).toMatchObject([
    { kind: 'member', name: 'a' },
  ]);
});

test('the example on the TLS page runs', async ({ site }) => {
  const sh = await shellOn(site);
  const output = await outputOf(sh(`set -e\ncd "$HOME"\n${example('docs/security.md', 'clients')}`));
  expect(output).toMatch(/OK\n.*is issued.*greeting\nhello\n.*root +transient.*billing +application/s);
});

test('cert issue overwrites nothing that is not its own, and a cluster without TLS has none to give', async ({
  site,
}) => {
  await Promise.all([site.form('prod', ['a']), site.form('plain', ['b'], { tls: 'off' })]);
  await writeFile(join(site.dir, 'ca.crt'), 'mine');
  expect((await issue(site, 'prod', 'app', '.')).error.code).toBe('file-in-the-way');
  expect(await readFile(join(site.dir, 'ca.crt'), 'utf8')).toBe('mine');
  expect((await issue(site, 'plain', 'app', 'plain-app')).error.code).toBe('tls-off');
  expect(await readdir(site.dir)).not.toContain('plain-app');
  expect((await site.cli('env', 'plain')).stdout).toBe(
    `export ETCDCTL_ENDPOINTS=http://127.0.0.3:${site.firstPort('b')}\n`,
  );
  await expect(site.form('plain', ['b'])).rejects.toThrow('tls: it has off, you asked for on');

  const publicKey = '-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n';
  await expect(site.quorate.send('prod', 'cert-issue', { name: 'app', publicKey })).rejects.toThrow(
    'publicKey: expected',
  );
  expect((await site.quorate.cluster('prod')).certificates).toEqual([]);
});
