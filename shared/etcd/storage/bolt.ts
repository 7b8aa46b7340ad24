// This file reads etcd's bbolt database, which is a tree of pages. The newer of its first two pages names the root.

import type { FileHandle } from 'node:fs/promises';
import { bytesAt, withFile } from '../../runtime/files.ts';
import { parseMinor } from '../version.ts';

const MAGIC = 0xed0cdaed;
const PAGE_HEADER_BYTES = 16;
const ELEMENT_BYTES = 16;
const BUCKET_HEADER_BYTES = 16;
const META_BYTES = PAGE_HEADER_BYTES + 64;
const BRANCH_PAGE = 1;
/** The pages that are read here are small and near the root. These limits end a walk through a damaged file. */
const MAX_PAGE_BYTES = 2 ** 20;
const MAX_DEPTH = 16;

async function readMeta(file: FileHandle) {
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

/** Reads how much of a closed database file is in use. The rest is room to grow, which a snapshot leaves out. */
export const readUsedBytes = (path: string): Promise<number> =>
  withFile(path, readMeta).then(({ pages, pageBytes }) => pages * pageBytes);

/** Reads the text under a key in one of the database's buckets. */
const readValue = (path: string, bucketName: string, name: string): Promise<string | undefined> =>
  withFile(path, async (file) => {
    const { pageBytes, root } = await readMeta(file);
    const readPage = async (id: number) => {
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
      return child === undefined || depth > MAX_DEPTH
        ? undefined
        : find(await readPage(child), key, depth + 1);
    };
    const bucket = await find(await readPage(root), bucketName);
    if (!bucket) return undefined;
    // A small bucket has no page of its own, and follows its header.
    const id = Number(bucket.readBigUInt64LE(0));
    const page = id === 0 ? bucket.subarray(BUCKET_HEADER_BYTES) : await readPage(id);
    return (await find(page, name))?.toString();
  });

/**
 * Reads the minor version of etcd, such as `3.6`, that a snapshot belongs to, if the snapshot records one. The storage
 * version follows the cluster version by some seconds, also in a downgrade, and etcd refuses the file if either is
 * newer than itself. So this returns the newer of the two.
 */
export async function readDataVersion(path: string): Promise<string | undefined> {
  const found = [
    await readValue(path, 'cluster', 'clusterVersion'),
    await readValue(path, 'meta', 'storageVersion'),
  ];
  const minors = found.flatMap((version) => parseMinor(version) ?? []);
  return minors.length > 0 ? `3.${Math.max(...minors)}` : undefined;
}
