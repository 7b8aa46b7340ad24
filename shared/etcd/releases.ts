// This file holds what Quorate knows about etcd's releases. The facts are from etcd's changelogs and upgrade guides.

import { minorVersion } from './version.ts';

/** Sorts the oldest version first. A minor version, such as 3.6, is neither older nor newer than any of its releases. */
export function compareVersions(a: string, b: string): number {
  const [patchA, patchB] = [a, b].map((version) => version.split('.')[2]);
  const byPatch = patchA && patchB ? Number.parseInt(patchA, 10) - Number.parseInt(patchB, 10) : 0;
  return minorVersion(a) - minorVersion(b) || byPatch;
}

/** Quorate adds every member as a learner, and learners came with 3.4. */
export const OLDEST_MINOR = 4;

interface MinorVersion {
  /** The day on which its maintenance ends, if the etcd project has named one. */
  endOfLife?: string;
  /** The first release of the minor version before it that may run beside it, in an upgrade or a downgrade. */
  runsBeside?: string;
  /**
   * With auth on, it must not run beside the previous minor version, because the two would store a new password
   * differently.
   */
  changesAuth?: true;
  /** etcd's downgrade protocol can take a cluster from this minor version to the previous one. */
  downgrades: boolean;
  /** Each fault affects every release of this minor version before its `fixedIn`. The worst faults come first. */
  faults: Fault[];
}

export interface Fault {
  fixedIn: string;
  /** This text completes the sentence "etcd 3.5.1 …". */
  effect: string;
  /** The fault can lose data, so Quorate moves no member to such a release, and forms or grows no cluster on it. */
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
      { fixedIn: '3.5.3', effect: 'can lose acknowledged writes when it crashes', refused: true },
      { fixedIn: '3.5.28', effect: STALE_READS },
      { fixedIn: '3.5.33', effect: SECURITY },
    ],
  },
  6: {
    // Earlier releases can keep removed members, which 3.6 brings back. 3.5.32 adds a check that agents make
    // themselves.
    runsBeside: '3.5.26',
    downgrades: true,
    faults: [
      {
        fixedIn: '3.6.5',
        effect: 'can corrupt its data in a defragmentation, or fail to start after a promotion',
        refused: true,
      },
      { fixedIn: '3.6.9', effect: STALE_READS },
      { fixedIn: '3.6.14', effect: SECURITY },
    ],
  },
  7: { runsBeside: '3.6.11', downgrades: true, faults: [{ fixedIn: '3.7.1', effect: SECURITY }] },
};

/** A minor version that is newer than the table is assumed to support downgrades, and to have no faults. */
const getRules = (version: string): MinorVersion =>
  MINOR_VERSIONS[minorVersion(version)] ?? { downgrades: true, faults: [] };

export const isUsable = (version: string): boolean =>
  version.startsWith('3.') && minorVersion(version) >= OLDEST_MINOR;

/** Returns the worst fault that a release is known to have. */
export const knownFault = (version: string): Fault | undefined =>
  getRules(version).faults.find(({ fixedIn }) => compareVersions(version, fixedIn) < 0);

export const isRefused = (version: string): boolean => knownFault(version)?.refused === true;

/** Returns the first release of the same minor version that has no known fault. */
export const findFixedRelease = (version: string): string | undefined =>
  getRules(version).faults.at(-1)?.fixedIn;

/** Returns the day on which a version reached its end of life, if it has by `wallMs`. */
export function endOfLife(version: string, wallMs: number): string | undefined {
  const day = getRules(version).endOfLife;
  return day !== undefined && Date.parse(day) <= wallMs ? day : undefined;
}

/** Says whether a release is still maintained and has no known fault. */
export const isSupported = (version: string, wallMs: number): boolean =>
  isUsable(version) && !endOfLife(version, wallMs) && !knownFault(version);

/** Returns the oldest release that may run in one cluster with this one. */
export const floorBeside = (version: string): string =>
  getRules(version).runsBeside ?? `3.${minorVersion(version) - 1}.0`;

export const mayRunTogether = (a: string, b: string): boolean =>
  compareVersions(a, floorBeside(b)) >= 0 && compareVersions(b, floorBeside(a)) >= 0;

export const changesAuth = (version: string): boolean => getRules(version).changesAuth === true;

export const downgradesFrom = (version: string): boolean => getRules(version).downgrades;

/**
 * Says which requests of the v2 API a release can replay from its raft log. It panics at any other. Even with that API
 * off, etcd up to 3.5 logs v2 requests of the kind `metadata`: each member's name at its start, and the cluster's
 * version.
 */
export function getReplayableV2Requests(version: string): 'all' | 'metadata' | 'none' {
  if (minorVersion(version) < 6) return 'all';
  return minorVersion(version) === 7 && compareVersions(version, '3.7.3') <= 0 ? 'none' : 'metadata';
}

/** From this minor version on, etcd reads its members from the database alone, and checks the database's version. */
const DATABASE_ONLY_SINCE = 6;
/** The restore tools from 3.5 up to this minor version have each been tested with every etcd from 3.4 up to it. */
export const NEWEST_TESTED_MINOR = 7;

/**
 * Says whether etcd can start on what a restore tool has written. etcdctl 3.4 leaves the old cluster's members in the
 * database, on which 3.6 panics and 3.7 finds no quorum.
 */
export function toolSuits(toolVersion: string, etcdVersion: string): boolean {
  const [tool, etcd] = [minorVersion(toolVersion), minorVersion(etcdVersion)];
  if (Math.max(tool, etcd) > NEWEST_TESTED_MINOR) return tool === etcd;
  return tool > 4 || etcd < DATABASE_ONLY_SINCE;
}

/** Every etcd serves data of any older version, and 3.4 also serves data of 3.5. */
export const servesData = (etcdVersion: string, dataVersion: string | undefined): boolean =>
  dataVersion === undefined ||
  minorVersion(dataVersion) < DATABASE_ONLY_SINCE ||
  minorVersion(dataVersion) <= minorVersion(etcdVersion);
