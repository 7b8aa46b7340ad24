import { existsSync } from 'node:fs';
import { access, constants, readdir, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import * as z from 'zod';
import { errnoCode, QuorateError } from '../../../shared/contracts/errors.ts';
import { Count, Id, StoredName } from '../../../shared/contracts/names.ts';
import {
  createFile,
  ifExists,
  makeFolder,
  readJson,
  replaceFile,
  writeJson,
} from '../../../shared/runtime/files.ts';
import { lockFolder } from '../../../shared/runtime/lock.ts';
import type { Files } from './files.ts';

const MANIFEST = 'release.json';

const Written = z.object({
  /** The files describe the cluster as of this entry of the log. */
  exportSeq: Count,
  files: z.array(z.string()),
  expiresAt: z.string().optional(),
  certTtlMs: Count.optional(),
});
export type Written = z.infer<typeof Written>;

/**
 * The manifest is written first, to claim the folder for this release, and again last, to say that every file is on
 * disk.
 */
const Manifest = z.object({
  v: z.literal(1),
  cluster: StoredName,
  incarnation: Id,
  written: Written.optional(),
});

/** The incarnation is unknown for a cluster that Quorate has already released. */
interface Owner {
  name: string;
  incarnation?: string | undefined;
}

const inTheWay = (folder: string, what: string): QuorateError =>
  new QuorateError({
    code: 'file-in-the-way',
    message: `${folder} ${what}`,
    hint: 'Give --out a folder that is new or empty. Nothing in this one was changed.',
  });

/**
 * Returns what an earlier run has finished writing to the folder, if any has. It throws if the folder holds anything
 * else.
 */
export async function readWrittenFiles(
  folder: string,
  { name, incarnation }: Owner,
): Promise<Written | undefined> {
  if ((await ifExists(stat(folder)))?.isDirectory() === false) throw inTheWay(folder, 'is no folder');
  const names = (await ifExists(readdir(folder))) ?? [];
  const manifest = await readJson(join(folder, MANIFEST), Manifest);
  if (!manifest) {
    // A run that was killed may have left the manifest's draft.
    if (names.every((it) => it.startsWith(`${MANIFEST}.`) && it.endsWith('.draft'))) return undefined;
    throw inTheWay(folder, 'is not empty');
  }
  if (manifest.cluster !== name) throw inTheWay(folder, `holds the files of ${manifest.cluster}`);
  if (incarnation === undefined) return manifest.written;
  if (manifest.incarnation !== incarnation) throw inTheWay(folder, `holds the files of an earlier ${name}`);
  const lost = manifest.written?.files.find((file) => !existsSync(join(folder, file)));
  if (lost) throw inTheWay(folder, `has lost ${lost} since it was written`);
  return manifest.written;
}

/** Files that are written stay as they are, so asking for another lifetime must not seem to succeed. */
export function checkLifetime(folder: string, written: Written, certTtlMs: number | undefined): void {
  if (certTtlMs !== undefined && written.expiresAt !== undefined && certTtlMs !== written.certTtlMs)
    throw inTheWay(folder, `holds certificates of another --cert-ttl, which expire at ${written.expiresAt}`);
}

/** Throws unless this user may write to the folder, or make it. It changes nothing. */
export async function checkWritable(folder: string): Promise<void> {
  let nearest = folder;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  await access(nearest, constants.W_OK | constants.X_OK).catch((error) => {
    throw new QuorateError({
      code: 'file-unwritable',
      message: `cannot write to ${folder} (${errnoCode(error)} on ${nearest})`,
      hint: 'Give --out a folder that this user may write to. Nothing was changed.',
    });
  });
}

/**
 * Writes the files to a private folder, so that they survive a power cut. It takes over from a run that was
 * interrupted.
 */
export async function writeReleaseFolder(
  folder: string,
  owner: Required<Owner>,
  make: () => Promise<Omit<Written, 'files'> & { files: Files }>,
): Promise<Written> {
  const path = join(folder, MANIFEST);
  const manifest = { v: 1, cluster: owner.name, incarnation: owner.incarnation };
  await makeFolder(folder);
  await createFile(path, JSON.stringify(manifest));
  const unlock = await lockFolder(folder);
  try {
    // Another run may have got there first.
    const earlier = await readWrittenFiles(folder, owner);
    if (earlier) return earlier;
    const { files, ...rest } = await make();
    for (const [name, text] of Object.entries(files)) {
      await makeFolder(dirname(join(folder, name)));
      await replaceFile(join(folder, name), text);
    }
    const written = { ...rest, files: Object.keys(files) };
    await writeJson(path, { ...manifest, written });
    return written;
  } finally {
    await unlock();
  }
}
