import { readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { succeeds } from '../../support/membership.ts';
import { plainNats } from '../../support/plain-nats.ts';
import { stockRestoreTool } from '../../support/restoring.ts';
import { programs, type Site } from '../../support/site.ts';
import { noise, sha256Hex, withBitFlipped } from '../../support/snapshot-file.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { etcdClient } from '../../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];
/** With this a cluster has no base, and so only the snapshots that a test expects. */
const ONLY_SNAPSHOTS = { policy: { continuousBackup: false } };

/** Enough for more chunks than a window holds. */
async function fill(endpoint: string, mebibytes = 4) {
  const client = etcdClient(endpoint, 30_000);
  for (let n = 0; n < mebibytes; n++) await client.put(`bulk/${n}`).value(noise(1024 ** 2, n));
  const { header } = await client.put('last').value('acknowledged');
  client.close();
  return Number(header.revision);
}

/** Restores a file with stock tools, starts a stock etcd on it, and reads a key. */
async function readFromStockRestore(site: Site, file: string, key: string) {
  const [client, peer] = [site.ports.take(), site.ports.take()].map((port) => `http://127.0.0.1:${port}`);
  const data = `--data-dir=${join(site.dir, 'stock')}`;
  const tool = stockRestoreTool();
  expect(await site.spawn([tool, 'snapshot', 'restore', file, data]).exited).toMatchObject({ code: 0 });
  const urls = [
    `--listen-client-urls=${client}`,
    `--advertise-client-urls=${client}`,
    `--listen-peer-urls=${peer}`,
  ];
  const etcd = site.spawn([programs.etcd, data, ...urls]);
  const read = async () => (await site.etcdctl([client], 'get', key, '--print-value-only')).stdout.trim();
  return until('the restored etcd answers', read).finally(() => etcd.stop());
}

const refusedWith = (text: string) => ({ code: 1, stdout: '', stderr: expect.stringContaining(text) });

test('a saved snapshot holds the last write, restores with stock tools, and outlasts its cluster', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const { endpoints, incarnation } = await site.form('prod', HOSTS, ONLY_SNAPSHOTS);
  const out = join(site.dir, 'out.db');
  expect(await site.cli('snapshot', 'get', 'prod', '--out', out)).toMatchObject(
    refusedWith('no snapshot of prod'),
  );
  expect(await site.cli('snapshot', 'save', 'prod', '--dry-run', '--out', out)).toMatchObject({ code: 0 });
  expect(await site.quorate.snapshots.list('prod')).toEqual([]);

  const revision = await fill(endpoints[0]);
  const { snapshot } = JSON.parse(
    (await site.cli('snapshot', 'save', 'prod', '--out', out, '--json')).stdout,
  );
  expect(snapshot).toMatchObject({
    cause: 'manual',
    revision,
    incarnation,
    sha256: sha256Hex(await readFile(out)),
  });
  expect(await readFromStockRestore(site, out, 'last')).toBe('acknowledged');
  expect(await site.quorate.cluster('prod')).toMatchObject({ snapshots: { count: 1, latest: snapshot } });
  expect(await site.cli('snapshot', 'save', 'prod', '--out', out)).toMatchObject(
    refusedWith('exists already'),
  );

  for (const command of ['user add root:secret', 'user grant-role root root', 'auth enable']) {
    if (command.includes('grant-role')) await site.etcdctl(endpoints, 'role', 'add', 'root');
    expect(await site.etcdctl(endpoints, ...command.split(' '))).toMatchObject({ code: 0 });
  }
  const withAuth = await site.quorate.snapshots.save('prod');

  await (await site.quorate.send('prod', 'destroy', { confirm: incarnation })).wait();
  expect((await site.cli('snapshot', 'list', 'prod')).stdout).toMatch(
    new RegExp(`${withAuth.id} .*\n${snapshot.id} `),
  );
  expect(await site.cli('snapshot', 'get', 'prod', '--out', out, '--force')).toMatchObject({ code: 0 });
  expect(sha256Hex(await readFile(out))).toBe(withAuth.sha256);

  const stored = join(site.snapshotDir, 'prod', `${snapshot.id}.db`);
  await writeFile(stored, withBitFlipped(await readFile(stored), 1_000_000));
  expect(
    await site.cli('snapshot', 'get', 'prod', snapshot.id, '--out', join(site.dir, 'rotten.db')),
  ).toMatchObject(refusedWith('has been damaged since it was stored'));
  expect((await readdir(site.dir)).filter((name) => name.startsWith('rotten'))).toEqual([]);
});

