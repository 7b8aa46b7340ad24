import { type MountEntry, parseFstab } from './fstab.ts';
import { type Mount, readVolumes } from './mountinfo.ts';
import { followLinks, pathAndAncestors, textIfReadable } from './paths.ts';
import { findMountUnit } from './units.ts';

const FSTAB = '/etc/fstab';
/** Nested bind mounts are rare, and the limit ends a cycle of them. */
const BINDS_FOLLOWED = 4;

/** A mount point that should have something mounted on it, but does not. */
export interface MissingMount {
  point: string;
  /** What fstab or a mount unit says belongs there. */
  entry: (MountEntry & { file: string }) | undefined;
  /** The volumes that are mounted elsewhere. */
  volumes: Mount[];
}

export const isBind = ({ options }: MountEntry): boolean =>
  options.includes('bind') || options.includes('rbind');

async function fstabEntries(): Promise<(MountEntry & { file: string })[]> {
  const entries = parseFstab((await textIfReadable(FSTAB)) ?? '');
  // Resolving the links of an unrelated network mount could hang if its server is down.
  const isRemote = ({ source }: MountEntry) => /^(\/\/|[^/=]+:)/.test(source);
  return Promise.all(
    entries.map(async (entry) => {
      const point = isRemote(entry) ? entry.point.replace(/\/+$/, '') : await followLinks(entry.point);
      return { ...entry, point, file: FSTAB };
    }),
  );
}

/**
 * Finds the outermost unmounted mount point at or above `path`, among those that fstab, a systemd unit or `expected`
 * names. One marked `noauto` counts too, because data written beneath it would be hidden once it is mounted.
 */
export async function findMissingMount(
  path: string,
  expected: string[],
  binds = 0,
): Promise<MissingMount | undefined> {
  // The path is resolved first, because passing through an automount point mounts its volume.
  const folders = pathAndAncestors(await followLinks(path));
  const [volumes, fstab, units, points] = await Promise.all([
    readVolumes(),
    fstabEntries(),
    Promise.all(folders.map(findMountUnit)),
    Promise.all(expected.map(followLinks)),
  ]);
  if (!volumes) return undefined;
  for (const point of folders) {
    const entry = [...units, ...fstab].findLast((it) => it?.point === point);
    const bound = entry && isBind(entry) ? await followLinks(entry.source) : undefined;
    // The source of a bind mount may itself lie beneath a missing mount.
    const behind =
      bound &&
      bound !== point &&
      binds < BINDS_FOLLOWED &&
      (await findMissingMount(bound, expected, binds + 1));
    if (behind) return behind;
    const wanted = points.includes(point) || (entry !== undefined && bound !== point);
    if (wanted && !volumes.some((it) => it.point === point)) return { point, entry, volumes };
  }
  return undefined;
}
