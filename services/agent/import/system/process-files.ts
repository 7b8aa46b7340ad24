// Reads files as a process sees them, and finds them on the host if the process is in a container.
import { lstat, readFile, readlink, realpath, stat } from 'node:fs/promises';
import { isAbsolute, join, relative } from 'node:path';
import { type Mount, parseMountinfo } from '../../host/mounts/mountinfo.ts';
import { ifReadable } from '../../host/mounts/paths.ts';
import { runAs } from './as-user.ts';
import type { ProcessDetails } from './proc.ts';

/** This is the kernel's own limit. */
const LINKS_FOLLOWED = 40;
/** No configuration or bundle of certificates is as large as this. */
const FILE_BYTES = 2 ** 22;
/** A container's runtime makes these mounts on the host, and removes them with the container. */
const RUNTIME_MOUNT = /\/(volume-subpaths|rootfs|merged)(\/|$)/;

const isWithin = (path: string, folder: string): boolean =>
  folder === '/' || path === folder || path.startsWith(`${folder}/`);

const findMount = (path: string, mounts: Mount[]): Mount | undefined =>
  mounts
    .filter(({ point }) => isWithin(path, point))
    .sort((a, b) => a.point.length - b.point.length)
    .at(-1);

/** Lists the paths at which the host may have a container's path. The nearest mount comes first. */
export function listHostPaths(path: string, inside: Mount[], outside: Mount[]): string[] {
  const mount = findMount(path, inside);
  // The host sees a container's own layer too, but only for as long as the container exists.
  if (!mount || (mount.point === '/' && mount.type.includes('overlay'))) return [];
  const onDisk = join(mount.root, relative(mount.point, path));
  return outside
    .filter(({ device, root }) => device === mount.device && isWithin(onDisk, root))
    .filter(({ point }) => !RUNTIME_MOUNT.test(point))
    .sort((a, b) => b.root.length - a.root.length)
    .map(({ root, point }) => join(point, relative(root, onDisk)));
}

export async function isSameFile(one: string, other: string): Promise<boolean> {
  const [a, b] = await Promise.all([one, other].map((path) => ifReadable(stat(path, { bigint: true }))));
  return a !== undefined && a.dev === b?.dev && a.ino === b.ino;
}

export class ProcessFiles {
  readonly #process: ProcessDetails;
  readonly #root: string;

  constructor(process: ProcessDetails) {
    this.#process = process;
    this.#root = `/proc/${process.pid}/root`;
  }

  async hasOwnRoot(): Promise<boolean> {
    return !(await isSameFile(this.#root, '/'));
  }

  /** Converts the target of a link under /proc, which for a process in a chroot begins with that folder. */
  async fromLink(target: string): Promise<string> {
    const root = await readlink(this.#root);
    return isWithin(target, root) ? join('/', relative(root, target)) : target;
  }

  /** Follows links by hand, because the kernel would look an absolute one up in this process's root. */
  async #resolve(path: string): Promise<string> {
    const ahead = path.split('/');
    let reached = isAbsolute(path) ? '/' : await this.fromLink(this.#process.cwd);
    for (let links = 0, name = ahead.shift(); name !== undefined; name = ahead.shift()) {
      const next = join(reached, name);
      const target = await ifReadable(readlink(this.#root + next));
      if (target === undefined) reached = next;
      else if (++links > LINKS_FOLLOWED) throw new Error(`${path} leads through too many links`);
      else {
        if (isAbsolute(target)) reached = '/';
        ahead.unshift(...target.split('/'));
      }
    }
    return reached;
  }

  /** Returns the host's path of the same file, with no links in it, or undefined if the host has none. */
  async toHost(path: string): Promise<string | undefined> {
    const readMounts = async (who: number | string) =>
      parseMountinfo(await readFile(`/proc/${who}/mountinfo`, 'utf8'));
    const [inside, outside] = await Promise.all([readMounts(this.#process.pid), readMounts('self')]);
    for (const candidate of [join(await readlink(this.#root), path), ...listHostPaths(path, inside, outside)])
      if (await isSameFile(candidate, this.#root + path)) return realpath(candidate);
    return undefined;
  }

  /** Reads a file with the process's own rights, so that naming a file in its flags gains a user nothing. */
  async read(given: string): Promise<{ path: string; bytes: Buffer; modifiedMs: number }> {
    const path = await this.#resolve(given);
    const found = await lstat(this.#root + path);
    if (!found.isFile() || found.size > FILE_BYTES) throw new Error('it is no regular file, or is too large');
    const { user } = this.#process;
    const bytes =
      process.geteuid?.() === user.uid
        ? await readFile(this.#root + path)
        : await runAs(user, ['cat', `.${path}`], { cwd: this.#root });
    return { path, bytes, modifiedMs: found.mtimeMs };
  }
}
