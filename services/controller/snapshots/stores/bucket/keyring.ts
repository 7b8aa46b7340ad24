// Each object is encrypted to the server's key, which is derived from its secret, and to the backup key, of which the
// server needs only the public half. The bucket also holds keyrings, which are encrypted in the same way. A keyring has
// the server's keys from all earlier secrets, so a rotation loses nothing, and the backup key alone opens everything.

import { createHash, randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { type Decrypter, type Encrypter, generateIdentity, identityToRecipient } from 'age-encryption';
import * as z from 'zod';
import { hasCode, QuorateError } from '../../../../../shared/contracts/errors.ts';
import { Count, Id } from '../../../../../shared/contracts/names.ts';
import { parseBody } from '../../../../../shared/contracts/parse.ts';
import type { Secret } from '../../../../../shared/pki/secret.ts';
import { storeForeign } from '../../../../../shared/reasons/bucket.ts';
import { createFile, readJson, writeJson } from '../../../../../shared/runtime/files.ts';
import type { Log } from '../../../../../shared/runtime/runtime.ts';
import { createDecrypter, createEncrypter, decryptWhole, deriveIdentity, readKeyFile } from './age.ts';
import type { S3Bucket } from './s3.ts';

const BACKUP_KEY_FILE = 'backup.key';
const KEYRING_FILE = 'keyring.json';
const KEYRINGS = 'keys/';

const Keys = z.object({
  v: z.literal(1),
  /** The server's private keys. */
  identities: z.array(z.string()),
  /** The public halves of the backup key. Servers that first start at the same moment each make one. */
  recipients: z.array(z.string()),
  /** This rises when the operator replaces the backup key. */
  generation: Count,
});
type Keys = z.infer<typeof Keys>;

/** `ownKey` is the public half of the key file that this server last saw in its folder. */
const LocalKeyring = Keys.extend({ ownKey: z.string().optional() });
/** `store` is new when a bucket is first used or has been emptied. */
const StoredKeyring = Keys.extend({ store: Id });
type StoredKeyring = z.infer<typeof StoredKeyring>;

const NO_KEYS: Keys = { v: 1, identities: [], recipients: [], generation: 0 };

const union = (...lists: string[][]): string[] => [...new Set(lists.flat())].sort();

function mergeRecipients(all: Keys[]): Pick<Keys, 'recipients' | 'generation'> {
  const generation = Math.max(...all.map((keys) => keys.generation));
  const newest = all.filter((keys) => keys.generation === generation);
  return { generation, recipients: union(...newest.map(({ recipients }) => recipients)) };
}

/** Reads the bucket's keyrings. Those that the keys do not open are left out. */
export async function readKeyrings(
  bucket: S3Bucket,
  identities: string[],
  keys?: string[],
): Promise<StoredKeyring[]> {
  const all = keys ?? (await bucket.list(KEYRINGS)).map(({ key }) => key);
  const opened: StoredKeyring[] = [];
  for (const key of all) {
    const content = await bucket.get(key);
    if (!content) continue;
    const text = await decryptWhole(createDecrypter(identities), content, key).catch((error) =>
      hasCode(error, 'object-unreadable') ? undefined : Promise.reject(error),
    );
    const keyring = parseBody(StoredKeyring, text?.toString() ?? '', Infinity);
    if (keyring.ok) opened.push(keyring.value);
  }
  return opened;
}

/** Gives a restored server its earlier keys, which may include some from a rotation after its last backup. */
export const writeRecoveredKeys = (dir: string, identities: string[]): Promise<void> =>
  writeJson(join(dir, KEYRING_FILE), { ...NO_KEYS, identities });

export interface KeyringOptions {
  /** The server's folder. */
  dir: string;
  /** The secret that new keys come from, and then any other that a rotation has in use. */
  secrets(): [Secret, ...Secret[]];
  /** The operator's own recipients. */
  recipients: string[];
}

/** The keys with which a server reads and writes a bucket. */
export interface OpenKeyring {
  secret: string;
  store: string;
  encrypter: Encrypter;
  decrypter: Decrypter;
}

/** Brings a server's keys and those in its bucket into line. Calls must not overlap. */
export class Keyring {
  readonly #bucket: S3Bucket;
  readonly #options: KeyringOptions;
  readonly #log: Log;
  /** The keyrings as last read. They are read again only when the list of them, or the secret, has changed. */
  #read: { stamp: string; all: StoredKeyring[]; current: StoredKeyring[] } | undefined;

  constructor(bucket: S3Bucket, options: KeyringOptions, log: Log) {
    this.#bucket = bucket;
    this.#options = options;
    this.#log = log;
  }

  async #update(change: (keys: z.infer<typeof LocalKeyring>) => z.infer<typeof LocalKeyring>) {
    const path = join(this.#options.dir, KEYRING_FILE);
    const before = (await readJson(path, LocalKeyring)) ?? NO_KEYS;
    const after = change(before);
    if (JSON.stringify(after) !== JSON.stringify(before)) await writeJson(path, after);
    return after;
  }

  /** Stores the keys of the present secrets in the server's folder. This needs no bucket, and so no outage can lose one. */
  #remember = () =>
    this.#update((keys) => ({
      ...keys,
      identities: union(keys.identities, this.#options.secrets().map(deriveIdentity)),
    }));

  async #readStored(names: string[], active: Secret, { identities }: Keys) {
    const stamp = [active.id, ...names].join();
    if (this.#read?.stamp !== stamp) {
      const all = await readKeyrings(this.#bucket, identities, names);
      // Whoever has a retired secret could write a keyring for it, so only the others may name recipients.
      const current = await readKeyrings(this.#bucket, [deriveIdentity(active)], names);
      this.#read = { stamp, all, current };
    }
    return this.#read;
  }

  async #createBackupKey(path: string): Promise<void> {
    const identity = await generateIdentity();
    const heading = `# This key opens every backup in ${this.#bucket.url}\n# public key: ${await identityToRecipient(identity)}`;
    await createFile(path, `${heading}\n${identity}\n`);
    this.#log.warn(
      `made ${path}: move it to a safe place off this machine, since nothing else can open the backups once the server is lost`,
    );
  }

  /** Reads the key file in the server's folder. It makes one first if no backup key is known anywhere. */
  async #readBackupKey({ recipients }: Keys) {
    const path = join(this.#options.dir, BACKUP_KEY_FILE);
    const found = await readKeyFile(path);
    if (found || recipients.length > 0) return found;
    await this.#createBackupKey(path);
    return readKeyFile(path);
  }

  async sync(): Promise<OpenKeyring> {
    const [active] = this.#options.secrets();
    const remembered = await this.#remember();
    const names = (await this.#bucket.list(KEYRINGS)).map(({ key }) => key);
    const { all, current } = await this.#readStored(names, active, remembered);
    if (names.length > 0 && all.length === 0) throw new QuorateError(storeForeign(this.#bucket.url));

    const known = { ...remembered, ...mergeRecipients([remembered, ...current]) };
    const own = (await this.#readBackupKey(known))?.recipients;
    const isReplaced =
      own && own.join() !== remembered.ownKey && !own.every((it) => known.recipients.includes(it));
    const { ownKey: _, ...keys } = await this.#update(() => ({
      ...known,
      identities: union(known.identities, ...all.map(({ identities }) => identities)),
      ...(isReplaced && { recipients: union(own), generation: known.generation + 1 }),
      ownKey: own?.join() ?? remembered.ownKey,
    }));

    const store = all.map((it) => it.store).sort()[0] ?? randomUUID();
    const recipients = union(
      [await identityToRecipient(deriveIdentity(active))],
      keys.recipients,
      this.#options.recipients,
    );
    const encrypter = createEncrypter(recipients);
    const content = JSON.stringify({ ...keys, store } satisfies StoredKeyring);
    const digest = createHash('sha256').update(content).update(recipients.join()).digest('hex');
    const name = `${KEYRINGS}${digest.slice(0, 16)}.json.age`;
    if (!names.includes(name)) {
      await this.#bucket.put(name, await encrypter.encrypt(content));
      this.#log.info(
        `backups in ${this.#bucket.url} are encrypted to this server's key, and to ${[...keys.recipients, ...this.#options.recipients].join(', ')}`,
      );
    }
    return { secret: active.id, store, encrypter, decrypter: createDecrypter(keys.identities) };
  }
}
