import { execFileSync } from 'node:child_process';
import { copyFile, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { outputOf, shellOn } from '../support/docs.ts';
import { etcdRelease } from '../support/etcd-versions.ts';
import { ExistingCluster } from '../support/existing.ts';
import { HOW_TO_GET_IT, PATRONI_VERSION, patroniNode, patroniScript, postgres } from '../support/patroni.ts';
import { kill } from '../support/process.ts';
import { test } from '../support/test.ts';
import { until } from '../support/until.ts';

const PASSWORD = 's3cret';
const AS_ROOT = `--user=root:${PASSWORD}`;
const AUTH = [
  `user add root:${PASSWORD}`,
  'user grant-role root root',
  'role add patroni',
  'role grant-permission patroni --prefix readwrite /service/',
  'user add patroni:other',
  'user grant-role patroni patroni',
  'auth enable',
];

/** Gives Patroni a certificate with no common name, since etcd's JSON gateway refuses any other once auth is on. */
function certify(cwd: string, ca: { cert: string; key: string }) {
  const request = 'req -x509 -newkey rsa:2048 -nodes -subj /O=Example -keyout patroni.key -out patroni.crt';
  const leaf = ['-addext', 'basicConstraints=CA:FALSE', '-CA', ca.cert, '-CAkey', ca.key];
  execFileSync('openssl', [...request.split(' '), ...leaf], { cwd, stdio: 'pipe' });
  return { PATRONI_ETCD3_CERT: 'patroni.crt', PATRONI_ETCD3_KEY: 'patroni.key' };
}

test.for([
  { minor: '3.5', tls: 'clients', hasKey: true },
  { minor: '3.6', tls: 'one-ca', hasKey: false },
] as const)(
  'Patroni keeps its primary through an import and a restart of etcd $minor with auth (TLS: $tls, key of the CA: $hasKey)',
  { timeout: 900_000 },
  async ({ minor, tls, hasKey }, { site, skip }) => {
    if (!postgres) skip(HOW_TO_GET_IT);
    const release = await etcdRelease(minor);
    const etcd = await ExistingCluster.start(site, ['a', 'b', 'c'], { tls, etcd: () => release.etcd });
    for (const line of AUTH) await etcd.ctl(...line.split(' '));
    const sh = await shellOn(site, { patroni: await patroniScript(site) });

    const [primary, replica] = await Promise.all(['one', 'two'].map((name) => patroniNode(site, name)));
    for (const node of [primary, replica]) {
      await copyFile(etcd.cas.client.cert, join(node.folder, 'ca.crt'));
      const patroni = sh('cd "$DIR" && patroni patroni.yml', {
        DIR: node.folder,
        PATRONI_ETCD3_PROTOCOL: 'https',
        PATRONI_ETCD3_HOSTS: etcd.endpoints.map((url) => new URL(url).host).join(),
        PATRONI_ETCD3_CACERT: 'ca.crt',
        PATRONI_ETCD3_USERNAME: 'patroni',
        PATRONI_ETCD3_PASSWORD: 'other',
        ...(tls === 'one-ca' && certify(node.folder, etcd.cas.client)),
      });
      site.services.set(node.name, patroni);
      // A PostgreSQL that is killed leaves its shared memory behind.
      site.onClose(async () => {
        if (patroni.running)
          kill(Number(await readFile(join(node.folder, 'patroni.pid'), 'utf8')), 'SIGTERM');
        await patroni.exited;
      });
      await until(`${node.name} serves`, () => node.query('select 1'), 120_000, 250);
      await patroni.printed(node === primary ? 'the leader with the lock' : 'following a leader');
    }

    await primary.query('create table orders (id serial)');
    await writeFile(
      join(site.dir, 'load.sql'),
      'insert into orders default values returning id \\watch 0.1\n',
    );
    const session = primary.psql('-f', join(site.dir, 'load.sql'));
    const lastRow = () => Number(session.stdout.trim().split('\n').at(-1));
    const keyOf = async (name: string) =>
      JSON.parse(await etcd.ctl(AS_ROOT, 'get', `/service/shop/${name}`, '-w=json')).kvs[0];
    const lock = await keyOf('leader');
    expect(atob(lock.value)).toBe(primary.name);

    async function expectUndisturbed() {
      // Each Patroni writes its position as that moves, which shows that it still reaches etcd.
      for (const { name } of [primary, replica]) {
        const { mod_revision: seen } = await keyOf(`members/${name}`);
        await until(
          `${name} writes to etcd`,
          async () => (await keyOf(`members/${name}`)).mod_revision > seen,
        );
        expect(site.services.get(name).stderr).not.toMatch(/demot|promot/i);
        expect(site.services.get(name).stderr).toContain('no action');
      }
      const row = lastRow();
      await until('rows are inserted', () => lastRow() > row);
      expect({ running: session.running, stderr: session.stderr }).toEqual({ running: true, stderr: '' });
      expect(await keyOf('leader')).toEqual(lock);
      expect(await replica.query('select pg_is_in_recovery()')).toBe('t');
    }

    await writeFile(join(site.dir, 'password'), `${PASSWORD}\n`);
    await etcd.takeOver('--password-file', join(site.dir, 'password'), ...(hasKey ? etcd.caFlags : []));
    expect(etcd.untouched).toEqual([]);
    await expectUndisturbed();
    await outputOf(site.launch(['restart', 'prod']));
    await expectUndisturbed();

    await session.stop();
    const rows = `${lastRow()}`;
    const counted = () => replica.query(`select count(*) from orders where id <= ${rows}`);
    await until('the replica has every row', async () => (await counted()) === rows);
    const version = await primary.query('show server_version');
    console.log(`Patroni ${PATRONI_VERSION}, PostgreSQL ${version}, etcd ${release.version}, ${rows} rows`);
  },
);