test('only operators, and a host for the seed that it is restoring, can read a snapshot', async ({
  site,
}) => {
  await site.startServer();
  await Promise.all([site.startAgents(['a', 'b']), site.grant('vera', 'viewer')]);
  const { endpoints } = await site.form('prod', ['a'], ONLY_SNAPSHOTS);
  await fill(endpoints[0]);
  const saved = await site.quorate.snapshots.save('prod');
  const [file, etcdctlFile] = ['saved.db', 'stock.db'].map((name) => join(site.dir, name));
  await site.quorate.snapshots.get('prod', file);
  await site.etcdctl(endpoints, 'put', 'one', 'more');
  await site.etcdctl(endpoints, 'snapshot', 'save', etcdctlFile);
  const seed = await site.quorate.snapshots.upload('copy', etcdctlFile);
  const other = await site.quorate.snapshots.upload('copy', file);
  expect(await site.quorate.snapshots.upload('copy', etcdctlFile)).toEqual(seed);

  await writeFile(file, withBitFlipped(await readFile(file), 1_000_000));
  await expect(site.quorate.snapshots.upload('copy', file)).rejects.toMatchObject({
    code: 'snapshot-damaged',
  });
  expect(await site.quorate.snapshots.list('copy')).toEqual([other, seed]);

  const [operator, vera, a, b] = await Promise.all(
    ['operator', 'vera', 'a', 'b'].map((name) => plainNats(site, name)),
  );
  const read = async ({ nats }: typeof a, cluster: string, { id }: typeof seed) => {
    const answer = await nats.request(`quorate.snapshot.${cluster}.read`, JSON.stringify({ id, chunk: 0 }), {
      timeout: 45_000,
    });
    return answer.data[0] === 0 ? 'a chunk' : JSON.parse(answer.string()).error.code;
  };
  expect(await read(operator, 'prod', saved)).toBe('a chunk');
  expect(await operator.ask('quorate.snapshot.copy.upload', { id: 'x', bytes: 2 ** 36 })).toMatchObject({
    error: { code: 'invalid-request' },
  });
  expect(await vera.ask('quorate.snapshot.prod.list')).toMatchObject({ data: [saved] });
  expect(await a.ask('quorate.snapshot.prod.list')).toMatchObject({ error: { code: 'forbidden' } });
  const { subject } = await operator.ask('quorate.snapshot.prod.upload', { id: 'x', bytes: 4 });
  for (const caller of [vera, a, b]) {
    expect([await read(caller, 'prod', saved), await read(caller, 'copy', seed)]).toEqual([
      'forbidden',
      'forbidden',
    ]);
    for (const sent of ['quorate.snapshot.prod.upload', `${subject}.0`])
      expect(await caller.ask(sent, 'mine')).toMatchObject({ error: { code: 'forbidden' } });
  }

  // A seed that has rotted keeps b a founder that has yet to start.
  await writeFile(
    join(site.snapshotDir, 'copy', `${seed.id}.db`),
    withBitFlipped(await readFile(etcdctlFile), 5000),
  );
  await site.quorate.send('copy', 'form', {
    hosts: ['b'],
    fromSnapshot: seed.id,
    acceptRewind: true,
  });
  await site.viewWhere('copy', ({ members }) => members[0].reason?.code === 'snapshot-damaged');
  expect(await read(b, 'copy', seed)).toBe('a chunk');
  expect([await read(b, 'copy', other), await read(b, 'prod', saved), await read(a, 'copy', seed)]).toEqual([
    'forbidden',
    'forbidden',
    'forbidden',
  ]);
  // The same command again, with the sound file, mends it.
  await succeeds(site, 'form', 'copy', '--hosts', 'b', '--from-snapshot', etcdctlFile, '--accept-rewind');
  expect(await read(b, 'copy', seed)).toBe('forbidden');
});

test('two servers share a schedule, its retention and its hook, and one carries on alone', async ({
  site,
}) => {
  const [hook, handed, broken] = ['hook', 'handed', 'broken'].map((name) => join(site.dir, name));
  const script = `#!/bin/sh\n[ ! -e '${broken}' ] || { echo no such bucket >&2; exit 1; }\necho "$SNAPSHOT_ID" >> '${handed}'`;
  await writeFile(hook, script, { mode: 0o700 });
  await site.startNats();
  const [one, two] = await Promise.all([
    site.startPart('controller', 'one', '--snapshot-hook', hook),
    site.startPart('controller', 'two', '--snapshot-hook', hook),
    site.startPart('projector'),
  ]);
  await site.startAgents(['a']);
  await site.form('prod', ['a'], ONLY_SNAPSHOTS);
  const manual = await site.quorate.snapshots.save('prod');
  const changed = await site.cli(
    'snapshot',
    'schedule',
    'prod',
    '--every',
    '1s',
    '--keep',
    '2',
    '--keep-daily',
    '0',
  );
  expect(changed.stdout).toBe('Snapshots of prod: every 1s, keeping the newest 2.\n');

  const hooked = async () => (await readFile(handed, 'utf8')).trim().split('\n');
  const decisions = async () =>
    (await site.events('prod')).filter(({ type }) => type.startsWith('snapshot')).length;
  const before = await decisions();
  await until('five have been handed on', async () => (await hooked()).length >= 5);
  // Retention also keeps the newest proven snapshot.
  const causes = async () =>
    (await site.quorate.snapshots.list('prod'))
      .filter(({ cause, verification }, index) => index < 2 || cause === 'manual' || !verification)
      .map(({ cause }) => cause)
      .join();
  await until('two scheduled ones are left', async () => (await causes()) === 'schedule,schedule,manual');
  expect(await hooked()).toContain(manual.id);
  expect(await decisions()).toBe(before);

  const busy = [one, two].filter(({ stderr }) => stderr.includes('stored snapshot'));
  expect(busy).toHaveLength(1);
  await writeFile(broken, '');
  await busy[0].stop();
  const warned = (code: string) =>
    site.viewWhere('prod', ({ warnings }) => warnings.some((one) => one.code === code));
  await (busy[0] === one ? two : one).printed('stored snapshot');
  expect(JSON.stringify((await warned('snapshot-hook-failed')).warnings)).toContain('no such bucket');
  await rm(broken);
  await site.viewWhere('prod', ({ warnings }) => warnings.length === 0);

  await site.killHost('a');
  await warned('snapshots-failing');
  expect(await causes()).toBe('schedule,schedule,manual');
});

test('a server warns at its start of a hook that it cannot run', async ({ site }) => {
  await site.startNats();
  const [typo, named] = await Promise.all([
    site.startPart('controller', 'one', '--snapshot-hook', join(site.dir, 'typo')),
    site.startPart('controller', 'two', '--snapshot-hook', 'true'),
  ]);
  expect(typo.stdout + typo.stderr).toContain('typo is missing or not executable');
  expect(named.stdout + named.stderr).not.toContain('not executable');
});
