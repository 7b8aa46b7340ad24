import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { runShell } from './diagnosis.ts';
import type { Site } from './site.ts';
import { test as base } from './test.ts';

/** Makes a mount namespace that lasts as long as the site. `wrapper` runs a command inside it. */
export async function openMountNamespace(site: Site) {
  const holder = site.spawn([
    'unshare',
    '--mount',
    '--propagation=private',
    'sh',
    '-c',
    'echo ready; exec sleep 600',
  ]);
  await holder.printed('ready');
  return { pid: holder.pid, wrapper: ['nsenter', `--target=${holder.pid}`, '--mount'] };
}

function whyNoMounts() {
  if (process.platform !== 'linux') return 'mount namespaces need Linux';
  if (process.getuid() !== 0) return 'mount namespaces need root';
  if (!existsSync('/etc/fstab')) return 'there is no /etc/fstab to cover with another';
  const { error, status, stderr } = spawnSync('unshare', ['--mount', 'true'], { encoding: 'utf8' });
  if (error) return 'unshare is missing: install util-linux';
  return status === 0 ? undefined : `no mount namespace can be made (${stderr.trim()})`;
}

/** A private view of the file systems, with an fstab, a /run, a /dev and a list of disks of its own. */
class Mounts {
  /** A prefix that runs a command inside the namespace. */
  readonly wrapper: string[];
  /** Through this folder, a process that is outside sees the files that are inside. */
  readonly root: string;
  readonly #site: Site;

  private constructor(site: Site, { pid, wrapper }: { pid: number; wrapper: string[] }) {
    this.#site = site;
    this.root = `/proc/${pid}/root`;
    this.wrapper = wrapper;
  }

  static async create(site: Site) {
    const mounts = new Mounts(site, await openMountNamespace(site));
    await mkdir(join(site.dir, 'system'));
    await mounts.setFstab('');
    await mounts.run(
      'cd system',
      'mkdir -p dev/disk/by-id dev/disk/by-uuid block run/systemd/system',
      'for name in null urandom; do touch dev/$name; mount -n --bind /dev/$name dev/$name; done',
      'mount -n --bind fstab /etc/fstab',
      'mount -n --bind block /sys/block',
      'mount -n --bind run /run',
      'mount -n --rbind dev /dev',
    );
    return mounts;
  }

  /** Runs shell lines inside the namespace, in the site's folder. */
  run(...lines: string[]) {
    return runShell(this.#site, this.wrapper, `cd '${this.#site.dir}'`, ...lines);
  }

  setFstab(text: string) {
    return writeFile(join(this.#site.dir, 'system', 'fstab'), text);
  }

  /** Lists a disk that nothing has mounted, as the kernel and udev would. */
  plugIn(name: string, gibibytes: number, serial: string) {
    return this.run(
      'cd system',
      `mkdir -p block/${name}/device`,
      `echo ${gibibytes * 2 ** 21} > block/${name}/size`,
      `echo '${serial}   ' > block/${name}/device/serial`,
      `touch dev/${name}`,
      `ln -s ../../${name} dev/disk/by-id/nvme-Block_Store_${serial}`,
    );
  }

  /** Mounts a volume, which is made at its first use and keeps its files while it is not mounted at `point`. */
  mount(volume: string, point: string) {
    return this.run(
      `[ -d volumes/${volume} ] || { mkdir -p volumes/${volume}; mount -n -t tmpfs -o size=1g ${volume} volumes/${volume}; }`,
      `mount -n --bind volumes/${volume} '${point}'`,
    );
  }

  /** Unmounts lazily, since a process that was just killed may still hold files there. */
  unmount(point: string) {
    return this.run(`umount -n --lazy '${point}'`);
  }
}

const obstacle = whyNoMounts();
if (obstacle) console.warn(`Skipping tests of volumes: ${obstacle}.`);

/**
 * `test` with `mounts`, and a `site` whose server runs. It is skipped, with the reason, where no mount namespace can be
 * made.
 */
export const test = base.extend<{ mounts: Mounts }>({
  mounts: async ({ site, skip }, use) => {
    if (obstacle) skip(obstacle);
    const [mounts] = await Promise.all([Mounts.create(site), site.startServer()]);
    await use(mounts);
  },
});

/** `test` for a `site` whose server has yet to start, and will have its folder on a small disk. */
export const testOnSmallDisk = base.extend<{
  disk: { fill(leaving?: string): Promise<unknown>; free(): Promise<unknown> };
}>({
  disk: async ({ site, skip }, use) => {
    if (obstacle) skip(obstacle);
    const mounts = await Mounts.create(site);
    await mounts.run('mkdir server', 'mount -n -t tmpfs -o size=32m disk server');
    for (const file of [site.credentials('operator'), site.credentials('control-plane')])
      await symlink(join(mounts.root, file), file);
    site.serverWrapper = mounts.wrapper;
    await use({
      fill: (leaving = '0') =>
        mounts.run('cat /dev/urandom >> server/filler || true', `truncate -s -${leaving} server/filler`),
      free: () => mounts.run('rm server/filler'),
    });
  },
});
