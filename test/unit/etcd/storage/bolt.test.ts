import { mkdtemp, open, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { BoltReader } from '../../../../shared/etcd/storage/bolt.ts';
import { BoltWriter } from '../../../../shared/etcd/storage/bolt-writer.ts';
import { revisionKey } from '../../../../shared/etcd/storage/database.ts';
import { forAllAsync } from '../../../support/property.ts';
import { noise } from '../../../support/snapshot-file.ts';

/** With such small pages, a few hundred items make a tree of several levels. */
const PAGE_BYTES = 256;

test('any buckets that are written are read back, and no branch has a lone child, on which bbolt would panic', async () => {
  const dir = await mkdtemp(join(tmpdir(), 'quorate-'));
  onTestFinished(() => rm(dir, { recursive: true }));
  const lengths = fc.array(
    fc.oneof({ weight: 9, arbitrary: fc.nat(90) }, { weight: 1, arbitrary: fc.nat(900) }),
    { maxLength: 400, size: 'max' },
  );
  await forAllAsync(
    fc.array(lengths, { minLength: 1, maxLength: 3 }),
    async (all) => {
      const buckets = all.map((it) =>
        it.map((length, n) => ({ key: revisionKey(2 * n), value: noise(length, n) })),
      );
      const file = await open(join(dir, 'db'), 'w+');
      const writer = new BoltWriter(file, PAGE_BYTES);
      for (const [name, items] of buckets.entries())
        await writer.writeBucket(Buffer.from(`${name}`), [items.slice(0, 7), items.slice(7)]);
      await writer.finish();

      const reader = await BoltReader.open(file);
      for (const [name, items] of buckets.entries()) {
        const bucket = await reader.bucket(`${name}`);
        const read = [];
        for await (const page of reader.walk(bucket)) read.push(...page);
        const hex = (some) => some.map((it) => it && `${it.key.toString('hex')} ${it.value.toString('hex')}`);
        expect(hex(read)).toEqual(hex(items));
        const middle = items.length >> 1;
        expect(
          hex([await reader.floor(bucket), await reader.floor(bucket, revisionKey(2 * middle + 1))]),
        ).toEqual(hex([items.at(-1), items[middle]]));
      }
      const bytes = await file.readFile();
      expect(bytes.length).toBe(reader.usedBytes);
      for (let at = 2 * PAGE_BYTES; at < bytes.length; at += (1 + bytes.readUInt32LE(at + 12)) * PAGE_BYTES) {
        expect(bytes.readBigUInt64LE(at)).toBe(BigInt(at / PAGE_BYTES));
        if (bytes.readUInt16LE(at + 8) === 1) expect(bytes.readUInt16LE(at + 10)).toBeGreaterThan(1);
      }
      await file.close();
    },
    60,
  );
});
