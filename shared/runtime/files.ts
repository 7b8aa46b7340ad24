import { randomUUID } from 'node:crypto';
import { type FileHandle, link, mkdir, open, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import * as z from 'zod';
import { errnoCode, hasCode, QuorateError } from '../contracts/errors.ts';
import { parseBody } from '../contracts/parse.ts';

/** Returns the result of a file operation, or undefined if the file does not exist. */
export async function ifExists<T>(operation: Promise<T>): Promise<T | undefined> {
  try {
    return await operation;
  } catch (error) {
    if (errnoCode(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** Tells whether a write failed for lack of blocks or inodes, on the disk or in the user's quota. */
export const isDiskFull = (error: unknown): boolean => ['ENOSPC', 'EDQUOT'].includes(errnoCode(error) ?? '');

/** Reads `length` bytes at `position`, or fewer if the file ends first. */
export async function bytesAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, position);
  return buffer.subarray(0, bytesRead);
}

/** Opens a file or a folder for reading, and closes it after `work`. */
export async function withFile<T>(path: string, work: (file: FileHandle) => Promise<T>): Promise<T> {
  const file = await open(path, 'r');
  return work(file).finally(() => file.close());
}

export const syncFolder = (path: string): Promise<void> => withFile(path, (folder) => folder.sync());

/** Creates a private folder and its parents, such that they survive a power cut. */
export async function makeFolder(path: string): Promise<void> {
  const first = await mkdir(path, { recursive: true, mode: 0o700 });
  for (let made = path; first !== undefined && made.length >= first.length; made = dirname(made)) {
    await syncFolder(dirname(made));
  }
}

type Content = string | Uint8Array | Iterable<string> | AsyncIterable<Uint8Array>;

async function writeDraft(draft: string, text: Content, mode?: number): Promise<void> {
  const file = await open(draft, 'w', 0o600);
  try {
    if (mode !== undefined) await file.chmod(mode);
    await writeFile(file, text);
    await file.sync();
  } catch (error) {
    // A partly written draft would use up the last space on a full disk.
    await rm(draft, { force: true });
    throw error;
  } finally {
    await file.close();
  }
}

/**
 * Replaces a file atomically. The file is private unless `mode` says otherwise. Once this resolves, the new content
 * survives a power cut. Writers that may overlap must each pass their own `draft` suffix.
 */
export async function replaceFile(
  path: string,
  text: Content,
  { mode, draft = 'draft' }: { mode?: number; draft?: string } = {},
): Promise<void> {
  await writeDraft(`${path}.${draft}`, text, mode);
  await rename(`${path}.${draft}`, path);
  await syncFolder(dirname(path));
}

/** Replaces several private files in one folder, each atomically, and syncs the folder once. */
export async function replaceFiles(
  folder: string,
  texts: [name: string, text: string | Uint8Array][],
): Promise<void> {
  const paths = texts.map(([name, text]) => ({ path: join(folder, name), text }));
  // All drafts are written first, so that a full disk replaces none, and the files change within a moment.
  await Promise.all(paths.map(({ path, text }) => writeDraft(`${path}.draft`, text)));
  await Promise.all(paths.map(({ path }) => rename(`${path}.draft`, path)));
  await syncFolder(folder);
}

/** Creates a private file atomically. A file that already exists stays as it is. */
export async function createFile(path: string, text: string): Promise<void> {
  const draft = `${path}.${randomUUID()}.draft`;
  await writeDraft(draft, text);
  try {
    await link(draft, path);
  } catch (error) {
    if (errnoCode(error) !== 'EEXIST') throw error;
  } finally {
    await rm(draft);
  }
  await syncFolder(dirname(path));
}

export const writeJson = (path: string, value: unknown): Promise<void> =>
  replaceFile(path, `${JSON.stringify(value, null, 2)}\n`);

/** Decodes UTF-8, or UTF-16 if the bytes begin with its byte order mark. */
export const decodeText = (bytes: Uint8Array): string => legacyHookDecode(bytes);

/** Returns a file's text, or undefined if the file does not exist. */
export async function readText(path: string): Promise<string | undefined> {
  const bytes = await ifExists(readFile(path));
  return bytes && decodeText(bytes);
}

const LaterFile = z.object({ v: z.int().gt(1) });

/** Reads a file that {@link writeJson} wrote. It returns undefined if the file does not exist. */
export async function readJson<S extends z.ZodType>(
  path: string,
  schema: S,
): Promise<z.output<S> | undefined> {
  const text = await readText(path);
  if (text === undefined) return undefined;
  const parsed = parseBody(schema, text, Number.POSITIVE_INFINITY);
  if (parsed.ok) return parsed.value;
  const later = parseBody(LaterFile, text, Number.POSITIVE_INFINITY);
  throw new QuorateError({
    code: 'file-unreadable',
    ...(later.ok
      ? {
          message: `${path} is from a later version of Quorate: it has format ${later.value.v}, and this one reads format 1`,
          hint: 'Run the version that wrote it, or a later one. It was not changed.',
        }
      : {
          message: `${path} is damaged (${parsed.error.message})`,
          hint: 'Put a good copy back, or move the file away. It was not changed.',
        }),
  });
}

/** Like {@link readJson}, but a file that is damaged or from a later version counts as missing. */
export const readJsonIfIntact = <S extends z.ZodType>(
  path: string,
  schema: S,
): Promise<z.output<S> | undefined> =>
  readJson(path, schema).catch((error) =>
    hasCode(error, 'file-unreadable') ? undefined : Promise.reject(error),
  );
