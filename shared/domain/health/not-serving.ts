import { memberPeerUrl } from '../../contracts/address.ts';
import type { Reason } from '../../contracts/errors.ts';
import { isImporting } from '../../contracts/import.ts';
import type { Observation } from '../../contracts/report.ts';
import type { Seed } from '../../contracts/snapshots.ts';
import type { ReasonCode } from '../../reasons/catalogue/index.ts';
import { pathToMemberFails } from '../../reasons/diagnosis.ts';
import { agentSilent, assignmentPending } from '../../reasons/hosts.ts';
import { asksForLogin } from '../../reasons/login.ts';
import { etcdUnresponsive, inProgress, memberUnreachable, slowStartHint } from '../../reasons/members.ts';
import { BY_ITSELF, bytes, list } from '../../runtime/words.ts';
import { type Cluster, isWanted, quorumSize, sameSettings, staysOnVersion } from '../model/state.ts';
import type { Assessment, ObservedMember } from './assessment.ts';
import { explainCutOff, explainFromEvidence, isConnected, outlivesProbes } from './causes.ts';
import { hasJustStarted } from './evidence.ts';
import { clusterVerdict, isStarting, quorumStatus, staysLearner } from './verdict.ts';

function explainCatchingUp({ host, own }: ObservedMember, { members, leader }: Assessment): Reason {
  const ahead = members.find(({ id }) => id === leader)?.own?.status;
  let progress = '';
  if (ahead && own?.status)
    progress = `: at entry ${own.status.raftIndex} of ${Math.max(ahead.raftIndex, own.status.raftIndex)}`;
  else if (ahead) {
    // An agent of an earlier release also counts the empty database, which etcd creates with 16 MiB.
    const received = own?.receivedBytes ?? 0;
    progress =
      received > 0 && received <= ahead.dbBytes
        ? `: it has ${bytes(received)} of about ${bytes(ahead.dbBytes)}`
        : `: it has yet to load the leader's data, which is about ${bytes(ahead.dbBytes)}`;
  }
  return inProgress('catching-up', host, `${host} is catching up${progress}`);
}

export function explainRestoring(host: string, own: Observation | undefined, { snapshot }: Seed): Reason {
  const received = own?.receivedBytes;
  const doing =
    received !== undefined && received < snapshot.bytes
      ? `is fetching the snapshot: it has ${bytes(received)} of ${bytes(snapshot.bytes)}`
      : 'is preparing its data from the snapshot';
  return inProgress('restoring', host, `${host} ${doing}`);
}

function remedyIfGone(member: ObservedMember, assessment: Assessment) {
  if (isImporting(assessment.cluster.spec)) return 'none';
  if (quorumStatus(assessment).quorum === 'lost' && clusterVerdict(assessment).health !== 'forming')
    return 'recover';
  return isWanted(member) ? 'replace' : 'none';
}

/** A rebuild begins with a removal, which needs a quorum. Killing the process needs none, and keeps its data. */
function remedyIfFrozen(member: ObservedMember, assessment: Assessment) {
  if (quorumStatus(assessment).quorum === 'held' && isWanted(member)) return 'rebuild';
  // Deleted files that the process still has open would be lost with it.
  return member.own?.deletedFiles ? 'continue' : 'kill';
}

/** Returns the hint for a member that runs but has no quorum. */
function quorumHint(member: ObservedMember, assessment: Assessment): string {
  const { ours, foreign } = quorumStatus(assessment);
  const voters = [...ours, ...foreign];
  const majority = quorumSize(voters.length);
  const up = voters.filter(({ health }) => health === 'up').length;
  if (up >= majority) {
    if (ours.some(({ id, own }) => own && hasJustStarted(id, own))) return BY_ITSELF;
    const who = up === voters.length ? 'Every voter' : 'A majority of the voters';
    return `${who} runs, so an election should end this. If not, check that they reach each other at the addresses in etcd’s list.`;
  }
  const absent = ours.filter(({ health }) => health !== 'up');
  // A founder whose agent has yet to accept its assignment has no observation, which is no sign of trouble.
  const troubled = absent.filter(
    (it) => it.drain || !(isStarting(it) || (it.stage === 'pending' && it.presence === 'online')),
  );
  if (up + absent.length - troubled.length >= majority) return BY_ITSELF;
  const unmanaged = foreign.filter(({ health }) => health !== 'up').map(({ id }) => id);
  return `Nothing to do on ${member.host}: see to ${list([...troubled.map(({ host }) => host), ...unmanaged])}.`;
}

