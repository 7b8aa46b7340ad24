import type { Reason } from '../../contracts/errors.ts';
import { isImporting } from '../../contracts/import.ts';
import { TIMING } from '../../contracts/timing.ts';
import { isRefused } from '../../etcd/releases.ts';
import { settingWarnings } from '../../etcd/unsafe-settings.ts';
import { changedAddress } from '../../operations/readdress/plan.ts';
import { deferredReloads } from '../../operations/reload-tls/progress.ts';
import { caWarnings } from '../../operations/rotate-ca/plan.ts';
import { clusterPaused, runsBadRelease } from '../../reasons/clusters.ts';
import { corruptAlarm, memberAlarm } from '../../reasons/data.ts';
import { agentSilent } from '../../reasons/hosts.ts';
import { evenSize } from '../../reasons/membership.ts';
import { accessHoldReasons } from '../access/holds.ts';
import { checkNeeds, clusterNeeds } from '../engine/capabilities.ts';
import type { Assessment, ObservedMember } from '../health/assessment.ts';
import { closedPeerPorts, findLag, slowLinks } from '../health/causes.ts';
import { findDrift } from '../health/drift.ts';
import { dropoutWarning } from '../health/dropouts.ts';
import { checkLaterEvent } from '../health/halt.ts';
import { integrityWarnings } from '../health/integrity.ts';
import { checkNameClaim } from '../hosts/register.ts';
import { expiryWarnings } from '../model/certificates.ts';
import type { PlannerInput } from '../model/planner-input.ts';
import { predecessorWarnings } from '../model/predecessors.ts';
import { wantedHosts } from '../model/state.ts';
import { renamedHosts } from './renamed-hosts.ts';
import { snapshotWarnings } from './snapshots.ts';
import { unattendedTlsChange, unfinishedImport, unfinishedRollout } from './tasks.ts';

export function hostWarnings(host: string, input: PlannerInput): Reason[] {
  const agentStatus = input.host(host);
  const holder = input.fleet.hosts.get(host);
  const warnings = agentStatus.duplicateAgents.flatMap((duplicate): Reason[] => {
    const objection = holder && checkNameClaim(duplicate, holder, input);
    return objection
      ? [{ ...objection, message: `a second agent is being turned away: ${objection.message}` }]
      : [];
  });
  if (agentStatus.stranded) warnings.push(agentStatus.stranded);
  warnings.push(...accessHoldReasons(host, input.fleet));
  const later = checkLaterEvent(host, input.fleet);
  if (later) warnings.push(later);
  if (agentStatus.presence === 'online')
    warnings.push(...(agentStatus.report.notUnderstood ?? []).map(({ reason }) => reason));
  // The problems of a host that has members are in their own warnings.
  if (agentStatus.presence === 'online' && agentStatus.report.members.length === 0)
    warnings.push(...(agentStatus.report.problems ?? []));
  if (agentStatus.presence === 'online' && Math.abs(agentStatus.clockOffsetMs) >= TIMING.clockOffsetMs) {
    const seconds = Math.round(Math.abs(agentStatus.clockOffsetMs) / 1000);
    warnings.push({
      code: 'clock-offset',
      host,
      message: `the clock of ${host} is ${seconds} s ${agentStatus.clockOffsetMs > 0 ? 'ahead of' : 'behind'} the server's`,
      hint: 'Certificates, etcd leases and timestamps rely on it. Check time synchronisation on both.',
    });
  }
  return warnings;
}

function memberWarnings(member: ObservedMember, { input }: Assessment): Reason[] {
  const { host, own } = member;
  if (member.health !== 'up') return own?.warnings ?? [];
  const warnings = [...(own?.warnings ?? [])];
  if (member.presence !== 'online')
    warnings.push(agentSilent(host, '; its peers still see its etcd, but nothing would restart it'));
  const address = changedAddress(member, input);
  if (address !== undefined) {
    warnings.push({
      code: 'address-changed',
      host,
      message: `${host} now has the address ${address}, and its member still runs on ${member.placement?.address}`,
      hint: 'It is restarted on the new address once the cluster can spare it, or when it next stops.',
    });
  }
  return warnings;
}

