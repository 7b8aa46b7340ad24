import { readFile } from 'node:fs/promises';
import { isDeepStrictEqual } from 'node:util';
import { parseJson } from '../contracts/parse.ts';
import { ifExists, replaceFile, writeJson } from './files.ts';

/** As {@link replaceFile}, but writes nothing if the file has this text already, and so works on a full disk. */
export async function updateFile(...[path, text, options]: Parameters<typeof replaceFile>): Promise<void> {
  if ((await ifExists(readFile(path, 'utf8'))) !== text) await replaceFile(path, text, options);
}

/** The order of keys does not count as a change. */
export async function updateJson(path: string, value: unknown): Promise<void> {
  const kept = parseJson((await ifExists(readFile(path, 'utf8'))) ?? 'null', Infinity);
  if (!kept.ok || !isDeepStrictEqual(kept.value, JSON.parse(JSON.stringify(value))))
    await writeJson(path, value);
}
