import { readFile } from 'node:fs/promises';
import { isDeepStrictEqual } from 'node:util';
import { parseJson } from '../contracts/parse.ts';
import { ifExists, replaceFile, writeJson } from './files.ts';

/** Replaces a file unless it already has this text. An unchanged file therefore needs no space on a full disk. */
export async function updateFile(...[path, text, options]: Parameters<typeof replaceFile>): Promise<void> {
  if ((await ifExists(readFile(path, 'utf8'))) !== text) await replaceFile(path, text, options);
}

/** Writes a JSON file unless it already holds this value. The order of keys does not count as a change. */
export async function updateJson(path: string, value: unknown): Promise<void> {
  const stored = parseJson((await ifExists(readFile(path, 'utf8'))) ?? 'null', Infinity);
  if (!stored.ok || !isDeepStrictEqual(stored.value, JSON.parse(JSON.stringify(value))))
    await writeJson(path, value);
}
