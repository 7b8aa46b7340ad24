import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { describe } from './source.ts';

/** A slow link may take as long as it needs; only one that has gone quiet is given up. */
const STALL_TIMEOUT_MS = 30_000;

/** Saves a URL to a file and gives the SHA-256 of what arrived. */
export async function download(url: string, file: string, signal?: AbortSignal): Promise<string> {
  signal?.throwIfAborted();
  const abort = new AbortController();
  const cancel = () => abort.abort(signal?.reason);
  const stall = () => abort.abort(new Error(`nothing arrived for ${STALL_TIMEOUT_MS / 1000} s`));
  const stallTimer = setTimeout(stall, STALL_TIMEOUT_MS);
  signal?.addEventListener('abort', cancel);
  const hash = createHash('sha256');

  async function* hashed(body: AsyncIterable<Uint8Array>) {
    for await (const chunk of body) {
      stallTimer.refresh();
      hash.update(chunk);
      yield chunk;
    }
  }

  try {
    const response = await fetch(url, { signal: abort.signal });
    if (!response.ok || !response.body) {
      await response.body?.cancel();
      throw new Error(`HTTP ${response.status}`);
    }
    await pipeline(hashed(response.body), createWriteStream(file));
    return hash.digest('hex');
  } catch (error) {
    throw new Error(`${url}: ${describe(error)}`);
  } finally {
    clearTimeout(stallTimer);
    signal?.removeEventListener('abort', cancel);
  }
}
