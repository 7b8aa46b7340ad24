import { lstat, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { MountEntry } from './fstab.ts';
import { ifReadable, textIfReadable } from './paths.ts';

const ADMIN_FOLDER = '/etc/systemd/system';
/** The folders are in systemd's order of precedence. */
const LOCAL_FOLDERS = [ADMIN_FOLDER, '/run/systemd/system', '/usr/local/lib/systemd/system'];
const VENDOR_FOLDERS = ['/usr/lib/systemd/system', '/lib/systemd/system'];

/** Escapes like `systemd-escape --path`. A mount unit must have this name, so no folder needs to be searched. */
export function mountUnitName(point: string): string {
  const escaped = [...Buffer.from(point.slice(1))].map((byte, index) => {
    const char = String.fromCharCode(byte);
    if (char === '/') return '-';
    const plain = /[\w:]/.test(char) || (char === '.' && index > 0);
    return plain ? char : `\\x${byte.toString(16).padStart(2, '0')}`;
  });
  return `${escaped.join('')}.mount`;
}

/** Returns undefined for a unit that mounts nothing, such as a masked one, which reads as empty. */
export function parseMountUnit(text: string): Omit<MountEntry, 'point'> | undefined {
  const settings = new Map<string, string>();
  const lines = text
    .split('\n')
    .map((line) => line.trim())
    .filter((line) => !/^[#;]/.test(line));
  let section = '';
  for (const line of lines.join('\n').replaceAll('\\\n', ' ').split('\n')) {
    const [, key, value] = /^(\w+)\s*=(.*)$/s.exec(line) ?? [];
    if (line.startsWith('[')) section = line;
    else if (section === '[Mount]' && key) settings.set(key, value?.trim() ?? '');
  }
  const source = settings.get('What')?.replaceAll('%%', '%');
  const options = settings.get('Options')?.split(',') ?? [];
  return source ? { source, options: options.map((it) => it.trim()).filter(Boolean) } : undefined;
}

async function isEnabled(name: string): Promise<boolean> {
  const folders = (await ifReadable(readdir(ADMIN_FOLDER))) ?? [];
  const links = folders
    .filter((folder) => /\.(wants|requires)$/.test(folder))
    .map((folder) => ifReadable(lstat(join(ADMIN_FOLDER, folder, name))));
  return (await Promise.all(links)).some(Boolean);
}

/** Finds the systemd unit that should mount something at `point`. */
export async function findMountUnit(point: string): Promise<(MountEntry & { file: string }) | undefined> {
  const name = mountUnitName(point);
  for (const folder of [...LOCAL_FOLDERS, ...VENDOR_FOLDERS]) {
    const file = join(folder, name);
    const text = await textIfReadable(file);
    if (text === undefined) continue;
    // Distributions ship units that nobody has enabled, such as tmp.mount.
    if (VENDOR_FOLDERS.includes(folder) && !(await isEnabled(name))) return undefined;
    const unit = parseMountUnit(text);
    return unit && { ...unit, point, file };
  }
  return undefined;
}
