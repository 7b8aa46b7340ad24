import { copyFile, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { example, outputOf, shellOn } from '../support/docs.ts';
import { etcdRelease } from '../support/etcd-versions.ts';
import { HOW_TO_GET_IT, PATRONI_VERSION, patroniNode, patroniScript, postgres } from '../support/patroni.ts';
import { kill } from '../support/process.ts';
import { replaceAllMembers, SIX_HOSTS, upgradeTo } from '../support/renew-members.ts';
import { offering } from '../support/rollout.ts';
import { test } from '../support/test.ts';
import { until } from '../support/until.ts';

const block = (name: string) => example('docs/patroni.md', name);

/** Patroni logs this at the end of each cycle in which it has read the cluster and found all well. */
const CYCLE = /INFO: no action\. I am/g;
/** A watch is a call that never ends, so it breaks when its member stops. Patroni then opens another. */
const BROKEN_WATCH = /watchprefix failed/;
/** etcd keeps its tokens in memory, so a member that has restarted refuses one. Patroni logs in, and calls again. */
const STALE_TOKEN = /Invalid auth token/;

test('Patroni, with only the proxy’s address, misses no cycle while all members are replaced and upgraded', {
  timeout: 900_000,
}, async ({ site, skip }) => {
  if (!postgres) skip(HOW_TO_GET_IT);
  const releases = await Promise.all(['3.5', '3.6'].map(etcdRelease));
  await site.startServer();
  await site.startAgents(SIX_HOSTS, offering(releases));
  const sh = await shellOn(site, { patroni: await patroniScript(site) });
  const inFolder = (folder: string, script: string) => sh(`set -e; cd "$DIR"\n${script}`, { DIR: folder });
  await writeFile(join(site.dir, 'password'), 's3cret\n');
  await outputOf(inFolder(site.dir, block('form')));

  async function startMachine(name: string, role: string) {
    const node = await patroniNode(site, name);
    for (const file of ['password', 'patroni.json'])
      await copyFile(join(site.dir, file), join(node.folder, file));
    const address = `127.0.0.1:${site.ports.take()}`;
    const onPort = (script: string) => script.replace('127.0.0.1:2379', address);
    const proxy = inFolder(node.folder, `exec ${onPort(block('proxy'))}`);
    site.services.set(`proxy-${name}`, proxy);
    await proxy.printed('leads to');
    const script = block('start').replace(/^patroni /m, `${onPort(block('use-proxy'))}\n$&`);
    const patroni = inFolder(node.folder, script);
    site.services.set(name, patroni);
    // A PostgreSQL that is killed leaves its shared memory behind.
    site.onClose(async () => {
      if (patroni.running) kill(Number(await readFile(join(node.folder, 'patroni.pid'), 'utf8')), 'SIGTERM');
      await patroni.exited;
    });
    await until(`${name} is ${role}`, () => patroni.stderr.includes(`I am (${name}), ${role}`), 120_000);
    return { ...node, patroni };
  }

  const primary = await startMachine('one', 'the leader with the lock');
  const replica = await startMachine('two', 'a secondary');
  await primary.query('create table orders (id serial)');
  await writeFile(join(site.dir, 'load.sql'), 'insert into orders default values returning id \\watch 0.1\n');
  const session = primary.psql('-f', join(site.dir, 'load.sql'));
  const logs = [primary, replica].map(({ patroni }) => {
    const { length } = patroni.stderr;
    return () => patroni.stderr.slice(length);
  });
  const cycles = () => logs.map((log) => log().match(CYCLE)?.length ?? 0);

  await replaceAllMembers(site, 'pg');
  await upgradeTo(site, 'pg', releases[1].version);
  const before = cycles();
  await until('both go on', () => cycles().every((count, index) => count > before[index] + 2));

  const complaints = logs.flatMap((log) => log().match(/ (WARNING|ERROR|CRITICAL): .*/g) ?? []);
  const [brokenWatches, staleTokens] = [BROKEN_WATCH, STALE_TOKEN].map(
    (kind) => complaints.filter((line) => kind.test(line)).length,
  );
  console.log(`Patroni ${PATRONI_VERSION}`, JSON.stringify({ cycles: cycles(), brokenWatches, staleTokens }));
  expect(complaints.filter((line) => !BROKEN_WATCH.test(line) && !STALE_TOKEN.test(line))).toEqual([]);
  expect({ running: session.running, stderr: session.stderr }).toEqual({ running: true, stderr: '' });
  await session.stop();
  const rows = session.stdout.trim().split('\n').at(-1);
  const counted = () => replica.query(`select count(*) from orders where id <= ${rows}`);
  await until('the replica has every row', async () => (await counted()) === rows);
});
