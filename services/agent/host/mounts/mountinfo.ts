import { join, relative } from 'node:path';
import { pathAndAncestors, textIfReadable, unescapeOctal } from './paths.ts';

export interface Mount {
  id: string;
  parent: string;
  /** The device number, as `major:minor`. */
  device: string;
  /** The folder of the file system that appears at `point`. */
  root: string;
  point: string;
  type: string;
  source: string;
  /** The options of the file system, not of this one mount of it. */
  options: string[];
}

export function parseMountinfo(text: string): Mount[] {
  return text.split('\n').flatMap((line) => {
    const fields = line.split(' ').map(unescapeOctal);
    const [id, parent, device, root, point] = fields;
    // There may be any number of optional fields between the sixth field and a dash.
    const dash = fields.indexOf('-', 6);
    const [type, source = '', options = ''] = dash < 0 ? [] : fields.slice(dash + 1);
    return id && parent && device && root && point && type
      ? { id, parent, device, root, point, type, source, options: options.split(',') }
      : [];
  });
}

/** Keeps the mounts that put another file system, or another part of one, in a folder's place. */
export function filterVolumes(mounts: Mount[]): Mount[] {
  return mounts.filter(({ parent, device, root, point, type, options }) => {
    // An automount point is listed whether or not its volume is mounted.
    if (type === 'autofs') return false;
    // A btrfs subvolume is often mounted at the very place where it lies in its parent.
    if (options.includes(`subvol=${root}`)) return true;
    // systemd's ReadWritePaths= binds a folder onto itself, which would make an empty mount point look mounted.
    const under = mounts.find(({ id }) => id === parent);
    return under?.device !== device || join(under.root, relative(under.point, point)) !== root;
  });
}

/** Returns the mounted volumes, or undefined if the system has no mountinfo, as on macOS. */
export async function readVolumes(): Promise<Mount[] | undefined> {
  const text = await textIfReadable('/proc/self/mountinfo');
  return text === undefined ? undefined : filterVolumes(parseMountinfo(text));
}

/** Returns the volume that holds a path with no links in it, or undefined for the root file system. */
export const findVolume = (path: string, volumes: Mount[]): Mount | undefined =>
  pathAndAncestors(path)
    .flatMap((folder) => volumes.filter(({ point }) => point === folder))
    .at(-1);
