import { buffer } from 'node:stream/consumers';
import { hasCode, type Reason } from '../../../../../shared/contracts/errors.ts';
import { TIMING } from '../../../../../shared/contracts/timing.ts';
import { sleep } from '../../../../../shared/runtime/clock.ts';
import { ignore } from '../../../../../shared/runtime/ignore.ts';
import { KeyedMutex } from '../../../../../shared/runtime/keyed-mutex.ts';
import { backoffMs } from '../../../../../shared/runtime/random.ts';
import type { Runtime } from '../../../../../shared/runtime/runtime.ts';
import { toReason } from '../../store.ts';
import { decryptStream, encryptStream } from './age.ts';
import { Keyring, type KeyringOptions, type OpenKeyring } from './keyring.ts';
import type { ListedObject, S3Bucket } from './s3.ts';

const ENDING = '.age';
/** How often an idle server looks at the keyrings, which also shows that the bucket still answers. */
const CHECK_MS = 10 * 60_000;
/** A write of up to this size that takes this long counts as an outage. */
const SLOW = { bytes: 1024 ** 2, ms: 5000 };
export const BUCKET_BACKOFF = { firstMs: 250, maxMs: 5000 };

/** A bucket in which every object is encrypted. Its keys leave out the ending `.age`. */
export class EncryptedBucket {
  readonly url: string;
  /** Why the last request failed. While it is set, callers that have another way do not wait for the bucket. */
  failure: Reason | undefined;
  readonly #s3: S3Bucket;
  readonly #keyring: Keyring;
  readonly #activeSecret: () => string;
  readonly #runtime: Runtime;
  readonly #mutex = new KeyedMutex();
  /** When each small write that is under way began, oldest first. */
  readonly #writes = new Set<{ startedAt: number }>();
  #keys: OpenKeyring | undefined;
  #syncedAt = -Infinity;

  constructor(s3: S3Bucket, options: KeyringOptions, runtime: Runtime) {
    this.url = s3.url;
    this.#s3 = s3;
    this.#keyring = new Keyring(s3, options, runtime.log);
    this.#activeSecret = () => options.secrets()[0].id;
    this.#runtime = runtime;
  }

  /** An id that is new if the bucket has been emptied. It is undefined until the bucket has answered once. */
  get storeId(): string | undefined {
    return this.#keys?.store;
  }

  /** A store that hangs shows here long before a request has used up its attempts. */
  get isSlow(): boolean {
    const [oldest] = this.#writes;
    return oldest !== undefined && this.#runtime.clock.now() - oldest.startedAt > SLOW.ms;
  }

  #write<T>(bytes: number, work: (keys: OpenKeyring) => Promise<T>): Promise<T> {
    const write = { startedAt: this.#runtime.clock.now() };
    if (bytes > 0 && bytes <= SLOW.bytes) this.#writes.add(write);
    return this.#use(work).finally(() => this.#writes.delete(write));
  }

  #noteFailure(error: unknown): void {
    const { log, signal } = this.#runtime;
    if (signal.aborted) return;
    const reason = toReason(error, log);
    if (!this.failure) log.warn({ code: reason.code, hint: reason.hint }, reason.message);
    this.failure = reason;
  }

  /** Returns keys that are for the present secret, and are known to be in the bucket. */
  #openKeys(maxAgeMs = Infinity): Promise<OpenKeyring> {
    const { clock, log } = this.#runtime;
    return this.#mutex.run('', async () => {
      if (this.#keys?.secret === this.#activeSecret() && clock.now() - this.#syncedAt < maxAgeMs)
        return this.#keys;
      try {
        this.#keys = await this.#keyring.sync();
      } catch (error) {
        this.#noteFailure(error);
        throw error;
      }
      if (this.failure) log.info(`${this.url} answers again`);
      this.failure = undefined;
      this.#syncedAt = clock.now();
      return this.#keys;
    });
  }

  async #use<T>(work: (keys: OpenKeyring) => Promise<T>): Promise<T> {
    const keys = this.#keys?.secret === this.#activeSecret() ? this.#keys : await this.#openKeys();
    return work(keys).catch((error) => {
      if (hasCode(error, 'snapshot-store-unavailable')) this.#noteFailure(error);
      throw error;
    });
  }

  list = (prefix: string, startAfter?: string): Promise<ListedObject[]> =>
    this.#use(async () =>
      (await this.#s3.list(prefix, startAfter))
        .filter(({ key }) => key.endsWith(ENDING))
        .map(({ key, etag }) => ({ key: key.slice(0, -ENDING.length), etag })),
    );

  put = (key: string, content: Uint8Array | string): Promise<unknown> =>
    this.#write(content.length, async ({ encrypter }) =>
      this.#s3.put(key + ENDING, await encrypter.encrypt(content)),
    );

  putStream = (key: string, content: AsyncIterable<Uint8Array>, bytes: number): Promise<unknown> =>
    this.#write(bytes, async ({ encrypter }) => {
      const encrypted = await encryptStream(encrypter, content, bytes);
      return this.#s3.putStream(key + ENDING, encrypted.stream, encrypted.bytes);
    });

  /** Returns undefined if there is no such object. The stream fails with `object-unreadable` if that is damaged. */
  getStream = (key: string): Promise<AsyncIterable<Uint8Array> | undefined> =>
    this.#use(async ({ decrypter }) => {
      const content = await this.#s3.get(key + ENDING);
      return content && decryptStream(decrypter, content, `${this.url}/${key}${ENDING}`);
    });

  async get(key: string): Promise<Buffer | undefined> {
    const content = await this.getStream(key);
    return content && buffer(content);
  }

  delete = (key: string): Promise<unknown> => this.#use(() => this.#s3.delete(key + ENDING));

  /** Follows rotations of the secret, and finds out when an outage has ended. */
  async run(): Promise<void> {
    const { clock, random, signal } = this.#runtime;
    for (let failures = 0; !signal.aborted; failures = this.failure ? failures + 1 : 0) {
      // A failure is kept in `failure`, which is how it is reported and retried.
      await this.#openKeys(this.failure ? 0 : CHECK_MS).catch(ignore);
      await sleep(
        clock,
        this.failure ? backoffMs(BUCKET_BACKOFF, failures + 1, random) : TIMING.sweepMs,
        signal,
      );
    }
    this.#s3.close();
  }
}
