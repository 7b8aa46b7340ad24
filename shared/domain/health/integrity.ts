// Finds members with wrong data, from the hashes that the agents compare.

import type { Reason } from '../../contracts/errors.ts';
import type { Comparison } from '../../contracts/report.ts';
import { noMajorityAgrees } from '../../reasons/data.ts';
import { list } from '../../runtime/words.ts';
import { quorumSize } from '../model/state.ts';
import type { Assessment, Mismatch, ObservedMember } from './assessment.ts';

const memberHash = ({ hashes }: Comparison, { id }: ObservedMember): string | undefined =>
  hashes.find((entry) => entry.id === id)?.hash;

export const isUnanimous = ({ hashes }: Pick<Comparison, 'hashes'>): boolean =>
  hashes.every(({ hash }) => hash === hashes[0]?.hash);

const hasMajority = ({ hashes, voters }: Comparison, hash: string | undefined): boolean =>
  hashes.filter((entry) => entry.hash === hash).length >= quorumSize(voters);

function comparisonsNewestFirst({ observations }: Assessment): Comparison[] {
  return observations
    .flatMap(({ observation: { comparison }, ageMs }) =>
      comparison ? { ...comparison, ageMs: comparison.ageMs + ageMs } : [],
    )
    .sort((a, b) => a.ageMs - b.ageMs);
}

/**
 * Judges each member by the newest comparison in which it took part. The hashes of members that have left are not held
 * against it.
 */
export function findMismatches(assessment: Assessment): Mismatch[] {
  const { members, observations } = assessment;
  if (observations.every(({ observation: { comparison } }) => !comparison || isUnanimous(comparison)))
    return [];
  const comparisons = comparisonsNewestFirst(assessment);
  return members.flatMap((member) => {
    const comparison = comparisons.find((it) => memberHash(it, member) !== undefined);
    const hash = comparison && memberHash(comparison, member);
    if (!comparison || hasMajority(comparison, hash)) return [];
    const others = members.filter((other) => (memberHash(comparison, other) ?? hash) !== hash);
    const majority = others.filter((other) => hasMajority(comparison, memberHash(comparison, other)));
    return others.length > 0 ? { member, others, majority, revision: comparison.revision } : [];
  });
}

/** Whether every voter's data has been compared since etcd raised a CORRUPT alarm, and none of them differs now. */
export function canClearCorruptAlarm(assessment: Assessment): boolean {
  if (!hasCorruptAlarm(assessment) || findMismatches(assessment).length > 0) return false;
  const voters = assessment.members.filter(({ role }) => role === 'voter');
  return comparisonsNewestFirst(assessment).some(
    (comparison) =>
      comparison.alarmed && voters.every((voter) => memberHash(comparison, voter) !== undefined),
  );
}

export const hasCorruptAlarm = ({ observations }: Assessment): boolean =>
  observations.some(({ observation }) => observation.status?.alarms.some(({ kind }) => kind === 'CORRUPT'));

const hostNames = (members: ObservedMember[]): string[] => members.map(({ host }) => host);

export const dataDiffers = ({ member: { host }, majority, revision }: Mismatch): Reason => ({
  code: 'data-differs',
  host,
  message: `the data of ${host} at revision ${revision} differs from that of ${list(hostNames(majority))}, who agree with a majority of the voters`,
  hint: 'Quorate takes no snapshot from it, and rebuilds it under a new id with its data set aside. Clients may have read wrong values from it. Check its disk and memory.',
});

/** Returns the reason that asks a person to say which data is right, if no majority agrees. */
export function dataDisputed(cluster: string, mismatches: Mismatch[]): Reason[] {
  const disputed = mismatches.filter(({ majority }) => majority.length === 0);
  const [first] = disputed;
  if (!first) return [];
  const sides = new Map<string, string[]>();
  for (const { member, others } of disputed) {
    const key = hostNames(others).join();
    sides.set(key, [...(sides.get(key) ?? []), member.host]);
  }
  return [noMajorityAgrees(cluster, first.revision, [...sides.values()])];
}

/** Returns all that is known to be wrong with the data of running members. */
export function integrityWarnings(assessment: Assessment): Reason[] {
  const mismatches = findMismatches(assessment);
  return [
    ...mismatches.filter(({ majority }) => majority.length > 0).map(dataDiffers),
    ...dataDisputed(assessment.cluster.name, mismatches),
    ...assessment.members.flatMap(({ own }) => own?.deletedFiles?.reason ?? []),
  ];
}
