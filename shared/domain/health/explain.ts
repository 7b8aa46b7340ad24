import { peerUrlOf } from '../../contracts/address.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { Observation } from '../../contracts/report.ts';
import type { Seed } from '../../contracts/snapshots.ts';
import type { MemberGoal } from '../../contracts/steps.ts';
import { hasEffect } from '../../operations/steps.ts';
import type { ReasonCode } from '../../reasons/catalogue/index.ts';
import { asksForLogin } from '../../reasons/login.ts';
import { BY_ITSELF, bytes, list } from '../../runtime/words.ts';
import {
  type Cluster,
  isWanted,
  majorityOf,
  predecessorOf,
  sameSettings,
  staysOnVersion,
} from '../model/state.ts';
import { hasLeft } from './assess.ts';
import type { Assessment, ObservedMember } from './assessment.ts';
import { freshObservation, hasJustStarted } from './evidence.ts';
import { clusterVerdict, isStarting, quorumStatus } from './verdict.ts';

export const agentSilent = (host: string, consequence: string): Reason => ({
  code: 'agent-silent',
  host,
  message: `the agent on ${host} is not reporting${consequence}`,
  hint: `Check that ${host} is up, that its agent runs, and that it can reach the bus.`,
});

export const assignmentPending = (host: string): Reason => ({
  code: 'assignment-pending',
  host,
  message: `the agent on ${host} has not accepted its assignment yet`,
  hint: `If this lasts, check that the agent on ${host} runs.`,
});

/** The fault that a member's own agent reports. The logged reason is used only while that agent is silent. */
export const memberFault = ({ own, stranded, reason }: ObservedMember): Reason | undefined =>
  own ? (own.reason?.code === 'seed-pending' ? undefined : own.reason) : (stranded ?? reason);

function whyNotAdded(member: ObservedMember, { cluster, members, input }: Assessment): Reason | undefined {
  const { host } = member;
  const waits = (code: ReasonCode, what: string, hint = BY_ITSELF): Reason => ({
    code,
    host,
    message: `${host} ${what}`,
    hint,
  });
  if (!input.fleet.hosts.has(host)) {
    return waits(
      'host-awaited',
      'has not booted yet: no agent has registered under that name',
      `Start it there: quorate agent --host ${host} --dir …`,
    );
  }
  if (input.fleet.hosts.get(host)?.drained)
    return waits('host-drained', 'is drained', `To go on: quorate undrain ${host}`);
  if (member.presence !== 'online') return agentSilent(host, ', so its member cannot join');
  if (predecessorOf(member, members))
    return waits('old-member-leaving', 'gets its new member once the old one has left');
  if (!member.own?.ready) return waits('host-checking', 'is running its host checks');
  if (!cluster.bootstrap)
    return waits('majority-awaited', 'is ready, and starts once a majority of the hosts has booted');
  const learner = members.find(({ role }) => role === 'learner');
  if (!learner) return undefined;
  const stuck = `${learner.host} is not answering. It loses its turn if that lasts, or at once with: quorate remove ${cluster.name} ${learner.host}`;
  return waits(
    'join-queued',
    `joins after ${learner.host}: etcd takes one learner at a time`,
    learner.health === 'up' || isStarting(learner) ? BY_ITSELF : stuck,
  );
}

function catchingUp({ host, own }: ObservedMember, { members, leader }: Assessment): Reason {
  const ahead = members.find(({ id }) => id === leader)?.own?.status;
  let progress = '';
  if (ahead && own?.status)
    progress = `: at entry ${own.status.raftIndex} of ${Math.max(ahead.raftIndex, own.status.raftIndex)}`;
  else if (ahead) progress = `: it has ${bytes(own?.receivedBytes ?? 0)} of about ${bytes(ahead.dbBytes)}`;
  return { code: 'catching-up', host, message: `${host} is catching up${progress}`, hint: BY_ITSELF };
}

export function restoring(host: string, own: Observation | undefined, { snapshot }: Seed): Reason {
  const received = own?.receivedBytes;
  const doing =
    received !== undefined && received < snapshot.bytes
      ? `is fetching the snapshot: it has ${bytes(received)} of ${bytes(snapshot.bytes)}`
      : 'is preparing its data from the snapshot';
  return { code: 'restoring', host, message: `${host} ${doing}`, hint: BY_ITSELF };
}

