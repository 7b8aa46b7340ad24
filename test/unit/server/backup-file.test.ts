import { createHash } from 'node:crypto';
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { openBackup, writeBackup } from '../../../services/server/backup/contents.ts';
import { awkwardText } from '../../support/property.ts';

const dir = mkdtempSync(join(tmpdir(), 'quorate-'));
afterAll(() => rmSync(dir, { recursive: true }));
const path = join(dir, 'backup');
const SECRET = 'hunter2'.repeat(5);

const entriesOf = (bodies: string[]) =>
  bodies.map((body, index) => ({ seq: index + 1, subject: 'quorate.evt.x', body }));
const manifest = (lastSeq: number, files = {}) => ({
  at: '2026-01-01T00:00:00.000Z',
  lastSeq,
  secret: SECRET,
  files,
});

async function saved(bodies: string[], passphrase?: string) {
  await writeBackup(path, manifest(bodies.length), entriesOf(bodies), passphrase);
  return readFileSync(path);
}

async function read(bytes: Buffer, passphrase?: string) {
  writeFileSync(path, bytes);
  const backup = await openBackup(path, passphrase);
  const entries = [];
  for await (const entry of backup.entries()) entries.push(entry);
  await backup.close();
  return entries;
}

const withChecksum = (bytes: Buffer) => Buffer.concat([bytes, createHash('sha256').update(bytes).digest()]);
function flipped(bytes: Buffer, index: number) {
  const copy = Buffer.from(bytes);
  copy[index] ^= 1;
  return copy;
}

test('any log reads back as it was saved', async () => {
  const long = Array.from(
    { length: 3000 },
    (_, index) => `é\u2028${createHash('sha512').update(`${index}`).digest('hex')}`,
  );
  const logs = [[], long, ...fc.sample(fc.array(awkwardText), { seed: 2379, numRuns: 30 })];
  for (const bodies of logs) expect(await read(await saved(bodies))).toEqual(entriesOf(bodies));
});

test('no flipped bit and no cut goes unnoticed', async () => {
  const bytes = await saved(['one', 'two']);
  for (let index = 0; index < bytes.length; index++) {
    for (const damaged of [flipped(bytes, index), bytes.subarray(0, index)])
      await expect(read(damaged), `at ${index}`).rejects.toMatchObject({ code: 'backup-unreadable' });
  }
});

test('a later version is named as that, not as damage', async () => {
  await expect(read(Buffer.from('{"format":"quorate-backup","v":2}\nwhatever'))).rejects.toThrow(
    'has version 2',
  );
});

test('a passphrase hides the content, and guards it against a forger who mends the checksum', {
  timeout: 120_000,
}, async () => {
  const payloadOf = (bytes: Buffer) => bytes.subarray(bytes.indexOf('\n') + 1, -32);
  const plain = await saved(['one']);
  expect(gunzipSync(payloadOf(plain)).toString()).toContain(SECRET);
  const bytes = await saved(['one'], 'caf\u00e9');
  expect(statSync(path).mode & 0o777).toBe(0o600);
  expect(() => gunzipSync(payloadOf(bytes))).toThrow();
  expect(await read(bytes, 'cafe\u0301')).toEqual(entriesOf(['one']));

  for (const [file, passphrase] of [
    [bytes, 'other'],
    [bytes, undefined],
    [plain, 'caf\u00e9'],
  ] as const)
    await expect(read(file, passphrase)).rejects.toMatchObject({ code: 'wrong-passphrase' });
  // A bit of the tag, which gzip's own check cannot see, and one of the content.
  for (const fromEnd of [33, 80]) {
    const forged = withChecksum(flipped(bytes, bytes.length - fromEnd).subarray(0, -32));
    await expect(read(forged, 'caf\u00e9')).rejects.toMatchObject({ code: 'backup-unreadable' });
  }
});

test('a log with a hole or no end, and a file that leads out of the folder, are refused', async () => {
  const [one, , three] = entriesOf(['1', '2', '3']);
  for (const [head, entries, fault] of [
    [manifest(3), [one, three], 'lacks entry 2'],
    [manifest(2), [one], 'lacks the end'],
    [manifest(0, { '../outside': 'x' }), [], 'cannot read'],
    [manifest(1), [{ ...one, subject: '$JS.API.STREAM.DELETE.QUORATE' }], 'cannot read'],
  ]) {
    await writeBackup(path, head, entries);
    await expect(openBackup(path)).rejects.toThrow(fault);
  }
});

test('a save that fails leaves the last backup, and nothing else', async () => {
  const before = await saved(['one']);
  async function* failing() {
    yield* entriesOf(['new']);
    throw new Error('the bus went away');
  }
  await expect(writeBackup(path, manifest(2), failing())).rejects.toThrow('went away');
  expect(readFileSync(path)).toEqual(before);
  expect(readdirSync(dir)).toEqual(['backup']);
});
