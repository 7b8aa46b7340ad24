import * as z from 'zod';
import { AcceptRewind, Confirm, commonFields } from '../../contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import { Name } from '../../contracts/names.ts';
import { TIMING } from '../../contracts/timing.ts';
import { checkCapabilities } from '../../domain/engine/capabilities.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { assess } from '../../domain/health/assess.ts';
import type { Assessment, ObservedMember } from '../../domain/health/assessment.ts';
import { findMismatches } from '../../domain/health/integrity.ts';
import { redialSpreadMs } from '../../domain/model/redial.ts';
import { type Cluster, isWanted, memberRef, quorumSize } from '../../domain/model/state.ts';
import { compareVersions } from '../../etcd/releases.ts';
import { notFormed, wrongIncarnation } from '../../reasons/clusters.ts';
import { list } from '../../runtime/words.ts';
import { defineOperation } from '../command-definition.ts';
import { followOpenRestore, requestSuccessor, successorWarnings } from '../restore/successor.ts';
import { chooseFounderVersion, salvageSource } from '../restore/versions.ts';
import { orderSnapshot } from '../snapshot/commands.ts';
import { hasQuorum, noSurvivor } from './reasons.ts';

const RecoverBody = z.strictObject({
  ...commonFields,
  confirm: Confirm,
  from: Name.optional(),
  acceptRewind: AcceptRewind,
});
type RecoverBody = z.output<typeof RecoverBody>;

/** A read that fails during an election is no lost quorum, so a majority that had a quorum moments ago counts too. */
function checkQuorumLost({ cluster: { name }, members }: Assessment): Reason | undefined {
  const voters = members.filter(({ role }) => role === 'voter');
  const serving = voters.filter(({ own }) => own?.quorum).map(({ host }) => host);
  const electing =
    voters.filter(({ health }) => health === 'up').length >= quorumSize(voters.length) &&
    voters.some(({ own }) => (own?.contactAgeMs ?? Infinity) < TIMING.electionGraceMs);
  if (serving.length === 0 && !electing) return undefined;
  return hasQuorum(name, serving);
}

/** With TLS off, an agent of the first release mistakes a read that etcd's auth refuses for a lost quorum. */
function checkOldAgents({ cluster, members, input }: Assessment): Reason | undefined {
  const voters = members.filter(({ role }) => role === 'voter');
  const up = voters.filter(({ health }) => health === 'up').map(({ host }) => host);
  if (cluster.spec.pki || up.length < quorumSize(voters.length)) return undefined;
  const outdated = checkCapabilities('etcd-login', up, input);
  const doubt = `a majority of ${cluster.name} runs, and may only have etcd's auth on`;
  return outdated && { ...outdated, message: `${doubt}: ${outdated.message}` };
}

/**
 * In a large fleet, agents reconnect gradually after an outage. One that is still to come may have newer data, or a
 * quorum.
 */
function checkAgentsReturned({ cluster, members, input }: Assessment): Reason | undefined {
  const spreadMs = redialSpreadMs(input.fleet);
  const awaited = members.filter(({ role, presence }) => role === 'voter' && presence === 'unheard');
  if (spreadMs === 0 || awaited.length === 0) return undefined;
  return {
    code: 'agents-returning',
    message: `agents are still returning to the bus, and those of ${list(awaited.map(({ host }) => host))} may yet bring newer data of ${cluster.name}`,
    hint: `Nothing was changed. Try again in ${Math.ceil((spreadMs + TIMING.silenceMs) / 1000)} s.`,
  };
}

type Survivor = ObservedMember & { at: { term: number; index: number } };

/** Raft's own order: the later term wins, and then the longer log. */
const byProgress = (a: Survivor, b: Survivor): number => b.at.term - a.at.term || b.at.index - a.at.index;

/** On a tie, the member on the older etcd wins, because that leaves an unfinished upgrade a way back. */
const byMerit = (a: Survivor, b: Survivor): number =>
  byProgress(a, b) || compareVersions(a.version ?? '3.0', b.version ?? '3.0');

/**
 * A promotion can have reached etcd and not the log, or the other way round, so the member's own status comes first.
 */
const isLearner = ({ own, role }: ObservedMember): boolean => own?.status?.learner ?? role === 'learner';

const describe = ({ host, at }: Survivor): string => `${host} (term ${at.term}, entry ${at.index})`;

