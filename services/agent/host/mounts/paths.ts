import { readFile, readlink, realpath } from 'node:fs/promises';
import { dirname, isAbsolute, join } from 'node:path';
import { errnoCode } from '../../../../shared/contracts/errors.ts';

/** This is the kernel's own limit. It also ends a loop of links. */
const LINKS_FOLLOWED = 40;

/** Returns undefined if a system file cannot be read: it may be absent, forbidden, or gone with its device. */
export async function ifReadable<T>(operation: Promise<T>): Promise<T | undefined> {
  try {
    return await operation;
  } catch (error) {
    // Running out of descriptors or memory says nothing about the file, and must not be mistaken for its absence.
    if (['EMFILE', 'ENFILE', 'ENOMEM', undefined].includes(errnoCode(error))) throw error;
    return undefined;
  }
}

export const textIfReadable = (path: string): Promise<string | undefined> =>
  ifReadable(readFile(path, 'utf8'));

/** Resolves a path. Unlike with `realpath`, it need not exist, and a link into an unmounted volume is followed. */
export async function followLinks(path: string): Promise<string> {
  const whole = await ifReadable(realpath(path));
  if (whole !== undefined) return whole;
  const ahead = path.split('/');
  let reached = '/';
  for (let links = 0, name = ahead.shift(); name !== undefined; name = ahead.shift()) {
    const next = join(reached, name);
    const target = links < LINKS_FOLLOWED ? await ifReadable(readlink(next)) : undefined;
    if (target === undefined) {
      reached = next;
      continue;
    }
    links++;
    if (isAbsolute(target)) reached = '/';
    ahead.unshift(...target.split('/'));
  }
  return reached;
}

/** Returns a path and the folders above it, outermost first, without the root. */
export const pathAndAncestors = (path: string): string[] =>
  dirname(path) === path ? [] : [...pathAndAncestors(dirname(path)), path];

/** Decodes escapes such as `\040` in fstab and mountinfo. They stand for bytes, so a run is decoded together. */
export const unescapeOctal = (field: string): string =>
  field.replace(/(\\[0-3][0-7]{2})+/g, (run) =>
    Buffer.from(
      run
        .split('\\')
        .slice(1)
        .map((digits) => Number.parseInt(digits, 8)),
    ).toString(),
  );