/** Warns of pairs of members that cannot reach each other, although a third reaches both. */
function brokenLinks(assessment: Assessment): Reason[] {
  // The probes of a member that is behind get lost in its backlog, which its own reason explains.
  const members = assessment.members.filter((member) => !findLag(member, assessment));
  const steadily = (from: ObservedMember, to: ObservedMember, answers: boolean) =>
    from.own?.sightings.some(
      ({ id, steady, failures }) =>
        id === to.id && steady && (answers ? failures === 0 : failures >= TIMING.failuresForDown),
    );
  return members.flatMap((from) =>
    members.flatMap((to): Reason[] => {
      const others = members.filter((other) => other !== from && other !== to);
      const third = others.find((other) => steadily(other, from, true) && steadily(other, to, true));
      if (from === to || !third || !steadily(from, to, false)) return [];
      return [
        {
          code: 'link-broken',
          host: from.host,
          message: `${from.host} cannot reach ${to.host} on port ${to.placement?.peerPort}, although ${third.host} reaches both`,
          hint: `Check routes and firewalls between ${from.host} and ${to.host}. While either leads, the other is cut off.`,
        },
      ];
    }),
  );
}

/** An alarm outlasts the member that it was raised for, and still makes etcd refuse writes. */
function alarms({ cluster: { name }, members, observations }: Assessment): Reason[] {
  return observations
    .flatMap(({ observation }) => observation.status?.alarms ?? [])
    .map(({ kind, memberId }) => {
      // A CORRUPT alarm carries the id 0, or the id of whichever member disagreed with the leader, right or wrong.
      if (kind === 'CORRUPT') return corruptAlarm();
      return memberAlarm(name, kind, memberId, members.find(({ id }) => id === memberId)?.host);
    });
}

function refusedReleases({ cluster: { name }, members }: Assessment): Reason[] {
  const versions = new Set(members.flatMap(({ version }) => (version && isRefused(version) ? version : [])));
  return [...versions].map((version) => {
    const hosts = members.filter((member) => member.version === version).map(({ host }) => host);
    return runsBadRelease(name, version, hosts);
  });
}

/** Returns what an operator should know about a cluster, beyond its health and its members' reasons. */
export function clusterWarnings(assessment: Assessment): Reason[] {
  const { cluster, members, input, halt } = assessment;
  const hosts = [...new Set(members.map(({ host }) => host))];
  const outdated = checkNeeds(clusterNeeds(cluster), input);
  return [
    ...(input.serverFaults ?? []),
    ...(halt ? [halt] : []),
    ...(outdated ? [outdated] : []),
    ...(cluster.paused ? [clusterPaused(cluster.name)] : []),
    ...predecessorWarnings(cluster, input),
    ...alarms(assessment),
    ...integrityWarnings(assessment),
    // While the log is behind, apparent drift is most likely Quorate's own work, and must not be undone.
    ...(halt ? [] : findDrift(assessment)),
    ...brokenLinks(assessment),
    ...slowLinks(assessment),
    ...members.flatMap((member) => dropoutWarning(member, assessment) ?? []),
    ...closedPeerPorts(assessment),
    ...renamedHosts(assessment),
    ...expiryWarnings(cluster, input.wall),
    ...caWarnings(assessment),
    ...(isImporting(cluster.spec) ? unfinishedImport(assessment) : deferredReloads(assessment)),
    ...unattendedTlsChange(assessment),
    ...snapshotWarnings(assessment),
    ...unfinishedRollout(assessment),
    ...refusedReleases(assessment),
    ...settingWarnings(cluster.name, cluster.spec.settings),
    ...members.flatMap((member) => memberWarnings(member, assessment)),
    ...hosts.flatMap((host) => hostWarnings(host, input)),
    ...evenSize(cluster.name, wantedHosts(cluster).length),
  ];
}
