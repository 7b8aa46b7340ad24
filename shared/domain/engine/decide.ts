import { createHash } from 'node:crypto';
import type { ChangeCommand, ClusterCommand, HostCommand } from '../../contracts/commands.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import type { CommandKey } from '../../contracts/events.ts';
import { adopt } from '../../operations/adopt/command.ts';
import { cancel, destroy, release, setPaused } from '../../operations/cancel/command.ts';
import { form, formAgain } from '../../operations/form/command.ts';
import { add, remove, replace } from '../../operations/membership/commands.ts';
import { setMembers } from '../../operations/membership/set-members.ts';
import { recover } from '../../operations/recover/command.ts';
import { changeVersion, defrag, restart } from '../../operations/restart/command.ts';
import { isOnHosts, restore } from '../../operations/restore/command.ts';
import { saveSnapshot, setSchedule } from '../../operations/snapshot/commands.ts';
import { checkHalt } from '../health/halt.ts';
import { type Cluster, wantedHosts } from '../model/state.ts';
import { checkHostFitness } from './host-fitness.ts';
import {
  answerRepeat,
  type CommandOrigin,
  type Outcome,
  openOperation,
  restoreRunning,
} from './open-operation.ts';
import { type DecisionContext, type Request, unknownCluster } from './request.ts';

export const digestOf = (value: unknown): string =>
  createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 16);

export function commandOrigin(
  { verb, target, body }: ClusterCommand | HostCommand,
  operation: string,
): CommandOrigin {
  const { id, by = 'anonymous', dryRun: _, ...terms } = body;
  const command: CommandKey | undefined =
    id === undefined ? undefined : { id, digest: digestOf([verb, target, terms]) };
  return { kind: verb, by, operation, command };
}

function requestOf(
  command: ChangeCommand,
  cluster: Cluster | undefined,
  context: DecisionContext,
): Request | Refusal {
  const live = cluster?.destroyed ? undefined : cluster;
  if (command.verb === 'form')
    return live ? formAgain(live, command.body, context) : form(command.target, command.body, context);
  if (command.verb === 'adopt') return adopt(command.target, cluster, command.body, context);
  if (command.verb === 'destroy' && cluster && !cluster.released) return destroy(cluster, command.body);
  if (command.verb === 'release' && cluster?.released) return release(cluster, command.body, context);
  if (!live || command.verb === 'destroy') return unknownCluster(command.target, context.input);
  switch (command.verb) {
    case 'add':
      return add(live, command.body, context);
    case 'remove':
      return remove(live, command.body);
    case 'replace':
      return replace(live, command.body, context);
    case 'members':
      return setMembers(live, command.body, context);
    case 'restart':
      return restart(live, command.body, context);
    case 'upgrade':
    case 'downgrade':
      return changeVersion(command.verb, live, command.body, context);
    case 'defrag':
      return defrag(live, command.body, context);
    case 'snapshot-save':
      return saveSnapshot(live, context);
    case 'snapshot-schedule':
      return setSchedule(live, command.body);
    case 'restore':
      return restore(live, command.body, context);
    case 'recover':
      return recover(live, command.body, context);
    case 'cancel':
      return cancel(live, context);
    case 'release':
      return release(live, command.body, context);
    case 'pause':
    case 'resume':
      return setPaused(live, command.verb === 'pause');
  }
}

const OF_MEMBERSHIP = ['add', 'remove', 'replace', 'members'];
const OF_ROLLOUTS = ['restart', 'upgrade', 'downgrade', 'defrag'];

/**
 * Whether a request's answer is about members that a restore is about to replace. A refusal would then name the wrong
 * cause, and "nothing to change" would soon be false if the restore is to other hosts.
 */
function isOvertakenByRestore(cluster: Cluster, verb: string, request: Request | Refusal): boolean {
  if (!cluster.successor) return false;
  if (!request.ok) return OF_MEMBERSHIP.includes(verb) || OF_ROLLOUTS.includes(verb);
  return (
    (verb === 'form' || OF_MEMBERSHIP.includes(verb)) && !isOnHosts(cluster.successor, wantedHosts(cluster))
  );
}

/** What a command on a cluster comes to: one decision, no change, or a refusal. */
export function decide(
  command: ChangeCommand,
  origin: CommandOrigin,
  context: DecisionContext,
): Outcome | Refusal {
  const cluster = context.input.fleet.clusters.get(command.target);
  const repeat = answerRepeat(cluster, origin.command);
  if (repeat) return repeat;
  const halt = cluster && checkHalt(cluster, context.input);
  if (halt && command.verb !== 'adopt') return refuse(halt);
  const request = requestOf(command, cluster, context);
  if (cluster && isOvertakenByRestore(cluster, command.verb, request))
    return restoreRunning(cluster, command.verb);
  const outcome = request.ok ? openOperation(command.target, cluster, request, origin, context) : request;
  // An adoption asks for nothing new, and must never be refused for the state that it finds.
  if (!outcome.ok || !outcome.decision || command.verb === 'adopt') return outcome;
  const objection = checkHostFitness(cluster, outcome.decision, context.input);
  return objection ? refuse(objection) : outcome;
}
