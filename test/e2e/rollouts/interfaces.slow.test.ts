import { createHash } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Etcd3 } from 'etcd3';
import { expect } from 'vitest';
import { outputOf, shellOn } from '../../support/docs.ts';
import { plainNats } from '../../support/plain-nats.ts';
import { programs } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const CHUNK_BYTES = 448 * 1024;

test('every maintenance verb works over plain NATS, as its page describes it', async ({ site }) => {
  await site.startServer();
  await site.startAgents(['a', 'b']);
  const { nats, ask } = await plainNats(site);
  const send = (verb: string, body = {}) => ask(`quorate.cmd.prod.${verb}`, body);
  const view = async () => (await ask('quorate.query.cluster.prod')).data;
  async function ended({ operation, seq }) {
    for (let unlike: string; ; ) {
      const { data, digest } = await ask(`quorate.query.operation.${operation}`, { minSeq: seq, unlike });
      if (data.state !== 'running' && data.state !== 'blocked') return data;
      unlike = digest;
    }
  }
  async function run(verb: string, body = {}) {
    const reply = await send(verb, body);
    expect(reply, `${verb}: ${reply.error?.message}`).toMatchObject({ ok: true, changed: true });
    const operation = await ended(reply);
    expect(operation).toMatchObject({ kind: verb, state: 'done' });
    return operation;
  }
  const allowDowntime = true;

  await run('form', { hosts: ['a'], snapshots: { everyMs: 0 } });
  await send('snapshot-schedule', { keep: 3 });
  await run('restart', { set: { 'max-txn-ops': 7 }, allowDowntime });
  await run('defrag', { compact: true, allowDowntime });
  const { settings, snapshots, members, incarnation } = await view();
  expect([settings, snapshots.schedule]).toEqual([
    { 'max-txn-ops': '7' },
    { everyMs: 0, keep: 3, keepDaily: 7 },
  ]);
  expect(await send('upgrade', { to: members[0].version })).toMatchObject({ ok: true, changed: false });

  await send('pause');
  const held = await send('restart', { unset: ['max-txn-ops'], allowDowntime });
  await send('cancel');
  await send('resume');
  expect(await ended(held)).toMatchObject({ state: 'superseded', reason: { code: 'cancelled' } });

  const { snapshot } = await run('snapshot-save');
  expect(await ask('quorate.snapshot.prod.list')).toEqual({ ok: true, data: [snapshot], more: false });
  const chunks: Uint8Array[] = [];
  do {
    const body = JSON.stringify({ id: snapshot.id, chunk: chunks.length });
    chunks.push((await nats.request('quorate.snapshot.prod.read', body, { timeout: 45_000 })).data.slice(1));
  } while (chunks.at(-1).length === CHUNK_BYTES);
  expect(createHash('sha256').update(Buffer.concat(chunks)).digest('hex')).toBe(snapshot.sha256);
  const { subject } = await ask('quorate.snapshot.prod.upload', { id: 'mine', bytes: snapshot.bytes });
  for (const [number, chunk] of chunks.entries())
    await nats.request(`${subject}.${number}`, chunk, { timeout: 45_000 });
  const uploaded = (await ask(`${subject}.end`)).data;

  await run('restore', { confirm: incarnation, snapshot: uploaded.id, acceptRewind: true });
  await run('members', { hosts: ['a', 'b'] });
  await site.killHost('b');
  const recovery = { confirm: (await view()).incarnation, acceptRewind: true };
  await until(
    'the quorum is known to be lost',
    async () => (await send('recover', { ...recovery, dryRun: true })).ok,
  );
  await run('recover', recovery);

  await site.quorate.wait('prod', ['healthy', 'settled']);
  const stale = await send('export');
  expect(stale.handover).toMatchObject({
    members: [{ host: 'a', args: expect.arrayContaining(['--max-txn-ops=7']) }],
    authorities: { peer: { key: expect.stringContaining('PRIVATE KEY') } },
  });
  await run('restart', { unset: ['max-txn-ops'], allowDowntime });
  expect(await send('release', { exportSeq: stale.seq })).toMatchObject({ error: { code: 'export-stale' } });
  await run('release', { exportSeq: (await send('export')).seq });
  expect(await send('export')).toMatchObject({ error: { code: 'cluster-released' } });
});

