import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { BucketUrl } from '../../../shared/contracts/bucket.ts';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { keyUnreadable } from '../../../shared/reasons/bucket.ts';
import { createDecrypter, decryptStream, readKeyFile } from '../../controller/snapshots/stores/bucket/age.ts';
import { readKeyrings, writeRecoveredKeys } from '../../controller/snapshots/stores/bucket/keyring.ts';
import { S3Bucket } from '../../controller/snapshots/stores/bucket/s3.ts';
import { type Backup, openBackup } from './contents.ts';
import { BACKUPS, parseBackupNames } from './stored.ts';

const noBackup = (url: string) =>
  new QuorateError({
    code: 'backup-unreadable',
    message: `${url} holds no backup of a server`,
    hint: 'Give the --snapshot-store of the lost server, with its prefix.',
  });

const wrongKey = (url: string) =>
  new QuorateError({
    code: 'wrong-key',
    message: `the key in --key opens nothing in ${url}`,
    hint: 'Give the backup.key of that server, or the key of one of its --backup-recipient. Nothing was changed.',
  });

/** The decrypted file is deleted as soon as it is open, since it holds the secret. */
async function openDecrypted(content: AsyncIterable<Uint8Array>): Promise<Backup> {
  const folder = await mkdtemp(join(tmpdir(), 'quorate-backup-'));
  try {
    const path = join(folder, 'server.backup');
    await writeFile(path, content, { mode: 0o600 });
    return await openBackup(path);
  } finally {
    await rm(folder, { recursive: true });
  }
}

/** Opens the newest backup in a bucket. `restoreKeys` writes the bucket's keys into the new server's folder. */
export async function openFromBucket(location: BucketUrl, keyFile: string, signal: AbortSignal) {
  const given = await readKeyFile(keyFile);
  if (!given) throw new QuorateError(keyUnreadable('does not exist'));
  const bucket = new S3Bucket(location, signal);
  try {
    const [newest] = parseBackupNames((await bucket.list(BACKUPS)).map(({ key }) => key));
    if (!newest) throw noBackup(bucket.url);
    const keyrings = await readKeyrings(bucket, given.identities);
    const identities = [...new Set(keyrings.flatMap((keyring) => keyring.identities))];
    if (identities.length === 0) throw wrongKey(bucket.url);
    const content = await bucket.get(newest.key);
    if (!content) throw noBackup(bucket.url);
    const decrypter = createDecrypter([...given.identities, ...identities]);
    const backup = await openDecrypted(decryptStream(decrypter, content, `${bucket.url}/${newest.key}`));
    return { backup, restoreKeys: (dir: string) => writeRecoveredKeys(dir, identities) };
  } finally {
    bucket.close();
  }
}