function ifGone(member: ObservedMember, assessment: Assessment): string {
  const { name } = assessment.cluster;
  if (quorumStatus(assessment).quorum === 'lost' && clusterVerdict(assessment).health !== 'forming')
    return `If a majority will not return: quorate recover ${name}`;
  return isWanted(member)
    ? `If it is gone for good: quorate replace ${name} ${member.host} NEW`
    : 'It need not answer to be removed.';
}

/** A rebuild begins with a removal, which needs a quorum. Killing the process needs none, and keeps its data. */
function ifFrozen(member: ObservedMember, assessment: Assessment): string {
  const { host, own } = member;
  const look = `Look for a stopped process, a stalled disk or a lack of memory on ${host}.`;
  if (quorumStatus(assessment).quorum === 'held' && isWanted(member))
    return `${look} To rebuild it from the others: quorate replace ${assessment.cluster.name} ${host} ${host}`;
  // Deleted files that the process still has open would be lost with it.
  return own?.deletedFiles
    ? `${look} If it is stopped, run there: kill -CONT ${own.process?.pid}`
    : `${look} To have its agent start it again, run there: kill -KILL ${own?.process?.pid}`;
}

/** Returns the hint for a member that runs but has no quorum. */
function untilQuorum(member: ObservedMember, assessment: Assessment): string {
  const { ours, foreign } = quorumStatus(assessment);
  const voters = [...ours, ...foreign];
  const majority = majorityOf(voters.length);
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
function ifItHangs(member: ObservedMember, { name, spec, rollout }: Cluster): string {
  const { launch, version, own } = member;
  if (!launch || !own?.process) return BY_ITSELF;
  const hint = (what: string, undo: string) =>
    `A large database takes a while to open. If it hangs on ${what}: ${rollout ? `quorate cancel ${name}, then ` : ''}quorate ${undo}`;
  if (version !== undefined && !staysOnVersion(member, version))
    return hint(`etcd ${launch.etcdVersion}`, `upgrade ${name} --to ${version}`);
  return sameSettings(launch, spec)
    ? BY_ITSELF
    : hint('its new settings', `restart ${name} --allow-downtime`);
}

function whyNotServing(member: ObservedMember, assessment: Assessment): Reason | undefined {
  const { host, own, placement, unreachableFrom } = member;
  const url = placement && peerUrlOf(placement);
  const says = (code: ReasonCode, message: string, hint = BY_ITSELF): Reason => ({
    code,
    host,
    message,
    hint,
  });
  const reachHint = `Check that ${host} is up, and that the other members can reach ${url}.`;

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
  if (own ? own.stage === 'accepted' || own.stage === 'stopped' : !member.hasStarted) {
    const { seed } = assessment.cluster;
    if (seed && member.founder && own && !own.process && !member.hasStarted)
      return restoring(host, own, seed);
    return says(
      'etcd-starting',
      `etcd on ${host} is starting, and does not answer on ${url} yet`,
      ifItHangs(member, assessment.cluster),
    );
  }
  switch (member.because) {
    case 'not-running':
      return says('etcd-exited', `etcd on ${host} is not running`, 'Its agent starts it again by itself.');
    case 'not-answering':
      return says(
        'etcd-unresponsive',
        `etcd on ${host} (pid ${own?.process?.pid}) runs, but does not answer on ${url}`,
        ifFrozen(member, assessment),
      );
    case 'unreachable':
      return says(
        'member-unreachable',
        `${host} does not answer ${list(unreachableFrom)} on ${url}`,
        `${reachHint} ${ifGone(member, assessment)}`,
      );
    case 'cut-off':
    case undefined:
  }
  // A learner whose status etcd's auth refuses cannot report its progress.
  if (member.role === 'learner')
    return (own?.status ? undefined : own?.warnings.find(asksForLogin)) ?? catchingUp(member, assessment);
  if (!own || own.quorum) return undefined;
  if (member.health === 'up')
    return says(
      'quorum-awaited',
      `${host} has started, and waits for a majority of the voters`,
      untilQuorum(member, assessment),
    );
  const behind = `etcd on ${host} runs, and has yet to catch up with the others`;
  if (hasJustStarted(member.id, own)) return says('catching-up', behind);
  if (member.health === 'unknown' || (isStarting(member) && isConnected(member, assessment))) {
    const hint = ifItHangs(member, assessment.cluster);
    const slow = `That takes a while after a long absence. If it lasts, read the log of etcd on ${host}.`;
    return says('catching-up', behind, hint === BY_ITSELF ? slow : hint);
  }
  return says('member-cut-off', `etcd on ${host} runs, but is not in touch with the quorum`, reachHint);
}

/** Whether a member and the members that are up can all reach each other. */
const isConnected = ({ own, unreachableFrom }: ObservedMember, { members }: Assessment): boolean =>
  unreachableFrom.length === 0 &&
  members.every(
    (peer) =>
      peer.health !== 'up' || !own?.sightings.some(({ id, failures }) => id === peer.id && failures > 0),
  );

/** etcd serves no read while it rewrites its database, which looks like a lost quorum to its agent. */
function isDefragmenting({ own, because }: ObservedMember, { cluster: { step } }: Assessment): boolean {
  const progress =
    step && hasEffect(step.action, 'pauses') && own?.step?.id === step.id ? own.step : undefined;
  const answers = because === undefined || because === 'cut-off';
  return answers && progress?.state === 'waiting' && !progress.reason;
}

/** A restarted member is not expected to answer until its new etcd has stayed up for a while. */
function isRestarting(
  { incarnation, own, launch }: ObservedMember,
  { cluster: { step } }: Assessment,
): boolean {
  if (!own || !hasEffect(step?.action, 'restarts') || step?.action.member !== incarnation) return false;
  return !(own.launch?.id === launch?.id && own.launch?.stable);
}

/** Returns why a member is not a serving voter, or undefined if it is one or if only the planner holds it back. */
export function explain(member: ObservedMember, assessment: Assessment): Reason | undefined {
  const { host } = member;
  if (member.drain?.halted && member.health !== 'up') {
    return {
      code: 'host-drained',
      host,
      message: `${host} is drained, so its etcd is stopped`,
      hint: `To bring it back: quorate undrain ${host}`,
    };
  }
  if (assessment.cluster.successor?.survivor === member.incarnation) {
    const message = `${host} is stopped, so that ${assessment.cluster.name} can be recovered from its data`;
    return { code: 'salvaging', host, message, hint: BY_ITSELF };
  }
  if (hasLeft(member, assessment.memberList)) {
    const message = `the removal of ${host} has yet to be confirmed`;
    return { code: 'step-running', host, message, hint: BY_ITSELF };
  }
  const fault = memberFault(member);
  // A failed member's stage changes only a moment after it answers again, and only if its agent reports.
  const isOver = member.health !== 'down' && (member.own ?? member).stage === 'failed';
  if (fault && !isOver) return fault;
  if (member.role === 'none') return whyNotAdded(member, assessment);
  const absence = whyNotServing(member, assessment);
  if (absence && isDefragmenting(member, assessment)) {
    const message = `${host} is being defragmented, and the next member waits until it serves again`;
    return { code: 'step-running', host, message, hint: BY_ITSELF };
  }
  return absence && isRestarting(member, assessment)
    ? { code: 'restarting', host, message: `${host} is being restarted`, hint: BY_ITSELF }
    : absence;
}

/** Returns why a goal does not hold, as far as one member is the cause. */
export function explainGoal(goal: MemberGoal, assessment: Assessment): Reason | undefined {
  const { host } = goal;
  const { cluster, members, input } = assessment;
  const stopping = (silent: boolean): Reason =>
    silent
      ? agentSilent(host, ', so it is not known whether its etcd has stopped')
      : {
          code: 'etcd-stopping',
          host,
          message: `the agent on ${host} has yet to confirm that its etcd has stopped`,
          hint: BY_ITSELF,
        };

  if (goal.until === 'gone') {
    const departed = cluster.departed.find(({ incarnation }) => incarnation === goal.member);
    if (departed?.released) {
      const message = `the agent on ${host} has yet to confirm that it has let go of its member`;
      return { code: 'release-pending', host, message, hint: BY_ITSELF };
    }
    const reason = departed && freshObservation(departed, input)?.observation.reason;
    // An etcd is expected to exit when its member is removed, so that is no fault.
    return departed && (reason && reason.code !== 'member-removed' ? reason : stopping(false));
  }
  const member = members.find((it) => it.host === host && (goal.until === 'stopped' || isWanted(it)));
  if (!member) return undefined;
  if (goal.until === 'stopped')
    return member.drain?.halted ? (member.own?.reason ?? stopping(!member.own)) : undefined;
  return explain(member, assessment) ?? (member.own ? undefined : agentSilent(host, ''));
}
