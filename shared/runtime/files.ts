import { mkdir, open, readFile, rename } from 'node:fs/promises';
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

/** Replaces a file in one step. When this resolves, the new content survives a power cut. */
export async function writeJson(path: string, value: unknown): Promise<void> {
  const draft = `${path}.draft`;
  const file = await open(draft, 'w', 0o600);
  try {
    await file.writeFile(`${JSON.stringify(value, null, 2)}\n`);
    await file.sync();
  } finally {
    await file.close();
  }
  await rename(draft, path);
  await syncFolder(dirname(path));
}

/** Reads a file that {@link writeJson} wrote, or undefined if there is none. */
export async function readJson<S extends z.ZodType>(
  path: string,
  schema: S,
): Promise<z.output<S> | undefined> {
  const text = await ifExists(readFile(path, 'utf8'));
  if (text === undefined) return undefined;
  const parsed = parseBody(schema, text, Number.POSITIVE_INFINITY);
  if (parsed.ok) return parsed.value;
  throw new QuorateError({
    code: 'file-unreadable',
    message: `${path} is damaged or from a newer version of Quorate (${parsed.error.message})`,
    hint: 'Run the version that wrote it, or move the file away. It was not changed.',
  });
}
