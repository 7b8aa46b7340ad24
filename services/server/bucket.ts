import type { Destination } from '../../shared/bus/nats/login.ts';
import type { BucketUrl } from '../../shared/contracts/bucket.ts';
import { UsageError } from '../../shared/contracts/errors.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import type { SecretStore } from '../access/secret/store.ts';
import { createEncrypter } from '../controller/snapshots/stores/bucket/age.ts';
import { EncryptedBucket } from '../controller/snapshots/stores/bucket/bucket.ts';
import type { KeyringOptions } from '../controller/snapshots/stores/bucket/keyring.ts';
import { S3Bucket } from '../controller/snapshots/stores/bucket/s3.ts';
import { BucketStore } from '../controller/snapshots/stores/bucket/store.ts';
import type { FileStore } from '../controller/snapshots/stores/files.ts';
import { ScheduledBackup } from './backup/scheduled.ts';
import type { ControlPlane } from './control-plane.ts';

interface Options {
  location: BucketUrl;
  recipients: string[];
  dir: string;
  secrets: SecretStore;
  locate: () => Promise<Destination>;
  /** A server that has joined another's bus lacks the files of a backup, and leaves that to the other. */
  backsUp: boolean;
}

export function checkRecipients(recipients: string[]): void {
  try {
    createEncrypter(recipients);
  } catch {
    // The message does not repeat the value, which may be a private key.
    throw new UsageError(
      'a --backup-recipient is not a public key of age',
      'Give the line that begins with "age1", from: age-keygen -y KEYFILE',
    );
  }
}

/** Opens the server's bucket, and starts its own backups. Returns a function that makes its snapshot store. */
export async function startBucket(services: ControlPlane, options: Options) {
  const { location, recipients, dir, secrets, locate, backsUp } = options;
  const keys: KeyringOptions = {
    dir,
    recipients,
    secrets: () => [secrets.active(), secrets.secret, secrets.secret.retiring ?? secrets.secret],
  };
  const bus = backsUp ? services.openBus(locate, 'backup') : undefined;
  const { bucket, backup } = await services.start({ service: 'bucket' }, (runtime) => {
    const bucket = new EncryptedBucket(new S3Bucket(location, runtime.signal), keys, runtime);
    const backup = bus && new ScheduledBackup({ dir, secret: () => secrets.secret, bus, bucket }, runtime);
    return { bucket, backup, stopped: Promise.all([bucket.run(), backup?.run()]) };
  });
  return (local: FileStore, runtime: Runtime) =>
    new BucketStore(local, bucket, runtime, () => backup?.warnings ?? []);
}
