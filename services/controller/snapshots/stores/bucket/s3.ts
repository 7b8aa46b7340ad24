import { IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';
import { paginateListObjectsV2, S3 } from '@aws-sdk/client-s3';
import { Upload } from '@aws-sdk/lib-storage';
import type { BucketUrl } from '../../../../../shared/contracts/bucket.ts';
import { errnoCode, errorMessage, QuorateError } from '../../../../../shared/contracts/errors.ts';
import { storeUnavailable } from '../../../../../shared/reasons/bucket.ts';
import { childController } from '../../../../../shared/runtime/abort.ts';
import { ignore } from '../../../../../shared/runtime/ignore.ts';

/** S3 takes at most 10,000 parts, each but the last of at least 5 MiB. An upload holds about four in memory. */
const PARTS = { most: 10_000, leastBytes: 8 * 1024 ** 2, atOnce: 2 };
/** The library tries each request three times. A body may pause for longer, since its reader may be the slow one. */
const TIMEOUTS = { connectionTimeout: 5000, socketTimeout: 15_000, bodyMs: 60_000 };

export const choosePartBytes = (bytes: number): number =>
  Math.max(PARTS.leastBytes, Math.ceil(bytes / PARTS.most));

export interface ListedObject {
  key: string;
  /** This changes whenever the object does. */
  etag: string | undefined;
}

function createClient(): S3 {
  // This notice about later releases of the library is for Quorate's maintainers, and would break a log in JSON.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  const { AWS_REGION, AWS_DEFAULT_REGION, AWS_ENDPOINT_URL, AWS_ENDPOINT_URL_S3 } = process.env;
  const fromProfile = new S3().config.region;
  return new S3({
    // A bucket in another region is found by its redirect, and most compatible stores accept any region.
    region: AWS_REGION || AWS_DEFAULT_REGION || (() => fromProfile().catch(() => 'us-east-1')),
    followRegionRedirects: true,
    // A store of one's own rarely has a DNS name for each bucket.
    forcePathStyle: Boolean(AWS_ENDPOINT_URL_S3 || AWS_ENDPOINT_URL),
    // The signature already covers each body, and many compatible stores refuse the newer checksums.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    requestHandler: TIMEOUTS,
  });
}

/** The objects under one prefix of an S3 bucket. Keys are relative to it, and every failure is a `QuorateError`. */
export class S3Bucket {
  readonly url: string;
  readonly #client = createClient();
  readonly #bucket: string;
  readonly #prefix: string;
  readonly #signal: AbortSignal;

  constructor({ url, bucket, prefix }: BucketUrl, signal: AbortSignal) {
    this.url = url;
    this.#bucket = bucket;
    this.#prefix = prefix;
    this.#signal = signal;
  }

  #object = (key: string) => ({ Bucket: this.#bucket, Key: this.#prefix + key });

  #translate(error: unknown): QuorateError {
    if (error instanceof QuorateError) return error;
    const name = errnoCode(error) ?? (error instanceof Error ? error.name : 'Error');
    return new QuorateError(storeUnavailable(this.url, name, errorMessage(error)), { cause: error });
  }

  async #send<T>(work: (ending: AbortController) => Promise<T>): Promise<T> {
    const ending = childController(this.#signal);
    try {
      return await work(ending);
    } catch (error) {
      throw this.#translate(error);
    } finally {
      ending.abort();
    }
  }

  /** Lists the keys with a prefix in order, from after `startAfter` on. S3 gives at most 1,000 at a time. */
  list = (prefix: string, startAfter?: string): Promise<ListedObject[]> =>
    this.#send(async ({ signal }) => {
      const request = {
        Bucket: this.#bucket,
        Prefix: this.#prefix + prefix,
        StartAfter: startAfter && this.#prefix + startAfter,
      };
      const objects: ListedObject[] = [];
      for await (const page of paginateListObjectsV2({ client: this.#client }, request, {
        abortSignal: signal,
      }))
        for (const { Key = '', ETag } of page.Contents ?? [])
          objects.push({ key: Key.slice(this.#prefix.length), etag: ETag });
      return objects;
    });

  put = (key: string, body: Uint8Array): Promise<unknown> =>
    this.#send(({ signal }) =>
      this.#client.putObject({ ...this.#object(key), Body: body }, { abortSignal: signal }),
    );

  /** The object appears only if `body` ends without an error. `bytes` is its length, or 0 if that is not known. */
  putStream = (key: string, body: AsyncIterable<Uint8Array>, bytes: number): Promise<unknown> =>
    this.#send(async (abortController) => {
      // A failure is ignored, since this only saves room and the credentials may lack the right to do it.
      if (bytes > PARTS.leastBytes) await this.#abortUploads(key, abortController.signal).catch(ignore);
      const params = { ...this.#object(key), Body: Readable.from(body, { objectMode: false }) };
      const options = { partSize: choosePartBytes(bytes), queueSize: PARTS.atOnce, abortController };
      return new Upload({ client: this.#client, params, ...options })
        .done()
        .finally(() => params.Body.destroy());
    });

  /** The parts of an upload whose server was killed are kept, and charged for, until the upload is aborted. */
  async #abortUploads(key: string, abortSignal: AbortSignal): Promise<void> {
    const { Bucket, Key } = this.#object(key);
    const { Uploads = [] } = await this.#client.listMultipartUploads(
      { Bucket, Prefix: Key },
      { abortSignal },
    );
    for (const { UploadId } of Uploads)
      await this.#client.abortMultipartUpload({ Bucket, Key, UploadId }, { abortSignal });
  }

  /** Returns undefined if there is no such object. */
  async get(key: string): Promise<AsyncIterable<Uint8Array> | undefined> {
    try {
      const { Body } = await this.#client.getObject(this.#object(key), { abortSignal: this.#signal });
      if (!(Body instanceof IncomingMessage)) throw new Error('the answer has no body');
      return this.#readBody(
        Body.setTimeout(TIMEOUTS.bodyMs, () => Body.destroy(new Error('the answer has stalled'))),
      );
    } catch (error) {
      if (error instanceof Error && error.name === 'NoSuchKey') return undefined;
      throw this.#translate(error);
    }
  }

  async *#readBody(body: IncomingMessage): AsyncIterable<Uint8Array> {
    try {
      yield* body;
    } catch (error) {
      throw this.#translate(error);
    }
  }

  /** It is no error if there is no such object. */
  delete = (key: string): Promise<unknown> =>
    this.#send(({ signal }) => this.#client.deleteObject(this.#object(key), { abortSignal: signal }));

  close(): void {
    this.#client.destroy();
  }
}
