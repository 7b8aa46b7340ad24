import { createHash } from 'node:crypto';
import { constants, createReadStream } from 'node:fs';
import { chmod, copyFile, readdir, rename, rm, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { ifExists, makeFolder } from '../../../../shared/runtime/files.ts';
import { ignore } from '../../../../shared/runtime/ignore.ts';
import { KeyedMutex } from '../../../../shared/runtime/keyed-mutex.ts';
import { bytes } from '../../../../shared/runtime/words.ts';
import { FIRST_START_BYTES, readFreeSpace } from '../../host/disk.ts';
import { FileMemo, readFileStamp } from '../../host/file-memo.ts';
import { type Program, readVersion } from './installed.ts';

const COPY_NAME = /^(\d+\.\d+\.\d+)-([0-9a-f]{16})$/;
const DRAFT = 'draft';

async function hashFile(path: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(path)) hash.update(chunk);
  return hash.digest('hex').slice(0, 16);
}

export const getCopyName = ({ path }: Program): string => basename(dirname(path));

/**
 * Keeps copies of etcd programs, each at `<version>-<digest>/etcd`. All members that run a program share its copy. A
 * hard link would be cheaper, but would change when the installed file is overwritten in place.
 */
export class BinaryCache {
  readonly #folder: string;
  readonly #mutex = new KeyedMutex();
  readonly #digests = new FileMemo(hashFile);

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** Returns the copy of this name, if it exists and its content matches the digest in the name. */
  async findIntact(name: string): Promise<Program | undefined> {
    const [, version, digest] = COPY_NAME.exec(name) ?? [];
    if (version === undefined) return undefined;
    const path = join(this.#folder, name, 'etcd');
    return (await this.#digests.get(path).catch(ignore)) === digest ? { path, version } : undefined;
  }

  /** Returns the copy of a program, and makes it first if there is none. */
  ensureCopy({ path, version }: Program): Promise<Program> {
    return this.#mutex.run('folder', async () => {
      const [stamp, digest] = [await readFileStamp(path), await this.#digests.get(path)];
      const name = `${version}-${digest}`;
      const known = await this.findIntact(name);
      if (known) return known;
      const [draft, folder] = [join(this.#folder, DRAFT), join(this.#folder, name)];
      try {
        await this.#writeDraft({ path, version }, join(draft, 'etcd'));
        if ((await readFileStamp(path)) !== stamp) throw new Error(`${path} changed while it was copied`);
        await rm(folder, { recursive: true, force: true });
        await rename(draft, folder);
      } finally {
        await rm(draft, { recursive: true, force: true });
      }
      const copy = join(folder, 'etcd');
      await this.#digests.set(copy, digest);
      return { path: copy, version };
    });
  }

  /**
   * The copy is not fsynced, which would delay the raft logs on the same disk. One that a power cut tears fails its
   * digest.
   */
  async #writeDraft({ path, version }: Program, draft: string): Promise<void> {
    const needed = (await stat(path)).size + FIRST_START_BYTES;
    if ((await readFreeSpace(this.#folder)).bytes < needed)
      throw new Error(`less than ${bytes(needed)} is free`);
    await makeFolder(dirname(draft));
    await copyFile(path, draft, constants.COPYFILE_FICLONE);
    await chmod(draft, 0o700);
    // The folder may be mounted noexec, or the program may need files that lay beside it.
    if ((await readVersion(draft)) !== version) throw new Error(`the copy is not etcd ${version}`);
  }

  /** Deletes each copy that is neither in use nor a copy of an installed program. */
  deleteUnused(inUse: () => Promise<string[]>, installed: Program[]): Promise<void> {
    return this.#mutex.run('folder', async () => {
      const wanted = new Set(await inUse());
      for (const { path, version } of installed) wanted.add(`${version}-${await this.#digests.get(path)}`);
      for (const name of (await ifExists(readdir(this.#folder))) ?? []) {
        if (wanted.has(name) || !COPY_NAME.test(name)) continue;
        await rm(join(this.#folder, name), { recursive: true, force: true });
        this.#digests.forget(join(this.#folder, name, 'etcd'));
      }
    });
  }
}
