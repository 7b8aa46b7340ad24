import type { Reason } from '../contracts/errors.ts';
import { isVersion, minorOf } from '../contracts/settings.ts';
import { list } from './words.ts';

/** Learners came with 3.4, and every join rests on them. */
const OLDEST_MINOR = 4;

interface Need {
  host: string;
  cluster: string;
  /** The version that the member is to run, if one is named. */
  wanted: string | undefined;
  /** The oldest version that a member of the cluster has run. */
  clusterVersion: string | undefined;
}

/** The first of a host's etcd programs that suits a member, or why none does. Agents and dry runs both go by this. */
export function chooseProgram<P extends { version: string }>(
  programs: P[],
  { host, cluster, wanted, clusterVersion }: Need,
): P | Reason {
  const usable = programs.filter(
    ({ version }) => version.startsWith('3.') && minorOf(version) >= OLDEST_MINOR,
  );
  const clusterMinor = clusterVersion === undefined ? undefined : minorOf(clusterVersion);
  // etcd serves beside members that are one minor version behind it, and beside no others.
  const ahead = (by: number) => usable.find(({ version }) => minorOf(version) === (clusterMinor ?? 0) + by);
  let chosen = usable[0];
  if (wanted !== undefined) chosen = usable.find(({ version }) => isVersion(version, wanted));
  else if (clusterMinor !== undefined) chosen = ahead(0) ?? ahead(1);
  const needed = wanted ?? (clusterMinor === undefined ? `3.${OLDEST_MINOR} or later` : `3.${clusterMinor}`);
  return (
    chosen ?? {
      code: 'version-mismatch',
      host,
      message: `${cluster} needs etcd ${needed}, and ${host} has ${list([...new Set(programs.map(({ version }) => version))])}`,
      hint: 'Install that version there, and name it with --etcd-bin if it has another path.',
    }
  );
}
