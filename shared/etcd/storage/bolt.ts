// A snapshot is etcd's bbolt database: a tree of pages, whose root the newer of the first two pages names.

import { type FileHandle, open } from 'node:fs/promises';
import { bytesAt } from '../../runtime/files.ts';
import { parseMinor } from '../version.ts';

const MAGIC = 0xed0cdaed;
const PAGE_HEADER_BYTES = 16;
const ELEMENT_BYTES = 16;
const BUCKET_HEADER_BYTES = 16;
const META_BYTES = PAGE_HEADER_BYTES + 64;
const BRANCH_PAGE = 1;
/** The pages that are looked at here are small and near the root. These end a walk through damaged ones. */
const MAX_PAGE_BYTES = 2 ** 20;
const MAX_DEPTH = 16;

async function metaOf(file: FileHandle) {
  const at = async (position: number) => {
    const page = await bytesAt(file, position, META_BYTES);
    if (page.length < META_BYTES || page.readUInt32LE(16) !== MAGIC)
      throw new Error('it is not an etcd database');
    const number = (offset: number) => Number(page.readBigUInt64LE(offset));
    return { pageBytes: page.readUInt32LE(24), root: number(32), pages: number(56), transaction: number(64) };
  };
  const first = await at(0);
  const second = await at(first.pageBytes);
  return second.transaction > first.transaction ? second : first;
}

async function withFile<T>(path: string, work: (file: FileHandle) => Promise<T>): Promise<T> {
  const file = await open(path, 'r');
  return work(file).finally(() => file.close());
}

/** How much of a closed database file is in use. The rest is room to grow, which a snapshot leaves out. */
export const usedBytesOf = (path: string): Promise<number> =>
  withFile(path, metaOf).then(({ pages, pageBytes }) => pages * pageBytes);

/** The text under a key of one of the database's buckets. */
const valueIn = (path: string, bucketName: string, name: string): Promise<string | undefined> =>
  withFile(path, async (file) => {
    const { pageBytes, root } = await metaOf(file);
    const pageOf = async (id: number) => {
      const overflow = (await bytesAt(file, id * pageBytes, PAGE_HEADER_BYTES)).readUInt32LE(12);
      return bytesAt(file, id * pageBytes, Math.min(MAX_PAGE_BYTES, (1 + overflow) * pageBytes));
    };
    const find = async (page: Buffer, key: string, depth = 0): Promise<Buffer | undefined> => {
      const isBranch = page.readUInt16LE(8) === BRANCH_PAGE;
      let child: number | undefined;
      for (let index = 0; index < page.readUInt16LE(10); index++) {
        const element = page.subarray(PAGE_HEADER_BYTES + index * ELEMENT_BYTES);
        const start = element.readUInt32LE(isBranch ? 0 : 4);
        const end = start + element.readUInt32LE(isBranch ? 4 : 8);
        const order = element.subarray(start, end).compare(Buffer.from(key));
        if (isBranch && order <= 0) child = Number(element.readBigUInt64LE(8));
        if (!isBranch && order === 0) return element.subarray(end, end + element.readUInt32LE(12));
      }
      return child === undefined || depth > MAX_DEPTH ? undefined : find(await pageOf(child), key, depth + 1);
    };
    const bucket = await find(await pageOf(root), bucketName);
    if (!bucket) return undefined;
    // A small bucket has no page of its own, and follows its header.
    const id = Number(bucket.readBigUInt64LE(0));
    const page = id === 0 ? bucket.subarray(BUCKET_HEADER_BYTES) : await pageOf(id);
    return (await find(page, name))?.toString();
  });

/**
 * The minor version of etcd, such as `3.6`, that a snapshot is of, if it says. That of its storage follows that of its
 * cluster by some seconds, also on the way down, and an etcd refuses the file if either is later than itself.
 */
export async function dataVersionOf(path: string): Promise<string | undefined> {
  const found = [
    await valueIn(path, 'cluster', 'clusterVersion'),
    await valueIn(path, 'meta', 'storageVersion'),
  ];
  const minors = found.flatMap((version) => parseMinor(version) ?? []);
  return minors.length > 0 ? `3.${Math.max(...minors)}` : undefined;
}
