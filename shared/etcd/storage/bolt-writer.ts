// This file writes a new bbolt database from sorted items. Each tree is built from its leaves up, in one pass.

import type { FileHandle } from 'node:fs/promises';
import { BOLT, type Item } from './bolt.ts';

const WRITE_BYTES = 1024 ** 2;
/** The flag of an item whose value is a bucket. */
const BUCKET_ITEM = 1;
/** With this in place of a list of free pages, bbolt finds them itself. etcd's own databases have no list either. */
const NO_FREELIST = 2n ** 64n - 1n;
/** bbolt asserts that a branch has at least this many children. */
const LEAST_ITEMS = 2;

export type Items = AsyncIterable<Item[]> | Iterable<Item[]>;

/** The items of one level of a tree that have no page yet. Level 0 is the leaves. */
interface Level {
  items: Item[];
  bytes: number;
}

const itemBytes = ({ key, value }: Item, depth: number): number =>
  BOLT.elementBytes + key.length + (depth === 0 ? value.length : 0);

const fnv1a = (bytes: Buffer): bigint =>
  bytes.reduce(
    (hash, byte) => BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n),
    0xcbf29ce484222325n,
  );

export class BoltWriter {
  readonly #file: FileHandle;
  readonly #pageBytes: number;
  readonly #buckets: Item[] = [];
  readonly #unwritten: Buffer[] = [];
  /** The first two pages name the root, and so are written last. */
  #writtenPages = 2;
  #pages = 2;

  constructor(file: FileHandle, pageBytes: number) {
    this.#file = file;
    this.#pageBytes = pageBytes;
  }

  /** Buckets must be written in the order of their names, and items in the order of their keys. */
  async writeBucket(name: Buffer, items: Items): Promise<void> {
    this.#buckets.push({ key: name, value: await this.#writeTree(items, 0) });
  }

  async finish(): Promise<void> {
    const root = await this.#writeTree([this.#buckets], BUCKET_ITEM);
    await this.#flush();
    for (const id of [0, 1]) {
      const page = Buffer.alloc(this.#pageBytes);
      page.writeBigUInt64LE(BigInt(id), 0);
      page.writeUInt16LE(BOLT.pageFlags.meta, 8);
      page.writeUInt32LE(BOLT.magic, 16);
      page.writeUInt32LE(BOLT.version, 20);
      page.writeUInt32LE(this.#pageBytes, 24);
      page.set(root, 32);
      page.writeBigUInt64LE(NO_FREELIST, 48);
      page.writeBigUInt64LE(BigInt(this.#pages), 56);
      // A transaction's number decides which of the two pages it is written to.
      page.writeBigUInt64LE(BigInt(id), 64);
      page.writeBigUInt64LE(fnv1a(page.subarray(16, 72)), 72);
      await this.#write(page, id);
    }
  }

  /** Returns the header of a bucket with these items. */
  async #writeTree(batches: Items, flags: number): Promise<Buffer> {
    const levels: Level[] = [{ items: [], bytes: BOLT.pageHeaderBytes }];
    const add = (item: Item, depth: number) => {
      const level = levels[depth] ?? { items: [], bytes: BOLT.pageHeaderBytes };
      levels[depth] = level;
      const isFull = this.#countPages(level.bytes + itemBytes(item, depth)) > this.#countPages(level.bytes);
      // A full branch leaves an item to the next, which then has enough even if it is the last.
      const held = depth === 0 ? 0 : LEAST_ITEMS - 1;
      if (isFull && level.items.length - held >= LEAST_ITEMS) {
        const full = level.items.splice(0, level.items.length - held);
        level.bytes -= full.reduce((sum, it) => sum + itemBytes(it, depth), 0);
        add(this.#addPage(full, depth, flags), depth + 1);
      }
      level.items.push(item);
      level.bytes += itemBytes(item, depth);
    };
    for await (const batch of batches) {
      for (const item of batch) add(item, 0);
      if ((this.#pages - this.#writtenPages) * this.#pageBytes >= WRITE_BYTES) await this.#flush();
    }
    const header = Buffer.alloc(BOLT.bucketHeaderBytes);
    for (const [depth, { items }] of levels.entries()) {
      const pointer = this.#addPage(items, depth, flags);
      if (depth === levels.length - 1) header.set(pointer.value);
      else add(pointer, depth + 1);
    }
    return header;
  }

  #countPages = (bytes: number): number => Math.ceil(bytes / this.#pageBytes);

  /** Returns the item by which a branch points to the new page. */
  #addPage(items: Item[], depth: number, flags: number): Item {
    const pages = this.#countPages(
      BOLT.pageHeaderBytes + items.reduce((sum, it) => sum + itemBytes(it, depth), 0),
    );
    const page = Buffer.alloc(pages * this.#pageBytes);
    page.writeBigUInt64LE(BigInt(this.#pages), 0);
    page.writeUInt16LE(depth === 0 ? BOLT.pageFlags.leaf : BOLT.pageFlags.branch, 8);
    page.writeUInt16LE(items.length, 10);
    page.writeUInt32LE(pages - 1, 12);
    let end = BOLT.pageHeaderBytes + items.length * BOLT.elementBytes;
    for (const [index, item] of items.entries()) {
      const { key, value } = item;
      const at = BOLT.pageHeaderBytes + index * BOLT.elementBytes;
      const fields = depth === 0 ? [flags, end - at, key.length, value.length] : [end - at, key.length];
      for (const [place, field] of fields.entries()) page.writeUInt32LE(field, at + 4 * place);
      page.set(key, end);
      page.set(value, depth === 0 ? end + key.length : at + 8);
      end += itemBytes(item, depth) - BOLT.elementBytes;
    }
    this.#unwritten.push(page);
    this.#pages += pages;
    // These are copies, so that the page and the items' source can be freed.
    return { key: Buffer.from(items[0]?.key ?? []), value: Buffer.from(page.subarray(0, 8)) };
  }

  async #flush(): Promise<void> {
    await this.#write(Buffer.concat(this.#unwritten.splice(0)), this.#writtenPages);
    this.#writtenPages = this.#pages;
  }

  /** On a full disk, a write stores what fits, and only the next one fails. */
  async #write(bytes: Buffer, page: number): Promise<void> {
    for (let at = 0; at < bytes.length; )
      at += (await this.#file.write(bytes, at, bytes.length - at, page * this.#pageBytes + at)).bytesWritten;
  }
}
