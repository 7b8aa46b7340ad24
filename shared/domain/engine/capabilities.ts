// Checks that agents are new enough for the work that they are given.

import type { Assignment } from '../../contracts/assignment.ts';
import { CAPABILITIES, type Capability, FIRST_RELEASE } from '../../contracts/capabilities.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { ClusterSpec } from '../../contracts/events.ts';
import { variableSettings } from '../../contracts/settings.ts';
import type { Action } from '../../contracts/steps.ts';
import type { HostView } from '../../contracts/views.ts';
import { stepDefinition } from '../../operations/steps.ts';
import { agentOutdated } from '../../reasons/hosts.ts';
import type { ObservedMember } from '../health/assessment.ts';
import { currentReport, type PlannerInput } from '../model/planner-input.ts';
import { type Cluster, clusterHosts, isWanted, type Member, pickTuning } from '../model/state.ts';

/** The capabilities that an agent needs to run a member with this spec. */
export const specNeeds = ({ settings, login, pki, imported }: ClusterSpec): Capability[] => [
  // An older agent would pass the variables as flags, which etcd refuses.
  ...(Object.keys(variableSettings(settings)).length > 0 ? (['go-variables'] as const) : []),
  ...(login ? (['etcd-login'] as const) : []),
  ...(imported ? (['import'] as const) : []),
  ...(pki?.rotation || pki?.tlsSwitch || pki?.supplied || pki?.clientTrust
    ? (['change-certificates'] as const)
    : []),
];

export const actionNeeds = (action: Action): Capability[] =>
  [stepDefinition(action).needs?.(action) ?? []].flat();

/** What an agent says about itself, in its report or in a host view. */
type Agent = Pick<HostView, 'agentVersion' | 'capabilities'> & { host: string };

/** Returns why some of these agents are too old for work that needs these capabilities. */
export function checkAgents(needed: Capability[], agents: Agent[]): Reason | undefined {
  const has = ({ capabilities }: Agent, capability: Capability) => capabilities?.includes(capability);
  const behind = agents.filter((agent) => !needed.every((capability) => has(agent, capability)));
  if (behind.length === 0) return undefined;
  const versions = new Set(behind.map(({ agentVersion }) => agentVersion ?? FIRST_RELEASE));
  const missing = new Set(needed.filter((capability) => !behind.every((agent) => has(agent, capability))));
  const tasks = [...missing].map((capability) => CAPABILITIES[capability]);
  const hosts = behind.map(({ host }) => host);
  return agentOutdated(hosts, [...versions], tasks);
}

/**
 * Returns why the agents on these hosts are too old. An agent that does not report passes, since it may come back as
 * any version, so check again before giving it the work.
 */
export function checkCapabilities(
  needed: Capability | Capability[],
  hosts: string[],
  input: PlannerInput,
): Reason | undefined {
  const agents = [...new Set(hosts)].flatMap((host) => currentReport(host, input) ?? []);
  return checkAgents([needed].flat(), agents);
}

/** Returns why an assignment must not be sent. Retiring needs no capability, so that a member can always be removed. */
export function checkAssignment(
  { host, intent, spec, step }: Assignment,
  input: PlannerInput,
): Reason | undefined {
  if (intent === 'retire' || intent === 'release') return undefined;
  return checkCapabilities([...specNeeds(spec), ...(step ? actionNeeds(step.action) : [])], [host], input);
}

const memberNeeds = ({ launch }: Member, spec: ClusterSpec): Capability[] =>
  specNeeds(launch ? { ...spec, ...pickTuning(launch) } : spec);

/**
 * Whether an older agent on a member's host has rewritten its stored assignment without the fields that it did not
 * know.
 */
export const hasLostFields = (member: ObservedMember, { spec }: Cluster): boolean =>
  memberNeeds(member, spec).some((need) => member.own && !member.own.needs?.includes(need)) ||
  (member.own?.tls !== undefined && member.own.tls.installed < (spec.pki?.revision ?? 0));

export interface HostNeed {
  /** The incarnation of the member that needs the capability. */
  member: string;
  host: string;
  capability: Capability;
}

/** Returns the capabilities that a cluster needs now, and those that it will need after its rollout or restore. */
export function clusterNeeds({ spec, members, rollout, successor }: Cluster): HostNeed[] {
  const coming = rollout ? specNeeds({ ...spec, ...rollout.tuning }) : [];
  const on = ({ incarnation: member, host }: Member, needs: Capability[]) =>
    needs.map((capability) => ({ member, host, capability }));
  return [
    ...members.filter(isWanted).flatMap((member) => on(member, [...memberNeeds(member, spec), ...coming])),
    ...(successor?.members.flatMap((member) => on(member, memberNeeds(member, successor.spec))) ?? []),
  ];
}

export const hostNeeds = (host: string, cluster: Cluster): Capability[] =>
  clusterNeeds(cluster).flatMap((need) => (need.host === host ? need.capability : []));

/** Returns why some of these needs are not met. */
export function checkNeeds(needs: HostNeed[], input: PlannerInput): Reason | undefined {
  const open = needs.filter(({ host, capability }) => checkCapabilities(capability, [host], input));
  return checkCapabilities(
    open.map(({ capability }) => capability),
    open.map(({ host }) => host),
    input,
  );
}

/** Returns the reasons for which a cluster's work waits until an agent is upgraded. */
export function outdatedAgents(cluster: Cluster, input: PlannerInput): Reason[] {
  const refused = clusterHosts(cluster).flatMap((host) => currentReport(host, input)?.notUnderstood ?? []);
  return [
    ...[checkNeeds(clusterNeeds(cluster), input) ?? []].flat(),
    ...refused.flatMap(({ reason, blocks }) => (blocks === cluster.name ? reason : [])),
  ];
}
