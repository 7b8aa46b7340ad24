import { randomUUID } from 'node:crypto';
import { link, mkdir, open, readFile, rename, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { z } from 'zod';
import { errnoOf, QuorateError } from '../contracts/errors.ts';
import { parseBody } from '../contracts/parse.ts';

/** The result of a file operation, or undefined if the file does not exist. */
export async function ifExists<T>(operation: Promise<T>): Promise<T | undefined> {
  try {
    return await operation;
  } catch (error) {
    if (errnoOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

export async function syncFolder(path: string): Promise<void> {
  const folder = await open(path, 'r');
  await folder.sync().finally(() => folder.close());
}

/** Creates a private folder and its parents, such that they survive a power cut. */
export async function makeFolder(path: string): Promise<void> {
  const first = await mkdir(path, { recursive: true, mode: 0o700 });
  for (let made = path; first !== undefined && made.length >= first.length; made = dirname(made)) {
    await syncFolder(dirname(made));
  }
}

async function writeDraft(draft: string, text: string, mode?: number): Promise<void> {
  const file = await open(draft, 'w', 0o600);
  try {
    if (mode !== undefined) await file.chmod(mode);
    await file.writeFile(text);
    await file.sync();
  } finally {
    await file.close();
  }
}

/**
 * Replaces a file, which is private unless `mode` says otherwise, in one step. When this resolves, the new content
 * survives a power cut. Writers that may overlap need a `draft` suffix each.
 */
export async function replaceFile(
  path: string,
  text: string,
  { mode, draft = 'draft' }: { mode?: number; draft?: string } = {},
): Promise<void> {
  await writeDraft(`${path}.${draft}`, text, mode);
  await rename(`${path}.${draft}`, path);
  await syncFolder(dirname(path));
}

/** As {@link replaceFile}, but a file that is there already stays as it is. */
export async function createFile(path: string, text: string): Promise<void> {
  const draft = `${path}.${randomUUID()}.draft`;
  await writeDraft(draft, text);
  try {
    await link(draft, path);
  } catch (error) {
    if (errnoOf(error) !== 'EEXIST') throw error;
  } finally {
    await rm(draft);
  }
  await syncFolder(dirname(path));
}

export const writeJson = (path: string, value: unknown): Promise<void> =>
  replaceFile(path, `${JSON.stringify(value, null, 2)}\n`);

/** A file's text, or undefined if there is none. A person's editor may have added a byte order mark, or saved UTF-16. */
export async function readText(path: string): Promise<string | undefined> {
  const bytes = await ifExists(readFile(path));
  if (!bytes) return undefined;
  const mark = bytes.toString('hex', 0, 2);
  return new TextDecoder(mark === 'fffe' ? 'utf-16le' : mark === 'feff' ? 'utf-16be' : 'utf-8').decode(bytes);
}

/** Reads a file that {@link writeJson} wrote, or undefined if there is none. */
export async function readJson<S extends z.ZodType>(
  path: string,
  schema: S,
): Promise<z.output<S> | undefined> {
  const text = await readText(path);
  if (text === undefined) return undefined;
  const parsed = parseBody(schema, text, Number.POSITIVE_INFINITY);
  if (parsed.ok) return parsed.value;
  throw new QuorateError({
    code: 'file-unreadable',
    message: `${path} is damaged or from a newer version of Quorate (${parsed.error.message})`,
    hint: 'Run the version that wrote it, or move the file away. It was not changed.',
  });
}
