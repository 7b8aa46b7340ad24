import type { Assignment } from '../../contracts/assignment.ts';
import { CAPABILITIES, type Capability, FIRST_RELEASE } from '../../contracts/capabilities.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { ClusterSpec } from '../../contracts/events.ts';
import { variablesIn } from '../../contracts/settings.ts';
import type { Action } from '../../contracts/steps.ts';
import type { HostView } from '../../contracts/views.ts';
import { stepDefinition } from '../../operations/steps.ts';
import { list, someOf } from '../../runtime/words.ts';
import type { ObservedMember } from '../health/assessment.ts';
import type { PlannerInput } from '../model/planner-input.ts';
import { type Cluster, hostsOf, isWanted, type Member, tuningOf } from '../model/state.ts';

/** What an agent must be able to do to keep a member with this spec. */
export const needsOfSpec = ({ settings, login }: ClusterSpec): Capability[] => [
  // An earlier agent would pass the variables as flags, which etcd refuses.
  ...(Object.keys(variablesIn(settings)).length > 0 ? (['go-variables'] as const) : []),
  ...(login ? (['etcd-login'] as const) : []),
];

export const needsOfAction = (action: Action): Capability[] =>
  [stepDefinition(action).needs?.(action) ?? []].flat();

export const UPGRADE_HINT =
  'Install the server\'s release of Quorate there and restart the agent, which restarts no etcd. "quorate hosts" shows each agent\'s version.';

/** What an agent has said of itself, in a report or as a view repeats it. */
type Agent = Pick<HostView, 'agentVersion' | 'capabilities'> & { host: string };

/** Why some of these agents cannot do what needs these capabilities. */
export function checkAgents(needed: Capability[], agents: Agent[]): Reason | undefined {
  const has = ({ capabilities }: Agent, capability: Capability) => capabilities?.includes(capability);
  const behind = agents.filter((agent) => !needed.every((capability) => has(agent, capability)));
  const [first] = behind;
  if (!first) return undefined;
  const versions = new Set(behind.map(({ agentVersion }) => agentVersion ?? FIRST_RELEASE));
  const missing = new Set(needed.filter((capability) => !behind.every((agent) => has(agent, capability))));
  const tasks = [...missing].map((capability) => CAPABILITIES[capability]);
  return {
    code: 'agent-outdated',
    host: first.host,
    message: `upgrade the agent on ${someOf(behind.map(({ host }) => host))}: Quorate ${list([...versions])} cannot ${tasks.join(', nor ')}`,
    hint: UPGRADE_HINT,
  };
}

/**
 * Why the agents on these hosts cannot do what needs one or more capabilities. Nothing is held against an agent that
 * does not report, since it may come back as any version: ask again before it is given the work.
 */
export function checkCapabilities(
  needed: Capability | Capability[],
  hosts: string[],
  input: PlannerInput,
): Reason | undefined {
  const agents = [...new Set(hosts)].flatMap((host) => {
    const agentStatus = input.host(host);
    return agentStatus.presence === 'online' ? agentStatus.report : [];
  });
  return checkAgents([needed].flat(), agents);
}

/** Why an assignment must not be sent. Standing down needs nothing, so that a member can always be removed. */
export function checkAssignment(
  { host, intent, spec, step }: Assignment,
  input: PlannerInput,
): Reason | undefined {
  if (intent === 'retire' || intent === 'release') return undefined;
  return checkCapabilities(
    [...needsOfSpec(spec), ...(step ? needsOfAction(step.action) : [])],
    [host],
    input,
  );
}

const needsOfMember = ({ launch }: Member, spec: ClusterSpec): Capability[] =>
  needsOfSpec(launch ? { ...spec, ...tuningOf(launch) } : spec);

/** Whether an earlier agent on a member's host has stored its assignment again, without the fields that it did not know. */
export const hasLostFields = (member: ObservedMember, { spec }: Cluster): boolean =>
  needsOfMember(member, spec).some((need) => member.own && !member.own.needs?.includes(need));

export interface HostNeed {
  /** The incarnation of the member for which it is needed. */
  member: string;
  host: string;
  capability: Capability;
}

/** What a cluster needs of its hosts' agents now, and will once its rollout or restore has gone through. */
export function needsOfCluster({ spec, members, rollout, successor }: Cluster): HostNeed[] {
  const coming = rollout ? needsOfSpec({ ...spec, ...rollout.tuning }) : [];
  const on = ({ incarnation: member, host }: Member, needs: Capability[]) =>
    needs.map((capability) => ({ member, host, capability }));
  return [
    ...members.filter(isWanted).flatMap((member) => on(member, [...needsOfMember(member, spec), ...coming])),
    ...(successor?.members.flatMap((member) => on(member, needsOfMember(member, successor.spec))) ?? []),
  ];
}

export const needsOn = (host: string, cluster: Cluster): Capability[] =>
  needsOfCluster(cluster).flatMap((need) => (need.host === host ? need.capability : []));

/** Why some of these needs are not met. */
export function checkNeeds(needs: HostNeed[], input: PlannerInput): Reason | undefined {
  const open = needs.filter(({ host, capability }) => checkCapabilities(capability, [host], input));
  return checkCapabilities(
    open.map(({ capability }) => capability),
    open.map(({ host }) => host),
    input,
  );
}

/** What holds a cluster's work up until an agent is upgraded. */
export function outdatedAgents(cluster: Cluster, input: PlannerInput): Reason[] {
  const refused = hostsOf(cluster).flatMap((host) => {
    const agentStatus = input.host(host);
    return (agentStatus.presence === 'online' && agentStatus.report.notUnderstood) || [];
  });
  return [
    ...[checkNeeds(needsOfCluster(cluster), input) ?? []].flat(),
    ...refused.flatMap(({ reason, blocks }) => (blocks === cluster.name ? reason : [])),
  ];
}
