import { readdir, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import type { Mount } from './mountinfo.ts';
import { followLinks, ifReadable, textIfReadable, unescapeOctal } from './paths.ts';

/** sysfs counts sectors of this size, whatever the disk's own sector size is. */
const SECTOR_BYTES = 512;
/** Matches RAM disks, and optical and floppy drives. */
const NO_DATA_DISK = /^(z?ram|sr|fd)\d/;

export interface Disk {
  path: string;
  bytes: number;
  serial: string | undefined;
  /** The disk's name in /dev/disk/by-id. Unlike `path`, it is the same on every machine type and at every boot. */
  stablePath: string | undefined;
}

const listFolder = async (folder: string) => ((await ifReadable(readdir(folder))) ?? []).sort();
const readAttribute = async (...path: string[]) => (await textIfReadable(join(...path)))?.trim();

/** Returns the path of the device that fstab or a unit names, or undefined if it names none, as for NFS or tmpfs. */
export function resolveDevicePath(source: string): string | undefined {
  const [, tag, , value] = /^(UUID|LABEL|PARTUUID|PARTLABEL|ID)=(["']?)(.+)\2$/s.exec(source) ?? [];
  if (!tag || !value) return /^\/(?!\/)/.test(source) ? source : undefined;
  // The value is escaped as udev escapes it in a link's name.
  const name = value.replace(
    /[^\w#+.:=@\P{ASCII}-]/gu,
    (char) => `\\x${char.charCodeAt(0).toString(16).padStart(2, '0')}`,
  );
  return `/dev/disk/by-${tag.toLowerCase()}/${name}`;
}

/** Returns undefined if it cannot tell: udev creates the links for UUIDs and labels, and a container has no udev. */
export async function deviceExists(path: string): Promise<boolean | undefined> {
  if (await ifReadable(stat(path))) return true;
  return path.startsWith('/dev/disk/') && !(await ifReadable(stat('/dev/disk'))) ? undefined : false;
}

async function readSerial(folder: string): Promise<string | undefined> {
  // These are the files for virtio, NVMe and SCSI. The last is a page of binary data with a four-byte header.
  const serial =
    (await readAttribute(folder, 'serial')) ||
    (await readAttribute(folder, 'device', 'serial')) ||
    (await textIfReadable(join(folder, 'device', 'vpd_pg80')))?.slice(4);
  return serial?.replace(/[^ -~]/g, '').trim() || undefined;
}

/** Maps each device to its link in by-id. Links with model and serial are preferred, as easier to recognise. */
async function readStablePaths(root: string): Promise<Map<string, string>> {
  const isNumber = (name: string) => Number(/^(wwn-|nvme-(eui|nvme)\.)/.test(name));
  const paths = new Map<string, string>();
  for (const name of (await listFolder(join(root, 'dev/disk/by-id'))).sort(
    (a, b) => isNumber(a) - isNumber(b),
  )) {
    const device = basename(await followLinks(join(root, 'dev/disk/by-id', name)));
    if (!paths.has(device)) paths.set(device, `/dev/disk/by-id/${name}`);
  }
  return paths;
}

/**
 * Lists the disks of which no part is mounted or used for swap, LVM, RAID or encryption. `root` holds /sys, /dev and
 * /proc.
 */
export async function unmountedDisks(mounts: Mount[], root = '/'): Promise<Disk[]> {
  const swaps = (await textIfReadable(join(root, 'proc/swaps')))?.match(/^\/\S+/gm)?.map(unescapeOctal) ?? [];
  // btrfs mounts have synthetic device numbers, so devices are also matched by name.
  const sources = [...swaps, ...mounts.map(({ source }) => source)].filter((it) => it.startsWith('/dev/'));
  const named = await Promise.all(sources.map(async (it) => basename(await followLinks(join(root, it)))));
  const inUse = async (folder: string) => {
    const number = await readAttribute(folder, 'dev');
    if (named.includes(basename(folder)) || mounts.some(({ device }) => device === number)) return true;
    return (await listFolder(join(folder, 'holders'))).length > 0;
  };

  const stable = await readStablePaths(root);
  const disks: Disk[] = [];
  for (const name of await listFolder(join(root, 'sys/block'))) {
    const folder = join(root, 'sys/block', name);
    const bytes = Number(await readAttribute(folder, 'size')) * SECTOR_BYTES;
    if (!bytes || NO_DATA_DISK.test(name) || (await readAttribute(folder, 'hidden')) === '1') continue;
    const partitions = (await listFolder(folder)).filter((it) => it.startsWith(name));
    const parts = [folder, ...partitions.map((it) => join(folder, it))];
    if ((await Promise.all(parts.map(inUse))).includes(true)) continue;
    disks.push({
      path: `/dev/${name}`,
      bytes,
      serial: await readSerial(folder),
      stablePath: stable.get(name),
    });
  }
  return disks;
}
