// Finds what keeps one member from running on its host.

import type { Reason } from '../../contracts/errors.ts';
import { unplaced } from '../../operations/membership/place.ts';
import { agentSilent, hostAwaited, hostDrained } from '../../reasons/hosts.ts';
import { list } from '../../runtime/words.ts';
import type { Assessment, ObservedMember } from '../health/assessment.ts';
import { currentReport } from '../model/planner-input.ts';
import { clustersSharingAddress, noFreePorts, portNumbers } from '../model/ports.ts';
import { allMembers, type Member } from '../model/state.ts';
import { checkEtcdBinary, checkFounderVersions } from './etcd-fitness.ts';

/** Returns why a host's agent cannot act for a member at all. */
export function checkAgentPresence(
  host: string,
  consequence: string,
  { input }: Assessment,
): Reason | undefined {
  const { presence, stranded } = input.host(host);
  if (presence === 'online') return undefined;
  if (stranded) return stranded;
  return input.fleet.hosts.has(host) ? agentSilent(host, consequence) : hostAwaited(host);
}

function checkBusyPorts({ host, placement }: Member, { input }: Assessment): Reason[] {
  const busy = currentReport(host, input)?.busyPorts ?? [];
  const ports = placement ? portNumbers(placement).filter((port) => busy.includes(port)) : [];
  if (ports.length === 0) return [];
  const message = `another program holds port ${list(ports.map(String))} on ${host}, and no other pair of its range is free`;
  const hint = `Stop that program, or restart the agent on ${host} with a wider --ports range.`;
  return [{ code: 'port-busy', host, message, hint }];
}

/** The controller assigns no metrics ports, so only this check finds two members that would share one at an address. */
export function checkMetricsPort(
  member: Member,
  port: number | undefined,
  { cluster, input }: Assessment,
): Reason[] {
  const host = input.fleet.hosts.get(member.host);
  if (port === undefined || !host) return [];
  const others = clustersSharingAddress(host, input).filter(({ name }) => name !== cluster.name);
  for (const candidate of [cluster, ...others]) {
    const holder = allMembers(candidate).find(({ host: name, placement, launch }) => {
      if (placement?.address !== host.address) return false;
      const metricsPort = candidate === cluster ? port : (launch ?? candidate.spec).metricsPort;
      return (
        portNumbers(placement).includes(port) ||
        (metricsPort === port && (candidate !== cluster || name !== host.name))
      );
    });
    if (!holder) continue;
    const message = `the metrics port ${port} at the address of ${host.name} is also a port of ${candidate.name} on ${holder.host}`;
    const hint = 'Choose another --metrics-port. Members that share an address cannot share one.';
    return [{ code: 'port-busy', host: host.name, message, hint }];
  }
  return [];
}

/** Returns what would keep a member that has never run from starting on its host. */
export const firstStartObstacles = (member: Member, assessment: Assessment): Reason[] => [
  ...checkEtcdBinary(member, assessment),
  ...checkFounderVersions(member, assessment),
  ...checkBusyPorts(member, assessment),
  ...checkMetricsPort(member, assessment.cluster.spec.metricsPort, assessment),
];

export const reportedBlock = ({ own }: ObservedMember): Reason[] =>
  own?.stage === 'blocked' && own.reason ? [own.reason] : [];

export function startObstacles(member: ObservedMember, assessment: Assessment): Reason[] {
  const absence = checkAgentPresence(member.host, ', so its member cannot start', assessment);
  if (absence) return [absence];
  if (member.drain) return [hostDrained(member.host)];
  if (member.hasStarted || reportedBlock(member).length > 0) return reportedBlock(member);
  const portless = unplaced(assessment.cluster, assessment.input).find(
    ({ host }) => host.name === member.host,
  );
  return [
    ...firstStartObstacles(member, assessment),
    ...(portless && !member.placement ? [noFreePorts(portless.host)] : []),
  ];
}
