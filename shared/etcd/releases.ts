// All that Quorate knows of etcd's releases. The facts are from etcd's changelogs and its guides to upgrading.

import { minorOf } from './version.ts';

/** Sorts the oldest version first. A minor version, such as 3.6, is neither older nor newer than any of its releases. */
export function compareVersions(a: string, b: string): number {
  const [patchA, patchB] = [a, b].map((version) => version.split('.')[2]);
  const byPatch = patchA && patchB ? Number.parseInt(patchA, 10) - Number.parseInt(patchB, 10) : 0;
  return minorOf(a) - minorOf(b) || byPatch;
}

/** Learners came with 3.4, and every join rests on them. */
export const OLDEST_MINOR = 4;

interface MinorVersion {
  /** The day from which its makers mend it no more, where they have named one. */
  endOfLife?: string;
  /** The first release of the minor version before it that may run beside it, in an upgrade or a downgrade. */
  runsBeside?: string;
  /** With auth on it must not run beside the one before, where a password that is set meanwhile would come out otherwise. */
  changesAuth?: true;
  /** etcd's protocol for downgrades leads from it to the minor version before. */
  downgrades: boolean;
  /** Each holds from the first release of this minor version until the one that `mendedIn` names. The worst come first. */
  faults: Fault[];
}

export interface Fault {
  mendedIn: string;
  /** Completes "etcd 3.5.1 …". */
  effect: string;
  /** It can cost data, so Quorate moves no member to such a release, and forms or grows no cluster on it. */
  refused?: true;
}

const STALE_READS = 'can give a stale answer to a linearizable read';
const SECURITY = 'lacks security fixes';

const MINOR_VERSIONS: Partial<Record<number, MinorVersion>> = {
  4: { endOfLife: '2026-06-01', downgrades: false, faults: [] },
  5: {
    endOfLife: '2027-07-08',
    changesAuth: true,
    downgrades: false,
    faults: [
      { mendedIn: '3.5.3', effect: 'can lose acknowledged writes when it crashes', refused: true },
      { mendedIn: '3.5.28', effect: STALE_READS },
      { mendedIn: '3.5.33', effect: SECURITY },
    ],
  },
  6: {
    // Earlier ones can leave members in the list that 3.6 brings back. 3.5.32 adds a check that agents make themselves.
    runsBeside: '3.5.26',
    downgrades: true,
    faults: [
      {
        mendedIn: '3.6.5',
        effect: 'can corrupt its data in a defragmentation, or fail to start after a promotion',
        refused: true,
      },
      { mendedIn: '3.6.9', effect: STALE_READS },
      { mendedIn: '3.6.14', effect: SECURITY },
    ],
  },
  7: { runsBeside: '3.6.11', downgrades: true, faults: [{ mendedIn: '3.7.1', effect: SECURITY }] },
};

/** A minor version that came after this table is taken to be like the last. */
const rulesOf = (version: string): MinorVersion =>
  MINOR_VERSIONS[minorOf(version)] ?? { downgrades: true, faults: [] };

export const isUsable = (version: string): boolean =>
  version.startsWith('3.') && minorOf(version) >= OLDEST_MINOR;

/** The worst fault that a release is known to have. */
export const knownFault = (version: string): Fault | undefined =>
  rulesOf(version).faults.find(({ mendedIn }) => compareVersions(version, mendedIn) < 0);

export const isRefused = (version: string): boolean => knownFault(version)?.refused === true;

/** The first release of its minor version that has no known fault. */
export const soundReleaseOf = (version: string): string | undefined =>
  rulesOf(version).faults.at(-1)?.mendedIn;

/** The day on which a version's maintenance ended, if it has by `wallMs`. */
export function endOfLife(version: string, wallMs: number): string | undefined {
  const day = rulesOf(version).endOfLife;
  return day !== undefined && Date.parse(day) <= wallMs ? day : undefined;
}

/** Whether a release is one to install: still maintained, and with no known fault. */
export const isSupported = (version: string, wallMs: number): boolean =>
  isUsable(version) && !endOfLife(version, wallMs) && !knownFault(version);

/** The oldest release that may serve in one cluster with this one. */
export const floorBeside = (version: string): string =>
  rulesOf(version).runsBeside ?? `3.${minorOf(version) - 1}.0`;

export const mayRunTogether = (a: string, b: string): boolean =>
  compareVersions(a, floorBeside(b)) >= 0 && compareVersions(b, floorBeside(a)) >= 0;

export const changesAuth = (version: string): boolean => rulesOf(version).changesAuth === true;

export const downgradesFrom = (version: string): boolean => rulesOf(version).downgrades;

/**
 * The requests of the v2 API that a release can replay from its raft log. It panics at any other. Even with that API
 * off, etcd up to 3.5 logs v2 requests of `metadata`: each member's name at its start, and the cluster's version.
 */
export function v2RequestsReplayedBy(version: string): 'all' | 'metadata' | 'none' {
  if (minorOf(version) < 6) return 'all';
  return minorOf(version) === 7 && compareVersions(version, '3.7.3') <= 0 ? 'none' : 'metadata';
}

/** From this minor version on, etcd reads its members from the database alone, and checks the database's version. */
const DATABASE_ONLY_SINCE = 6;
/** The tools of 3.5 up to this minor version have each been run with every etcd from 3.4 up to it. */
export const NEWEST_TRIED = 7;

/**
 * Whether etcd starts on what a tool has written. etcdctl 3.4 leaves the old cluster's members in the database, on
 * which 3.6 panics and 3.7 finds no quorum.
 */
export function toolSuits(toolVersion: string, etcdVersion: string): boolean {
  const [tool, etcd] = [minorOf(toolVersion), minorOf(etcdVersion)];
  if (Math.max(tool, etcd) > NEWEST_TRIED) return tool === etcd;
  return tool > 4 || etcd < DATABASE_ONLY_SINCE;
}

/** Any etcd serves older data, however old, and 3.4 also that of 3.5. */
export const servesData = (etcdVersion: string, dataVersion: string | undefined): boolean =>
  dataVersion === undefined ||
  minorOf(dataVersion) < DATABASE_ONLY_SINCE ||
  minorOf(dataVersion) <= minorOf(etcdVersion);
