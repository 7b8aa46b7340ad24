// Evaluates the conditions that `quorate wait` and `quorate check` accept.

import type { Condition } from '../../contracts/conditions.ts';
import type { Stage } from '../../contracts/events.ts';
import type { MemberListEntry } from '../../contracts/report.ts';
import { count, list } from '../../runtime/words.ts';
import { isWanted } from '../model/state.ts';
import type { Assessment, ObservedMember } from './assessment.ts';
import { clusterVerdict, isSettled } from './verdict.ts';

const NO_LIST = "no member with a quorum has confirmed etcd's member list";

/**
 * Names an entry by its host if Quorate manages it, and by its id otherwise: an unmanaged member can choose any name.
 */
const entryName = (entry: MemberListEntry, { members }: Assessment): string =>
  members.find(({ id }) => id === entry.id)?.host ?? entry.id;

function describeList(entries: MemberListEntry[], assessment: Assessment): string {
  const names = entries.map((entry) => entryName(entry, assessment) + (entry.learner ? ' (learner)' : ''));
  return `etcd lists ${list(names.sort())}`;
}

/** If a member's agent is silent, only its peers can confirm that it serves, so none of them may fail to reach it. */
const isDisputed = ({ own, unreachableFrom }: ObservedMember): boolean => !own && unreachableFrom.length > 0;

function isAt(member: ObservedMember, stage: Stage, { memberList }: Assessment): boolean {
  const { own } = member;
  const listed = memberList?.members.find(({ id }) => id === member.id);
  switch (stage) {
    case 'accepted':
      return member.stage !== 'pending';
    case 'started':
      return member.hasStarted;
    case 'voter':
      // If its agent is silent, the member list and its peers' probes are enough. They cannot tell whether a step has
      // taken it out of service, since its peer port answers throughout a defragmentation.
      return (
        member.stage === 'voter' &&
        member.health === 'up' &&
        listed?.learner === false &&
        !isDisputed(member) &&
        (own?.quorum ?? !member.interrupted)
      );
    case 'learner':
      return own?.stage === 'learner' && listed?.learner === true;
    default:
      return member.stage === stage && own?.stage === stage;
  }
}

function checkStage(host: string, stage: Stage, assessment: Assessment): string | undefined {
  const { cluster, members, memberList } = assessment;
  const onHost = members.filter((member) => member.host === host);
  const member = onHost.find(isWanted) ?? onHost[0];
  if (member && stage === 'removed')
    return `${host} is still a member${isWanted(member) ? '' : ', on its way out'}`;
  if (member && isAt(member, stage, assessment)) return undefined;
  if (member)
    return member.stage === stage
      ? `${host} was last at ${stage}, but that is not confirmed now`
      : `${host} is at ${member.stage}`;

  const departed = cluster.departed.findLast(
    (it) => it.host === host && it.clusterIncarnation === cluster.incarnation,
  );
  if (!departed) return `${host} is not a member`;
  if (stage !== 'removed') return `${host} has been removed`;
  if (departed.unannounced) return `${host} is on its way out`;
  return memberList ? undefined : NO_LIST;
}

/** Returns why a condition does not hold, or undefined if it does. */
function checkCondition(condition: Condition, assessment: Assessment): string | undefined {
  const { cluster, members, memberList } = assessment;
  if (condition.kind === 'member') return checkStage(condition.host, condition.stage, assessment);
  if (condition.kind === 'available' || condition.kind === 'healthy') {
    const { available, health, summary } = clusterVerdict(assessment);
    if (condition.kind === 'available' ? !available : health !== 'healthy') return summary.replace(/\.$/, '');
    const disputed = condition.kind === 'healthy' ? members.find(isDisputed) : undefined;
    return (
      disputed &&
      `the agent on ${disputed.host} is silent, and ${list(disputed.unreachableFrom)} cannot reach its etcd`
    );
  }
  if (!memberList) return NO_LIST;

  const listing = describeList(memberList.members, assessment);
  const voters = memberList.members.filter(({ learner }) => !learner);
  switch (condition.kind) {
    case 'settled': {
      if (isSettled(assessment)) return undefined;
      const kinds = cluster.open.map(({ kind }) => kind);
      return kinds.length > 0
        ? `${count(kinds.length, 'operation')} open (${list(kinds)})`
        : `${listing}, which is not what is wanted`;
    }
    case 'voters':
      return voters.length === condition.count ? undefined : listing;
    case 'members':
      return memberList.members.length === condition.count ? undefined : listing;
    case 'hosts': {
      const names = voters.map((entry) => entryName(entry, assessment));
      const exact =
        memberList.members.length === condition.hosts.length &&
        condition.hosts.every((host) => names.includes(host));
      return exact ? undefined : listing;
    }
  }
}

/** Describes each condition that does not hold, and why. Pass no assessment for a cluster that does not exist. */
export function unmetConditions(conditions: Condition[], assessment: Assessment | undefined): string[] {
  return conditions.flatMap((condition) => {
    const why = assessment
      ? (assessment.halt?.message ?? checkCondition(condition, assessment))
      : 'the cluster does not exist';
    return why === undefined ? [] : `${condition.text} (${why})`;
  });
}
