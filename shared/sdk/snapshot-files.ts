import { randomUUID } from 'node:crypto';
import {
  access,
  constants,
  type FileHandle,
  link,
  lstat,
  open,
  rename,
  rm,
  stat,
  writeFile,
} from 'node:fs/promises';
import { dirname } from 'node:path';
import { errnoCode, QuorateError, wrapSystemError } from '../contracts/errors.ts';
import { TRANSFER } from '../contracts/transfer.ts';
import { checkShape, deriveUploadId, HEAD_BYTES, Verifier } from '../etcd/snapshot-file.ts';
import { ifExists, syncFolder } from '../runtime/files.ts';

interface SnapshotFile {
  bytes: number;
  chunks: number;
  read(chunk: number): Promise<Buffer>;
}

async function readAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, position);
  return buffer.subarray(0, bytesRead);
}

/** Opens a local file for `use`. Throws if its first page and its length show that it is not a whole snapshot. */
export async function withSnapshotFile<T>(path: string, use: (file: SnapshotFile) => Promise<T>): Promise<T> {
  let file: FileHandle | undefined;
  try {
    const found = await stat(path);
    if (!found.isFile()) {
      throw new QuorateError({
        code: 'snapshot-invalid',
        message: `${path} is not an etcd snapshot: it is ${found.isDirectory() ? 'a folder' : 'no regular file'}`,
        hint: 'Give a file as "etcdctl snapshot save" wrote it.',
      });
    }
    const opened = await open(path, 'r');
    file = opened;
    checkShape(path, await readAt(opened, 0, HEAD_BYTES), found.size);
    return await use({
      bytes: found.size,
      chunks: Math.ceil(found.size / TRANSFER.chunkBytes),
      read: (chunk) => readAt(opened, chunk * TRANSFER.chunkBytes, TRANSFER.chunkBytes),
    });
  } catch (error) {
    throw wrapSystemError(error, {
      code: 'file-unreadable',
      message: `cannot read ${path}`,
      hint: 'Check the path and its permissions.',
    });
  } finally {
    await file?.close();
  }
}

/** Verifies a local snapshot file without a server, and returns the id that an upload of it would get. */
export const verifySnapshotFile = (path: string): Promise<{ id: string; bytes: number; sha256: string }> =>
  withSnapshotFile(path, async ({ chunks, read }) => {
    const verifier = new Verifier();
    for (let chunk = 0; chunk < chunks; chunk++) verifier.update(await read(chunk));
    const measured = verifier.finish(path);
    return { id: deriveUploadId(measured.sha256), ...measured };
  });

const fileInTheWay = (path: string, how = 'exists already') =>
  new QuorateError({
    code: 'file-in-the-way',
    message: `${path} ${how}`,
    hint: 'Name another file. --force replaces one that is a regular file. Nothing was written.',
  });

const unwritable = (error: unknown, path: string) =>
  wrapSystemError(error, {
    code: 'file-unwritable',
    message: `cannot write ${path}`,
    hint: 'Check that its folder exists, is yours and has room.',
  });

/** Throws unless a snapshot may be written to this path. */
export async function checkDestination(path: string, overwrite: boolean): Promise<void> {
  try {
    const found = await ifExists(lstat(path));
    if (found && !found.isFile()) throw fileInTheWay(path, 'is there, and is no regular file');
    if (found && !overwrite) throw fileInTheWay(path);
    await access(dirname(path), constants.W_OK);
  } catch (error) {
    throw unwritable(error, path);
  }
}

/** Writes a file atomically, readable only by its owner. */
export async function writeSnapshotFile(
  path: string,
  content: AsyncIterable<Uint8Array>,
  overwrite: boolean,
): Promise<void> {
  await checkDestination(path, overwrite);
  const draft = `${path}.${randomUUID().slice(0, 8)}.partial`;
  try {
    const file = await open(draft, 'wx', 0o600);
    try {
      await writeFile(file, content);
      await file.sync();
    } finally {
      await file.close();
    }
    await (overwrite ? rename(draft, path) : placeIfFree(draft, path));
    await syncFolder(dirname(path));
  } catch (error) {
    throw unwritable(error, path);
  } finally {
    await rm(draft, { force: true });
  }
}

async function placeIfFree(draft: string, path: string): Promise<void> {
  try {
    await link(draft, path);
  } catch (error) {
    if (errnoCode(error) === 'EEXIST') throw fileInTheWay(path);
    // Some file systems, such as those of USB sticks, have no hard links.
    await checkDestination(path, false);
    await rename(draft, path);
  }
}