/** An etcd that neither answers nor exits looks the same as a slow one, so a person has to decide to go back. */
function startHint(member: ObservedMember, { name, spec, rollout }: Cluster): string {
  const { launch, version, own } = member;
  if (!launch || !own?.process) return BY_ITSELF;
  const inRollout = rollout !== undefined;
  if (version !== undefined && !staysOnVersion(member, version))
    return slowStartHint(name, inRollout, { from: version, to: launch.etcdVersion });
  return sameSettings(launch, spec) ? BY_ITSELF : slowStartHint(name, inRollout);
}

/** Returns why a member that etcd lists does not serve, or undefined if it does. */
export function explainNotServing(member: ObservedMember, assessment: Assessment): Reason | undefined {
  const { host, own, placement, unreachableFrom } = member;
  const { name } = assessment.cluster;
  const url = placement && memberPeerUrl(placement);
  const says = (code: ReasonCode, message: string, hint: string): Reason => ({ code, host, message, hint });
  if (
    !own &&
    member.presence !== 'online' &&
    !(member.hasVoted && member.health !== 'unknown') &&
    !(member.role === 'voter' && member.health === 'up')
  ) {
    return agentSilent(
      host,
      member.hasVoted
        ? ', and no peer says how its etcd is'
        : `, so its member has not ${member.hasStarted ? 'finished joining' : 'started'}`,
    );
  }
  if (!own && member.stage === 'pending') return assignmentPending(host);
  const cause = explainFromEvidence(member, assessment);
  if (cause) return cause;
  if (own ? own.stage === 'accepted' || own.stage === 'stopped' : !member.hasStarted) {
    const { seed } = assessment.cluster;
    if (seed && member.founder && own && !own.process && !member.hasStarted)
      return explainRestoring(host, own, seed);
    return says(
      'etcd-starting',
      `etcd on ${host} is starting, and does not answer on ${url} yet`,
      startHint(member, assessment.cluster),
    );
  }
  switch (member.because) {
    case 'not-running':
      return says('etcd-exited', `etcd on ${host} is not running`, 'Its agent starts it again by itself.');
    case 'not-answering':
      if (isImporting(assessment.cluster.spec))
        return says(
          'etcd-unresponsive',
          `etcd on ${host} runs, but does not answer on ${url}`,
          'Look at its log, and restart it if it is frozen.',
        );
      return etcdUnresponsive(name, host, url, own?.process?.pid, remedyIfFrozen(member, assessment));
    case 'unreachable':
      if (placement && outlivesProbes(member, assessment))
        return pathToMemberFails(host, { url, port: placement.peerPort }, unreachableFrom);
      return memberUnreachable(name, host, url, unreachableFrom, remedyIfGone(member, assessment));
    case 'cut-off':
    case undefined:
  }
  if (staysLearner(member, assessment) && member.health === 'up') return undefined;
  // A learner whose status etcd's auth refuses cannot report its progress.
  if (member.role === 'learner')
    return (
      (own?.status ? undefined : own?.warnings.find(asksForLogin)) ?? explainCatchingUp(member, assessment)
    );
  if (!own || own.quorum) return undefined;
  if (member.health === 'up')
    return says(
      'quorum-awaited',
      `${host} has started, and waits for a majority of the voters`,
      quorumHint(member, assessment),
    );
  const behind = `etcd on ${host} runs, and has yet to catch up with the others`;
  if (hasJustStarted(member.id, own)) return inProgress('catching-up', host, behind);
  if (member.health === 'unknown' || (isStarting(member) && isConnected(member, assessment))) {
    const hint = startHint(member, assessment.cluster);
    const slow = `That takes a while after a long absence. If it lasts, read its log: quorate logs ${name} ${host}`;
    return says('catching-up', behind, hint === BY_ITSELF ? slow : hint);
  }
  return explainCutOff(member, assessment);
}