test('the CLI moves a stock snapshot in, and clients outlast a failed rollout and a restore', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a']);
  const sh = await shellOn(site);
  const quorate = (line: string) => sh(`quorate ${line}`).exited;
  const [client, peer] = [site.ports.take(), site.ports.take()].map((port) => `http://127.0.0.1:${port}`);
  const file = join(site.dir, 'old.db');
  const urls = [
    `--listen-client-urls=${client}`,
    `--advertise-client-urls=${client}`,
    `--listen-peer-urls=${peer}`,
  ];
  const old = site.spawn([programs.etcd, `--data-dir=${join(site.dir, 'old')}`, ...urls]);
  await until(
    'the old cluster takes a key',
    async () => (await site.etcdctl([client], 'put', 'k', 'old')).code === 0,
  );
  await site.etcdctl([client], 'snapshot', 'save', file);
  await old.stop();

  const metricsPort = site.ports.take();
  const form = `form prod --hosts a --accept-rewind --snapshot-every off --metrics-port ${metricsPort} --from-snapshot`;
  await writeFile(`${file}.txt`, 'no snapshot');
  expect(await quorate(`${form} ${file}.txt`)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('not an etcd snapshot'),
  });
  expect(await quorate(`${form} ${file} --hosts typo`)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('typo'),
  });
  expect(await quorate(`${form} ${file} --dry-run`)).toMatchObject({ code: 0 });
  expect(await site.quorate.snapshots.list('prod')).toEqual([]);
  expect(await quorate('events prod')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no cluster named prod'),
  });

  expect(await quorate(`${form} ${file}`)).toMatchObject({ code: 0 });
  expect(await quorate(`${form} ${file}`)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Nothing to change'),
  });
  expect(await site.quorate.snapshots.list('prod')).toHaveLength(1);
  expect(await (await fetch(`http://127.0.0.1:${metricsPort}/health`)).json()).toMatchObject({
    health: 'true',
  });
  const variables = await outputOf(sh('quorate env prod'));
  const etcd = new Etcd3(await site.quorate.etcdOptions('prod'));
  site.onClose(() => etcd.close());
  expect(await etcd.get('k').string()).toBe('old');
  await etcd.put('k').value('new');

  const failed = await quorate('restart prod --set no-such-flag=1 --allow-downtime --json');
  const result = JSON.parse(failed.stdout);
  expect([failed.code, result.state, result.error.message]).toEqual([
    1,
    'failed',
    expect.stringContaining('no-such-flag'),
  ]);
  await expect(site.quorate.follow(result.operation)).rejects.toMatchObject({ code: result.error.code });
  expect(await quorate('defrag prod --compact --allow-downtime')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^Defragmented a\.\n/),
    stderr: expect.stringContaining('a: defragmented\n'),
  });
  await site.quorate.send('prod', 'pause', {});
  const held = await site.quorate.send('prod', 'restart', { allowDowntime: true });
  expect(await outputOf(sh('quorate cancel prod'))).toContain(`Called off restart ${held.operation}.\n`);
  await site.quorate.send('prod', 'resume', {});

  expect(await quorate(`restore prod --snapshot ${file} --accept-rewind --yes`)).toMatchObject({ code: 0 });
  await until('the client has reconnected', async () => (await etcd.get('k').string()) === 'old');
  for (const login of [variables, 'eval "$(quorate env prod)"\n'])
    expect(await outputOf(sh(`${login}etcdctl get k --print-value-only`))).toBe('old\n');
});
