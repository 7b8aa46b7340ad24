import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import type { HostEvent } from '../../contracts/events.ts';
import { isImporting } from '../../contracts/import.ts';
import {
  checkUnloggedMembers,
  drain,
  drainCommand,
  outageFromStopping,
  undrain,
  undrainCommand,
} from '../../operations/drain/commands.ts';
import { checkForget } from '../../operations/forget/command.ts';
import { clusterObserved } from '../../operations/import/reasons.ts';
import type { HostCommand } from '../../operations/index.ts';
import { checkHalt, checkLaterEvent } from '../health/halt.ts';
import { type Host, wantedHosts } from '../model/state.ts';
import { checkCapabilities, hostNeeds } from './capabilities.ts';
import { hostEventEnvelope } from './decision.ts';
import {
  answerRepeat,
  type CommandOrigin,
  type Outcome,
  openOperation,
  unchanged,
} from './open-operation.ts';
import type { DecisionContext } from './request.ts';

/** Decides a drain or an undrain for one of the host's clusters. */
export function decideHostCommand(
  name: string,
  command: HostCommand,
  origin: CommandOrigin,
  context: DecisionContext,
): Outcome | Refusal {
  const cluster = context.input.fleet.clusters.get(name);
  if (!cluster || cluster.destroyed) return unchanged(undefined);
  const halt = checkHalt(cluster, context.input);
  if (halt) return refuse(halt);
  const { verb, target } = command;
  if (verb === 'drain' && isImporting(cluster.spec))
    return refuse(clusterObserved(name, wantedHosts(cluster), verb));
  const outdated = verb === 'drain' && checkCapabilities(hostNeeds(target, cluster), [target], context.input);
  if (outdated) return refuse({ ...outdated, message: `${name}: ${outdated.message}` });
  const request =
    command.verb === 'drain' ? drain(cluster, target, command.body.allowDowntime) : undrain(cluster, target);
  const policy = verb === 'drain' ? drainCommand : undrainCommand;
  const outcome =
    answerRepeat(cluster, origin.command) ?? openOperation(name, cluster, request, origin, policy, context);
  if (!outcome.ok) return refuse({ ...outcome.error, message: `${cluster.name}: ${outcome.error.message}` });
  if (command.verb !== 'drain' || !command.body.allowDowntime || outcome.done) return outcome;
  const outage = outageFromStopping(command.target, cluster, context.input);
  return { ...outcome, warnings: [...outage, ...outcome.warnings] };
}

/** Returns why a command on a host is refused before any of its clusters is considered. */
export function checkHostCommand(
  host: Host,
  verb: HostCommand['verb'],
  context: DecisionContext,
): Reason | undefined {
  if (verb === 'forget') return checkForget(host, context);
  const { input } = context;
  return (
    (verb === 'undrain' ? checkLaterEvent(host.name, input.fleet) : undefined) ??
    checkUnloggedMembers(host.name, input)
  );
}

/** Returns the event that records a command on the host itself, unless the host is in that state already. */
export function toHostEvent(
  host: Host,
  { verb }: HostCommand,
  { by, operation }: CommandOrigin,
  context: DecisionContext,
): HostEvent | undefined {
  if (verb !== 'forget' && host.drained === (verb === 'drain')) return undefined;
  const type = ({ drain: 'host.drained', undrain: 'host.undrained', forget: 'host.forgotten' } as const)[
    verb
  ];
  return { ...hostEventEnvelope(host.name, context), type, by, operation };
}
