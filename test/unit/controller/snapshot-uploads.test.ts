import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { test as base, expect } from 'vitest';
import type { SnapshotDeps } from '../../../services/controller/snapshots/cluster-snapshots.ts';
import { FileStore } from '../../../services/controller/snapshots/stores/files.ts';
import { Uploads } from '../../../services/controller/snapshots/uploads.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { sha256Hex, snapshotFile } from '../../support/snapshot-file.ts';

const [ANN, BOB] = ['ann', 'bob'].map((name) => ({ role: 'operator' as const, name }));

const test = base.extend<{ uploads: Uploads }>({
  uploads: async ({ task: _ }, use) => {
    const dir = await mkdtemp(join(tmpdir(), 'quorate-'));
    const runtime = { clock: systemClock, log: pino({ enabled: false }) };
    const shop = { ...runtime, store: new FileStore({ dir }, runtime), state: { fleet: { seq: 1 } } };
    const uploads = new Uploads(shop as unknown as SnapshotDeps, () => undefined);
    await use(uploads);
    await uploads.close();
    await rm(dir, { recursive: true });
  },
});

test('two operators who choose the same id for an upload each store their own file', async ({ uploads }) => {
  const senders = [ANN, BOB].map((caller, n) => ({ caller, file: snapshotFile(4, n + 1) }));
  for (const { caller, file } of senders) await uploads.begin('prod', '1', file.length, caller);
  for (const { caller, file } of senders) await uploads.receive('prod', '1', '0', file, caller);
  for (const { caller, file } of senders) {
    const answer = await uploads.receive('prod', '1', 'end', Buffer.alloc(0), caller);
    expect(answer).toMatchObject({ data: { sha256: sha256Hex(file) } });
  }
});

test('one operator cannot take every place for an upload, and gets a place back when one ends', async ({
  uploads,
}) => {
  const file = snapshotFile();
  for (const id of '1234') await uploads.begin('prod', id, file.length, ANN);
  await expect(uploads.begin('prod', '5', file.length, ANN)).rejects.toMatchObject({ code: 'busy' });
  await uploads.begin('prod', '5', file.length, BOB);
  await uploads.receive('prod', '1', '0', file, ANN);
  await uploads.receive('prod', '1', 'end', Buffer.alloc(0), ANN);
  await uploads.begin('prod', '5', file.length, ANN);
});
