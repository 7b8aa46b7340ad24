import { execFile, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { appendFile, mkdir, rm, statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';

const run = promisify(execFile);
/** Only the part of a disk that is in use takes memory. */
const SIZE_BYTES = 4 * 1024 ** 3;
const PAGE = Buffer.alloc(4096);
/** This variable is set in the process that has a mount namespace of its own. */
const INSIDE = 'QUORATE_TEST_OWN_MOUNTS';

export const hasOwnMounts = () => process.env[INSIDE] !== undefined;

export function whyNoMounts() {
  const { error, status, stderr } = spawnSync('unshare', ['--mount', 'true'], { encoding: 'utf8' });
  if (error) return 'unshare is missing: install util-linux';
  return status === 0 ? undefined : `no mount namespace can be made (${stderr.trim()})`;
}

/**
 * Runs this program again in a private mount namespace, so that the machine never sees its disks. Returns its exit
 * code.
 */
export async function runWithOwnMounts() {
  const argv = ['--mount', '--propagation=private', process.execPath, ...process.argv.slice(1)];
  const child = spawn('unshare', argv, { stdio: 'inherit', env: { ...process.env, [INSIDE]: '1' } });
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(signal, () => child.kill(signal));
  const [code] = await once(child, 'exit');
  return code ?? 1;
}

/** File systems in memory, each of which can be filled to its last byte. */
export class Disks {
  readonly #points: string[] = [];

  async add(point: string) {
    if (!hasOwnMounts()) throw new Error('disks are mounted only in a mount namespace of the campaign');
    await mkdir(point, { recursive: true });
    await run('mount', ['-n', '-t', 'tmpfs', '-o', `size=${SIZE_BYTES},mode=700`, 'chaos', point]);
    this.#points.push(point);
  }

  /** Shrinks a disk to what is in use, and writes a file into what is left, as another program would. */
  async fill(point: string) {
    for (let tries = 1; ; tries++) {
      const { blocks, bfree, bsize } = await statfs(point);
      try {
        await this.#resize(point, (blocks - bfree + 8 * 2 ** tries) * bsize);
        break;
      } catch (error) {
        // The disk cannot shrink below what has been written since `statfs`. etcd allocates 64 MiB at a time.
        if (tries === 14) throw error;
      }
    }
    try {
      for (;;) await appendFile(join(point, 'ballast'), PAGE);
    } catch (error) {
      if (error.code !== 'ENOSPC') throw error;
    }
  }

  async free(point: string) {
    await this.#resize(point, SIZE_BYTES);
    await rm(join(point, 'ballast'), { force: true });
  }

  #resize(point: string, bytes: number) {
    return run('mount', ['-n', '-o', `remount,size=${bytes}`, 'chaos', point]);
  }

  /** Unmounts lazily, since the processes that use the disks may not have ended yet. */
  async close() {
    for (const point of this.#points.splice(0).reverse()) await run('umount', ['-n', '--lazy', point]);
  }
}
