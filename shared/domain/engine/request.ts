import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent, ClusterSpec } from '../../contracts/events.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { quote } from '../../contracts/parse.ts';
import type { Snapshot } from '../../contracts/snapshots.ts';
import type { Goal } from '../../contracts/steps.ts';
import { list } from '../../runtime/words.ts';
import { checkLogBehind } from '../health/halt.ts';
import type { PlannerInput } from '../model/planner-input.ts';
import { noFreePorts, portPicker } from '../model/ports.ts';
import type { Cluster } from '../model/state.ts';
import type { NewId } from './rule.ts';

/** What a command asks for: the events that change the wanted state, and the goals that its caller then waits for. */
export interface OperationRequest {
  ok: true;
  events: ClusterEvent[];
  goals: Goal[];
  warnings?: Reason[];
}

export interface DecisionContext {
  input: PlannerInput;
  newId: NewId;
  /** The id of the server's secret. */
  secret: string;
  /** The stored snapshot that the command names, if it names one and that exists. */
  snapshot?: Snapshot | undefined;
}

const NAMES_SHOWN = 20;

export function listKnown(kind: string, names: string[]): string {
  if (names.length === 0) return `no ${kind} is known`;
  const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : '';
  return `known ${kind}s: ${names.toSorted().slice(0, NAMES_SHOWN).join(', ')}${more}`;
}

export function unknownCluster(name: string, input: PlannerInput): Refusal {
  const { fleet } = input;
  // If hosts run the cluster, an answer that it does not exist would invite the caller to form a duplicate.
  const forgotten = checkLogBehind(name, [...fleet.hosts.keys()], input);
  if (forgotten) return refuse(forgotten);
  if (fleet.clusters.get(name)?.released) {
    return refuse({
      code: 'unknown-cluster',
      message: `${name} has been released, and Quorate no longer looks after it`,
      hint: `Its members may well be running. "quorate events ${name}" still has its history.`,
    });
  }
  const names = [...fleet.clusters.values()]
    .filter(({ destroyed }) => !destroyed)
    .map((cluster) => cluster.name);
  return refuse({
    code: 'unknown-cluster',
    message: `there is no cluster named ${name} (${listKnown('cluster', names)})`,
    hint: `Check the name, or form it: quorate form ${name} --hosts …`,
  });
}

export const unknownHosts = (names: string[], { fleet }: PlannerInput, hint: string): Refusal =>
  refuse({
    code: 'unknown-host',
    host: names[0],
    message: `no agent has registered as ${list(names)} (${listKnown('host', [...fleet.hosts.keys()])})`,
    hint,
  });

export const hostDrained = (host: string): Reason => ({
  code: 'host-drained',
  host,
  message: `${host} is drained`,
  hint: `First: quorate undrain ${host}`,
});

export const notFormed = (name: string): Reason => ({
  code: 'not-formed',
  message: `${name} has not started yet`,
  hint: `"quorate status ${name}" says what it waits for.`,
});

export const wrongIncarnation = ({ name }: Cluster, confirm: string): Refusal =>
  refuse({
    code: 'wrong-incarnation',
    message: `confirm: ${quote(confirm)} is not the incarnation of ${name}`,
    hint: 'The name may now belong to another cluster. Read "incarnation" from its view, and make sure that it is the one.',
  });

/** Returns the events that ask for a new member on each of `hosts`, with ports for those whose address is known. */
export function addMembers(
  { hosts, witnesses, awaitHosts }: { hosts: string[]; witnesses: string[]; awaitHosts: boolean },
  spec: ClusterSpec,
  { input, newId }: DecisionContext,
  occupied: string[] = [],
): Omit<OperationRequest, 'goals'> | Refusal {
  const unknown = hosts.filter((name) => !input.fleet.hosts.has(name) && !input.host(name).stranded);
  if (unknown.length > 0 && !awaitHosts) {
    return unknownHosts(
      unknown,
      input,
      'Check the name and start its agent, or pass --await-hosts if it has yet to boot.',
    );
  }
  const pick = portPicker(input, spec);
  const events: ClusterEvent[] = [];
  for (const name of hosts) {
    const ref = { member: newId(), host: name };
    events.push({ type: 'membership.wanted', ...ref, witness: witnesses.includes(name) });
    const host = input.fleet.hosts.get(name);
    if (host?.drained) return refuse(hostDrained(name));
    // On a host that still has a member of the cluster, the new one is placed once the old one has freed its ports.
    if (!host || occupied.includes(name)) continue;
    const placement = pick(host);
    if (!placement) return refuse(noFreePorts(host));
    events.push({ type: 'membership.placed', ...ref, placement });
  }
  return { ok: true, events };
}

/** Returns why a cluster cannot have this wanted membership. */
export function checkShape(name: string, members: { witness: boolean }[]): Reason | undefined {
  if (members.length === 0) {
    return {
      code: 'last-member',
      message: `that would leave ${name} with no member`,
      hint: `To end the cluster: quorate destroy ${name} --yes`,
    };
  }
  if (members.length > LIMITS.members) {
    return {
      code: 'too-many-members',
      message: `that would give ${name} ${members.length} members, and the limit is ${LIMITS.members}`,
      hint: 'Use "quorate replace", or remove a member first.',
    };
  }
  if (members.every(({ witness }) => witness)) {
    return {
      code: 'only-witnesses',
      message: `witnesses: that would leave ${name} with witnesses only, and so with no endpoint`,
      hint: 'Keep at least one member that is not a witness.',
    };
  }
  return undefined;
}

export function evenSize(name: string, size: number): Reason[] {
  if (size === 0 || size % 2 === 1) return [];
  return [
    {
      code: 'even-size',
      message: `${name} has an even number of members (${size}): it survives no more failures than ${size - 1} would`,
      hint: 'Add or remove one. A witness on a small host is enough.',
    },
  ];
}
