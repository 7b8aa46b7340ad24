import { copyFile, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { example, outputOf, shellOn } from '../support/docs.ts';
import { etcdRelease } from '../support/etcd-versions.ts';
import { HOW_TO_GET_IT, PATRONI_VERSION, patroniNode, patroniScript, postgres } from '../support/patroni.ts';
import { kill } from '../support/process.ts';
import { offering } from '../support/rollout.ts';
import { renewalAwaited } from '../support/rotation.ts';
import { test } from '../support/test.ts';
import { until } from '../support/until.ts';

const block = (name: string) => example('docs/patroni.md', name);

test('Patroni keeps its primary, and that its writes, through a replace, two upgrades and rotations of the CA', {
  timeout: 900_000,
}, async ({ site, skip }) => {
  if (!postgres) skip(HOW_TO_GET_IT);
  const releases = await Promise.all(['3.5', '3.6', '3.7'].map(etcdRelease));
  await site.startServer();
  await site.startAgents(['a', 'b', 'c', 'd'], offering(releases));
  const sh = await shellOn(site, { patroni: await patroniScript(site) });
  const inFolder = (folder: string, script: string) => sh(`set -e; cd "$DIR"\n${script}`, { DIR: folder });
  const run = (script: string) => outputOf(inFolder(site.dir, script));
  const view = () => site.quorate.cluster('pg');

  const [primary, replica] = await Promise.all(['one', 'two'].map((name) => patroniNode(site, name)));
  for (const folder of [site.dir, primary.folder, replica.folder])
    await writeFile(join(folder, 'password'), 's3cret\n');
  await run(block('form'));
  for (const node of [primary, replica]) {
    await copyFile(join(site.dir, 'patroni.json'), join(node.folder, 'patroni.json'));
    const patroni = inFolder(node.folder, block('start'));
    site.services.set(node.name, patroni);
    // A PostgreSQL that is killed leaves its shared memory behind.
    site.onClose(async () => {
      if (patroni.running) kill(Number(await readFile(join(node.folder, 'patroni.pid'), 'utf8')), 'SIGTERM');
      await patroni.exited;
    });
    const standby = node === replica ? 't' : 'f';
    await until(
      `${node.name} serves`,
      async () => (await node.query('select pg_is_in_recovery()')) === standby,
      120_000,
    );
    await patroni.printed(node === primary ? 'the leader with the lock' : 'following a leader');
  }

  await primary.query('create table orders (id serial)');
  await writeFile(join(site.dir, 'load.sql'), 'insert into orders default values returning id \\watch 0.1\n');
  const session = primary.psql('-f', join(site.dir, 'load.sql'));
  const lastRow = () => Number(session.stdout.trim().split('\n').at(-1));
  const keyOf = (name: string) =>
    until(`etcd serves ${name}`, async () => {
      const { stdout } = await site.etcdctl(
        (await view()).endpoints,
        'get',
        `/service/shop/${name}`,
        '-w=json',
      );
      return JSON.parse(stdout).kvs[0];
    });
  const lock = await keyOf('leader');
  expect(atob(lock.value)).toBe(primary.name);

  async function expectUndisturbed() {
    // Each Patroni writes its position as that moves, which shows that it still reaches etcd.
    for (const { name } of [primary, replica]) {
      const { mod_revision: seen } = await keyOf(`members/${name}`);
      await until(`${name} writes to etcd`, async () => (await keyOf(`members/${name}`)).mod_revision > seen);
    }
    const row = lastRow();
    await until('rows are inserted', () => lastRow() > row);
    expect({ running: session.running, stderr: session.stderr }).toEqual({ running: true, stderr: '' });
    expect(await keyOf('leader')).toMatchObject({ value: lock.value, create_revision: lock.create_revision });
  }

  async function rotateCa() {
    const rotation = inFolder(site.dir, block('rotate'));
    for (const { folder } of [primary, replica]) {
      await renewalAwaited(site, 'pg', 'patroni');
      await outputOf(inFolder(folder, block('renew')));
    }
    await outputOf(rotation);
    await expectUndisturbed();
    for (const { folder } of [primary, replica]) {
      await outputOf(inFolder(folder, block('renew')));
      expect((await readFile(join(folder, 'etcd/ca.crt'), 'utf8')).match(/BEGIN/g)).toHaveLength(1);
    }
  }

  await rotateCa();
  const { leader } = await view();
  await run(block('replace').replace(/\ba\b/, leader));
  expect((await view()).hosts).not.toContain(leader);
  await expectUndisturbed();
  for (const { version } of releases.slice(1)) {
    await run(block('upgrade').replace('3.7', version.slice(0, 3)));
    expect((await view()).members.map((member) => member.version)).toEqual(Array(3).fill(version));
    await expectUndisturbed();
  }
  await rotateCa();

  await session.stop();
  const rows = `${lastRow()}`;
  const counted = () => replica.query(`select count(*) from orders where id <= ${rows}`);
  await until('the replica has every row', async () => (await counted()) === rows);
  console.log(
    `Patroni ${PATRONI_VERSION}, PostgreSQL ${await primary.query('show server_version')}, ${rows} rows`,
  );
});
