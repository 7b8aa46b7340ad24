import { CAPABILITIES, type Capability, FIRST_RELEASE } from '../contracts/capabilities.ts';
import type { Reason } from '../contracts/errors.ts';
import type { ClusterSpec } from '../contracts/events.ts';
import type { Action } from '../contracts/steps.ts';
import { list } from './words.ts';
import type { World } from './world.ts';

/** When an agent needs a capability: to keep a member with some spec, or to execute some step. */
interface Need {
  capability: Capability;
  spec?(spec: ClusterSpec): boolean;
  action?(action: Action): boolean;
}

const NEEDS: Need[] = [
  // An earlier agent would drop the field, clear NOSPACE alarms in its place, and call the step done.
  { capability: 'compare-data', action: (action) => action.kind === 'disarm' && action.alarm === 'CORRUPT' },
];

export const needsOfSpec = (spec: ClusterSpec): Capability[] =>
  NEEDS.filter((need) => need.spec?.(spec)).map(({ capability }) => capability);

export const needsOfAction = (action: Action): Capability[] =>
  NEEDS.filter((need) => need.action?.(action)).map(({ capability }) => capability);

/**
 * Why the agents on these hosts cannot do what needs one or more capabilities. Nothing is held against an agent that
 * does not report, since it may come back as any version: ask again before it is given the work.
 */
export function lacking(
  needed: Capability | Capability[],
  hosts: string[],
  world: World,
): Reason | undefined {
  const behind = [...new Set(hosts)].flatMap((host) => {
    const hearing = world.host(host);
    if (hearing.presence !== 'online') return [];
    const { agentVersion = FIRST_RELEASE, capabilities = [] } = hearing.report;
    const missing = [needed].flat().filter((capability) => !capabilities.includes(capability));
    return missing.length > 0 ? { host, agentVersion, missing } : [];
  });
  const [first] = behind;
  if (!first) return undefined;
  const versions = [...new Set(behind.map(({ agentVersion }) => agentVersion))];
  const tasks = [...new Set(behind.flatMap(({ missing }) => missing))].map((it) => CAPABILITIES[it]);
  return {
    code: 'agent-outdated',
    host: first.host,
    message: `upgrade the agent on ${list(behind.map(({ host }) => host))}: Quorate ${list(versions)} cannot ${tasks.join(', nor ')}`,
    hint: 'Install the server\'s release of Quorate there and restart the agent, which restarts no etcd. "quorate hosts" shows each agent\'s version.',
  };
}
