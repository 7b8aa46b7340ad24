import { readFile, readlink, realpath } from 'node:fs/promises';
import { dirname, isAbsolute, join } from 'node:path';
import { errnoOf } from '../../../../shared/contracts/errors.ts';

/** The kernel's own limit, which also ends a loop of links. */
const LINKS_FOLLOWED = 40;

/** What the system says of itself is optional: a file may be absent, closed to us, or gone with its device. */
export async function ifReadable<T>(operation: Promise<T>): Promise<T | undefined> {
  try {
    return await operation;
  } catch (error) {
    // Running out of descriptors or memory says nothing about the file, and must not pass for its absence.
    if (['EMFILE', 'ENFILE', 'ENOMEM', undefined].includes(errnoOf(error))) throw error;
    return undefined;
  }
}

export const textIfReadable = (path: string): Promise<string | undefined> =>
  ifReadable(readFile(path, 'utf8'));

/** Where a path leads. Unlike `realpath` it need not exist, and a link into an unmounted volume is followed. */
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

/** A path and the folders above it, outermost first, without the root. */
export const lineageOf = (path: string): string[] =>
  dirname(path) === path ? [] : [...lineageOf(dirname(path)), path];

/** fstab and mountinfo write a space as `\040`. The escapes stand for bytes, so a run of them is decoded as one. */
export const unescapeOctal = (field: string): string =>
  field.replace(/(\\[0-3][0-7]{2})+/g, (run) =>
    Buffer.from(
      run
        .split('\\')
        .slice(1)
        .map((digits) => Number.parseInt(digits, 8)),
    ).toString(),
  );
