import { join, relative } from 'node:path';
import { lineageOf, textIfReadable, unescapeOctal } from './paths.ts';

export interface Mount {
  id: string;
  parent: string;
  /** `major:minor`. */
  device: string;
  /** The folder of the file system that shows at `point`. */
  root: string;
  point: string;
  type: string;
  source: string;
  /** Those of the file system, not of this one mount of it. */
  options: string[];
}

export function parseMountinfo(text: string): Mount[] {
  return text.split('\n').flatMap((line) => {
    const fields = line.split(' ').map(unescapeOctal);
    const [id, parent, device, root, point] = fields;
    // Any number of optional fields stand between the sixth and a dash.
    const dash = fields.indexOf('-', 6);
    const [type, source = '', options = ''] = dash < 0 ? [] : fields.slice(dash + 1);
    return id && parent && device && root && point && type
      ? { id, parent, device, root, point, type, source, options: options.split(',') }
      : [];
  });
}

/** The mounts that put another file system, or another part of one, in a folder's place. */
export function volumesAmong(mounts: Mount[]): Mount[] {
  return mounts.filter(({ parent, device, root, point, type, options }) => {
    // An automount point is listed whether or not the volume behind it has come.
    if (type === 'autofs') return false;
    // A btrfs subvolume is often mounted at the very place where it lies in its parent.
    if (options.includes(`subvol=${root}`)) return true;
    // systemd's ReadWritePaths= binds a folder onto itself, so an empty mount point would pass for its volume.
    const under = mounts.find(({ id }) => id === parent);
    return under?.device !== device || join(under.root, relative(under.point, point)) !== root;
  });
}

/** Undefined where the system keeps no such table, as on macOS. */
export async function readVolumes(): Promise<Mount[] | undefined> {
  const text = await textIfReadable('/proc/self/mountinfo');
  return text === undefined ? undefined : volumesAmong(parseMountinfo(text));
}

/** The volume that a path without links lies on, unless that is the root file system. */
export const volumeUnder = (path: string, volumes: Mount[]): Mount | undefined =>
  lineageOf(path)
    .flatMap((folder) => volumes.filter(({ point }) => point === folder))
    .at(-1);
