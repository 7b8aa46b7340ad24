import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { identityToRecipient } from 'age-encryption';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { readSegment, sealSegment } from '../../../services/controller/snapshots/changes/segment-file.ts';
import { deriveIdentity, readKeyFile } from '../../../services/controller/snapshots/stores/bucket/age.ts';
import {
  parseSegmentName,
  segmentName,
  segmentsFrom,
} from '../../../services/controller/snapshots/stores/segment-names.ts';
import { judgeRestore } from '../../../services/controller/snapshots/verify.ts';
import {
  nameBackup,
  parseBackupNames,
  selectExpiredBackups,
} from '../../../services/server/backup/stored.ts';
import { BucketUrl } from '../../../shared/contracts/bucket.ts';
import { encodeChanges } from '../../../shared/etcd/changes.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { awkwardText, forAll, forAllAsync } from '../../support/property.ts';
import { withBitFlipped } from '../../support/snapshot-file.ts';

const SECRET = new Secret('0123456789abcdef0123456789abcdef');
const SEGMENT = { incarnation: 'one', first: 7, last: 8, savedAtMs: 1_800_000_000_000, bytes: 50 };
const CHANGES = {
  incarnation: 'one',
  revisions: [7, 8].map((revision) => ({
    revision,
    ageMs: 9 - revision,
    late: revision === 7,
    events: [Buffer.of(revision)],
  })),
  leases: [{ id: '9007199254740993', ttl: 30 }],
};
const read = (content, segment = SEGMENT) => readSegment({ read: async () => content }, 'prod', segment);

// When this fails, mend the code: users' buckets hold these values.
test('a segment, its name and the key of a secret are what they always were', async () => {
  const stored = Buffer.from(
    'CgNvbmUSCQgHEAIYASIBBxIJCAgQARgAIgEIGgsIgYCAgICAgBAQHiHvK74aZLLspiUHk3RznkBeUA5rmI7O2KNEEyYzR/tR',
    'base64',
  );
  expect(await read(stored)).toEqual(CHANGES);
  expect(segmentName(SEGMENT)).toBe('one/0000000000000008-0000000000000007-1800000000000-50.changes');
  expect(await identityToRecipient(deriveIdentity(SECRET))).toBe(
    'age1d6d56rrrm2u6772gva8vdvh5zcx49nwq9y3tkramnexl2lsk6gdqq8lz9q',
  );
});

test('a segment is refused with any bit flipped, with its end missing, or under any other name', async () => {
  const sealed = sealSegment(encodeChanges(CHANGES), SEGMENT);
  expect(await read(sealed)).toEqual(CHANGES);
  const refused = (reading) => expect(reading).rejects.toMatchObject({ code: 'changes-damaged' });
  await forAllAsync(fc.nat(sealed.length - 1), async (at) => {
    await refused(read(withBitFlipped(sealed, at)));
    await refused(read(sealed.subarray(0, at)));
  });
  for (const other of [{ incarnation: 'two' }, { first: 8, last: 9 }, { last: 9 }, { savedAtMs: 1 }])
    await refused(read(sealed, { ...SEGMENT, ...other }));
});

test("a segment's name gives the segment back, and sorts by its last revision", () => {
  const revision = fc.maxSafeNat();
  forAll(fc.tuple(revision, revision, revision), ([first, last, from]) => {
    const segment = { ...SEGMENT, first, last };
    expect(parseSegmentName(segmentName(segment))).toEqual(segment);
    expect(segmentName(segment) > segmentsFrom('one', from)).toBe(last >= from);
  });
});

test.for([
  ['s3://backups', 's3://backups', ''],
  [' s3://my.backups/etcd/eu-1/\n', 's3://my.backups/etcd/eu-1', 'etcd/eu-1/'],
])('%j names a bucket', ([text, url, prefix]) => {
  expect(BucketUrl.parse(text)).toMatchObject({ url, prefix });
});

test('no other text passes for a bucket, or leads out of its prefix', () => {
  for (const text of [
    'backups',
    's3://',
    's3://Backups',
    's3://backups//a',
    's3://backups/a/../b',
    's3://backups/a b',
    'https://backups',
    's3://key:secret@backups',
  ])
    expect(BucketUrl.safeParse(text).success, text).toBe(false);
  forAll(awkwardText, (text) =>
    expect(BucketUrl.safeParse(`s3://backups/${text}`).data?.prefix ?? '').toMatch(
      /^((?!\.\.?\/)[\x21-\x7e]+\/)?$/,
    ),
  );
});

test('a key file is read however it was saved, and no message repeats what it holds', async () => {
  const dir = await mkdtemp(join(tmpdir(), 'quorate-'));
  onTestFinished(() => rm(dir, { recursive: true }));
  const readSaved = (text: string, encoding?) =>
    writeFile(join(dir, 'key'), text, encoding).then(() => readKeyFile(join(dir, 'key')));
  const key = deriveIdentity(SECRET);
  for (const [text, encoding] of [
    [key],
    [`\ufeff# made today\r\n\r\n  ${key} \r\n`],
    [`\ufeff${key}\r\n`, 'utf16le'],
  ])
    expect((await readSaved(text, encoding)).identities).toEqual([key]);
  for (const text of ['', '# only a comment', key.slice(0, -1), await identityToRecipient(key)]) {
    const { code, message } = await readSaved(text).catch((error) => error);
    expect([code, message.includes('AGE-SECRET')]).toEqual(['file-unreadable', false]);
  }
});

test.for([
  ['the same hash', {}, {}, { revision: 9, compared: true }],
  ['a lease that has expired meanwhile', {}, { revision: 10 }, { revision: 9, compared: true }],
  ['an earlier revision', {}, { revision: 8 }, { fault: 'etcd has revision 8, and not 9' }],
  ['another hash', {}, { hash: 'b' }, { fault: "the hash of its keys is b, and the member's was a" }],
  [
    'another hash from another etcd',
    {},
    { hash: 'b', etcdVersion: '3.5.1' },
    { revision: 9, compared: false },
  ],
  [
    'another hash after a compaction',
    {},
    { hash: 'b', compactRevision: 6 },
    { revision: 9, compared: false },
  ],
  [
    'a later hash, since the hashed revision is compacted',
    { compactRevision: 8 },
    { hash: 'b', compactRevision: 8 },
    { revision: 9, compared: false },
  ],
])('a test restore with %s', ([, hashed, found, expected]) => {
  const snapshot = {
    lastRevision: 9,
    etcdVersion: '3.6.1',
    hashed: { revision: 8, compactRevision: 2, hash: 'a', ...hashed },
  };
  expect(
    judgeRestore(snapshot, { revision: 9, compactRevision: 2, hash: 'a', etcdVersion: '3.6.1', ...found }),
  ).toEqual(expected);
});

test("the server's newest backup is the last that it saved, whatever its clock said, and each day keeps one", () => {
  let keys: string[] = [];
  const days = [...Array(15).fill('01'), ...Array(15).fill('02'), '09', ...Array(12).fill('03')];
  for (const [lastSeq, day] of days.entries()) {
    const stored = parseBackupNames(keys);
    const expired = selectExpiredBackups(stored).map(({ key }) => key);
    keys = [
      ...keys.filter((key) => !expired.includes(key)),
      nameBackup(stored, { at: `2030-01-${day}T00:00:00.000Z`, log: '0123abcd', lastSeq }),
    ];
  }
  expect(parseBackupNames([...keys, 'server/notes.txt']).map(({ lastSeq }) => lastSeq)).toEqual([
    42, 41, 40, 39, 38, 37, 36, 35, 34, 33, 32, 30, 29, 14,
  ]);
});
