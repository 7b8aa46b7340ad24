// This file reads etcd's bbolt database, which is a tree of pages. The newer of its first two pages names the root.

import type { FileHandle } from 'node:fs/promises';
import { bytesAt } from '../../runtime/files.ts';
import { mapInOrder } from '../../runtime/map-in-order.ts';

export const BOLT = {
  magic: 0xed0cdaed,
  version: 2,
  pageHeaderBytes: 16,
  elementBytes: 16,
  bucketHeaderBytes: 16,
  metaBytes: 80,
  pageFlags: { branch: 1, leaf: 2, meta: 4 },
} as const;

/** No real tree is deeper, so this ends a walk through a damaged file. */
const MAX_DEPTH = 16;
const PAGES_AT_ONCE = 8;

/** A key with its value. In a branch page, the value is the id of the page that begins with that key. */
export interface Item {
  key: Buffer;
  value: Uint8Array;
}

interface Page {
  isBranch: boolean;
  items: { key: Buffer; value: Buffer }[];
}

function parsePage(bytes: Buffer): Page {
  const isBranch = bytes.readUInt16LE(8) === BOLT.pageFlags.branch;
  const items = Array.from({ length: bytes.readUInt16LE(10) }, (_, index) => {
    const at = BOLT.pageHeaderBytes + index * BOLT.elementBytes;
    const start = at + bytes.readUInt32LE(at + (isBranch ? 0 : 4));
    const end = start + bytes.readUInt32LE(at + (isBranch ? 4 : 8));
    const value = isBranch
      ? bytes.subarray(at + 8, at + 16)
      : bytes.subarray(end, end + bytes.readUInt32LE(at + 12));
    return { key: bytes.subarray(start, end), value };
  });
  return { isBranch, items };
}

async function readMeta(file: FileHandle, position: number) {
  const page = await bytesAt(file, position, BOLT.metaBytes);
  if (page.length < BOLT.metaBytes || page.readUInt32LE(16) !== BOLT.magic)
    throw new Error('it is not an etcd database');
  return {
    pageBytes: page.readUInt32LE(24),
    root: page.subarray(32, 48),
    pages: Number(page.readBigUInt64LE(56)),
    transaction: page.readBigUInt64LE(64),
  };
}

/** A database that nothing writes to. A bucket is given by its value in the root bucket. */
export class BoltReader {
  readonly pageBytes: number;
  /** How much of the file is in use. The rest is room to grow, which a snapshot leaves out. */
  readonly usedBytes: number;
  /** The bucket that holds all the others. */
  readonly root: Buffer;
  readonly #file: FileHandle;

  private constructor(file: FileHandle, { pageBytes, pages, root }: Awaited<ReturnType<typeof readMeta>>) {
    this.#file = file;
    this.pageBytes = pageBytes;
    this.usedBytes = pages * pageBytes;
    this.root = root;
  }

  static async open(file: FileHandle): Promise<BoltReader> {
    const first = await readMeta(file, 0);
    const second = await readMeta(file, first.pageBytes);
    return new BoltReader(file, second.transaction > first.transaction ? second : first);
  }

  /** Reads the page that a bucket or a branch item points to. A small bucket has none, and follows its own header. */
  async #readPage(pointer: Buffer, depth: number): Promise<Page> {
    const position = Number(pointer.readBigUInt64LE(0)) * this.pageBytes;
    if (position === 0) return parsePage(pointer.subarray(BOLT.bucketHeaderBytes));
    const first = await bytesAt(this.#file, position, this.pageBytes);
    const length = (1 + first.readUInt32LE(12)) * this.pageBytes;
    if (depth > MAX_DEPTH || position + length > this.usedBytes) throw new Error('its pages form no tree');
    return parsePage(length > first.length ? await bytesAt(this.#file, position, length) : first);
  }

  /** Returns the last item of a bucket whose key is `key` or less. Without `key`, that is its last item. */
  async floor(bucket: Buffer, key?: Buffer, depth = 0): Promise<Page['items'][number] | undefined> {
    const { isBranch, items } = await this.#readPage(bucket, depth);
    const item = items.findLast((it) => key === undefined || it.key.compare(key) <= 0);
    return item && isBranch ? this.floor(item.value, key, depth + 1) : item;
  }

  async get(bucket: Buffer | undefined, name: string): Promise<Buffer | undefined> {
    const item = bucket && (await this.floor(bucket, Buffer.from(name)));
    return item?.key.toString() === name ? item.value : undefined;
  }

  bucket = (name: string) => this.get(this.root, name);

  /** Yields a bucket's items in order, a page at a time. */
  async *walk(bucket: Buffer): AsyncGenerator<Page['items']> {
    yield* this.#walkPage(await this.#readPage(bucket, 0), 0);
  }

  async *#walkPage({ isBranch, items }: Page, depth: number): AsyncGenerator<Page['items']> {
    if (!isBranch) return yield items;
    const read = ({ value }: Page['items'][number]) => this.#readPage(value, depth + 1);
    for await (const child of mapInOrder(items, PAGES_AT_ONCE, read)) yield* this.#walkPage(child, depth + 1);
  }
}