function warnOfLostWrites(chosen: Survivor, survivors: Survivor[], { cluster, members }: Assessment): Reason {
  const unseen = members.filter(
    ({ role, incarnation }) => role === 'voter' && !survivors.some((it) => it.incarnation === incarnation),
  );
  const ahead = survivors.filter((other) => byProgress(other, chosen) < 0);
  const holders = [...ahead.map(describe), ...unseen.map(({ host }) => host)];
  return {
    code: 'writes-may-be-lost',
    host: chosen.host,
    message: `${cluster.name} is rebuilt from ${describe(chosen)}${holders.length > 0 ? `: any write that only ${list(holders)} had received is lost, even if it was acknowledged` : ''}`,
    hint: 'Writes that reached it but were never acknowledged are kept. The old data is set aside, not deleted.',
  };
}

/** etcd cannot start alone on a learner's data, since that would leave it with no voter. */
function explainNoSurvivor(name: string, from: string | undefined, survivors: Survivor[]): Reason {
  const learner = survivors.find((it) => it.host === (from ?? it.host) && isLearner(it));
  return noSurvivor(name, from, learner?.host, survivors.filter((it) => !isLearner(it)).map(describe));
}

/** `context` holds fresh answers to a probe, so the hosts that are online in it are really there now. */
function recover(cluster: Cluster, body: RecoverBody, context: DecisionContext): OperationRequest | Refusal {
  const { name, successor } = cluster;
  if (body.confirm !== cluster.incarnation) return refuse(wrongIncarnation(cluster.name, body.confirm));
  if (!cluster.bootstrap) return refuse(notFormed(name));
  const running = cluster.members.find(({ incarnation }) => incarnation === successor?.survivor);
  const isRepeat = successor && running && (body.from ?? running.host) === running.host;
  const followed = isRepeat && followOpenRestore(successor, body.acceptRewind, context.input);
  if (followed) return followed;

  const assessment = assess(cluster, context.input);
  const objection =
    checkQuorumLost(assessment) ?? checkOldAgents(assessment) ?? checkAgentsReturned(assessment);
  if (objection) return refuse(objection);
  const { members } = assessment;
  // A recovery stops its survivor, so the survivor must not be running on deleted files. A member with wrong data is
  // used only if `from` names it.
  const wrong = findMismatches(assessment).flatMap(({ member, majority }) =>
    majority.length > 0 ? member.host : [],
  );
  const survivors = members
    .filter(({ host }) => host === body.from || !wrong.includes(host))
    .flatMap((member): Survivor[] =>
      member.own?.position && member.hasStarted && !member.own.deletedFiles
        ? [{ ...member, at: member.own.position }]
        : [],
    )
    .sort(byMerit);
  const chosen = survivors.find((it) => it.host === (body.from ?? it.host) && !isLearner(it));
  if (!chosen) return refuse(explainNoSurvivor(name, body.from, survivors));

  const origin = salvageSource(chosen);
  // A host that cannot run a member would count towards the new quorum and add nothing to it.
  const isFit = ({ host, own }: ObservedMember) =>
    own !== undefined &&
    !context.input.fleet.hosts.get(host)?.drained &&
    !('code' in chooseFounderVersion(host, cluster, origin, context.input)) &&
    (own.stage !== 'blocked' || /^data-(lost|damaged)$/.test(own.reason?.code ?? ''));
  const fit = members.filter(
    (member) => isWanted(member) && member.role !== 'none' && !isLearner(member) && isFit(member),
  );
  const hosts = fit.length > 0 ? fit.map(({ host }) => host) : [chosen.host];
  const requested = requestSuccessor(hosts, cluster, origin, body.acceptRewind, context);
  if ('error' in requested) return requested;
  const silent = new Set(members.filter(({ presence }) => presence !== 'online').map(({ host }) => host));
  return {
    ok: true,
    events: [
      { ...requested, survivor: chosen.incarnation },
      orderSnapshot('recover', context, memberRef(chosen)),
    ],
    goals: [{ until: 'restored', task: requested.incarnation }],
    warnings: [
      warnOfLostWrites(chosen, survivors, assessment),
      ...successorWarnings(cluster, requested, [...silent]),
    ],
  };
}

export const recoverCommand = defineOperation({
  summary: 'Rebuild a cluster that has lost its quorum from a survivor',
  body: RecoverBody,
  duringRestore: 'refused',
  needsFreshReports: true,
  decide: recover,
});
