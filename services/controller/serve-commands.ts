import { Allowance, callerLabel } from '../../shared/bus/allowance.ts';
import { type Bus, BusError, type Message, stopAll } from '../../shared/bus/bus.ts';
import { Departures } from '../../shared/bus/departures.ts';
import type { Caller } from '../../shared/contracts/access.ts';
import { QuorateError, type Reason, refuse } from '../../shared/contracts/errors.ts';
import { LIMITS, QUOTAS } from '../../shared/contracts/limits.ts';
import { StoredName } from '../../shared/contracts/names.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { WORKING_CODES } from '../../shared/contracts/transfer.ts';
import { authorize } from '../../shared/domain/access/authorize.ts';
import { checkExpiry } from '../../shared/domain/access/callers.ts';
import { longestCertificateMs } from '../../shared/domain/access/command-rights.ts';
import { redact } from '../../shared/domain/access/redact.ts';
import { commandOrigin } from '../../shared/domain/engine/decide.ts';
import type { CommandOrigin } from '../../shared/domain/engine/open-operation.ts';
import type { ClusterCommand } from '../../shared/operations/index.ts';
import { parseClusterCommand, parseHostCommand } from '../../shared/operations/parse.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import type { KeyedMutex } from '../../shared/runtime/keyed-mutex.ts';
import { backoffMs } from '../../shared/runtime/random.ts';
import { RateLimiter } from '../../shared/runtime/rate.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import { runClusterCommand } from './commands.ts';
import type { DecisionWriter } from './decision-writer.ts';
import { runHostCommand } from './host-commands.ts';
import type { Reply } from './settle.ts';

export const QUEUE = 'controllers';

/** If the bus has authenticated the caller, that name overrides the command's own `by`. */
const withCaller = (origin: CommandOrigin, caller: Caller | undefined): CommandOrigin =>
  caller ? { ...origin, by: caller.name } : origin;

const describeFlood = (target: string, caller: Caller | undefined): string =>
  `${target} gets more than ${LIMITS.commandRate.perSecond} commands a second${caller ? ` from ${callerLabel(caller)}` : ''}`;

const tooFast = (message: string): Reason => ({
  code: 'rate-limited',
  message,
  hint: 'Nothing was changed. Send it again shortly, and look for a program that sends commands in a loop.',
});

const revokedMeanwhile = (caller: Caller): Reason => ({
  code: 'credentials-refused',
  message: `the access of ${callerLabel(caller)} was revoked while this command waited for its turn`,
  hint: 'Nothing was changed.',
});

/** Subscribes to commands and answers each exactly once. Returns a function that stops serving. */
export function serveCommands(
  bus: Bus,
  writer: DecisionWriter,
  mutex: KeyedMutex,
  runtime: Runtime,
): () => void {
  const { clock, random, log, signal } = runtime;
  const inFlight = new Allowance('commands in hand', QUOTAS.commands, runtime);
  const departures = new Departures(bus);
  const rate = new RateLimiter(LIMITS.commandRate, clock, (flood) => log.warn(flood));

  /** Runs a command on up-to-date state, and retries through a short outage of the log. */
  async function runWithRetries(run: () => Promise<Reply>): Promise<Reply> {
    const deadline = clock.now() + TIMING.commandPatienceMs;
    for (let failures = 1; ; failures++) {
      try {
        await writer.state.catchUp();
        const reply = await run();
        const faults = writer.state.input().serverFaults ?? [];
        return reply.ok ? { ...reply, warnings: [...reply.warnings, ...faults] } : reply;
      } catch (error) {
        if (error instanceof QuorateError) return refuse(error.toJSON());
        if (!(error instanceof BusError)) throw error;
        if (error.refusal) return refuse(error.refusal);
        if (clock.now() > deadline || signal.aborted) {
          return refuse({
            code: 'log-unavailable',
            message: `the event log cannot be used (${error.message}), so the command may or may not be recorded`,
            hint: 'Send it again with the same "id", which is safe either way. Check that JetStream is on and has room.',
          });
        }
        await sleep(clock, backoffMs(TIMING.outageBackoff, failures, random), signal);
      }
    }
  }

  /**
   * Runs a command under the mutex for `key`, for which each caller queues one command at a time. A flood therefore
   * delays another caller by only one command, and the rest of it is dropped if its sender is revoked.
   */
  function runExclusively(
    key: string,
    caller: Caller | undefined,
    run: () => Promise<Reply>,
  ): Promise<Reply> {
    if (!caller) return mutex.run(key, () => runWithRetries(run));
    let revoked = false;
    const unwatch = departures.watch({ caller }, (departure) => {
      revoked ||= departure === 'revoked';
    });
    const unlessRevoked = async () => {
      const ended = revoked ? revokedMeanwhile(caller) : checkExpiry(caller, clock.wall().getTime());
      return ended ? refuse(ended) : runWithRetries(run);
    };
    return mutex
      .run(`${key} from ${callerLabel(caller)}`, () => mutex.run(key, unlessRevoked))
      .finally(unwatch);
  }

  async function onCluster({ subject, body, caller }: Message): Promise<Reply> {
    const command = parseClusterCommand(subject, body);
    if (!command.ok) return command;
    const flood = describeFlood(command.value.target, caller);
    if (!rate.admits(flood)) return refuse(tooFast(flood));
    const origin = withCaller(commandOrigin(command.value, random.id()), caller);
    return runExclusively(command.value.target, caller, () => runWithinRights(command.value, origin, caller));
  }

  /** Rights depend on the cluster's state and on the time, so they are checked when the command has its turn. */
  async function runWithinRights(
    command: ClusterCommand,
    origin: CommandOrigin,
    caller: Caller | undefined,
  ): Promise<Reply> {
    if (!caller) return runClusterCommand(writer, command, origin);
    const nowMs = clock.wall().getTime();
    const cluster = writer.state.fleet.clusters.get(command.target);
    const key = command.verb === 'cert-issue' ? writer.signer.keyIdOf(command.body.publicKey) : undefined;
    const objection = authorize(caller, { kind: 'command', command, cluster, key, nowMs });
    if (objection) return refuse(objection);
    return runClusterCommand(writer, command, origin, longestCertificateMs(caller, nowMs));
  }

  async function onHost({ subject, body, caller }: Message): Promise<Reply> {
    const command = parseHostCommand(subject, body);
    if (!command.ok) return command;
    const flood = describeFlood(`the host ${command.value.target}`, caller);
    if (!rate.admits(flood)) return refuse(tooFast(flood));
    const origin = withCaller(commandOrigin(command.value, random.id()), caller);
    // All hosts share one key, so that the second of two conflicting drains is refused as a whole.
    return runExclusively('host commands', caller, () => runHostCommand(writer, command.value, origin));
  }

  const serve =
    (handle: (message: Message) => Promise<Reply>, announceRefusals: boolean) => async (message: Message) => {
      const reply: Reply = await inFlight
        .during(message.caller, () => handle(message))
        .catch((error: unknown) => {
          log.error({ err: error, subject: message.subject }, 'a command met a bug');
          return refuse({
            code: 'internal',
            message: 'the controller failed on this command',
            hint: 'Its log has the details. Please report this.',
          });
        });
      message.reply(redact(message.caller, reply));
      if (reply.ok || WORKING_CODES.includes(reply.error.code)) return;
      const { code, message: why } = reply.error;
      // A flood is logged once, by the limit that it hit.
      if (code !== 'rate-limited' && code !== 'busy')
        log.info({ subject: message.subject.slice(0, 200), code }, `refused: ${why}`);
      // Refusals are also published, so that a sender who asked for no reply can learn why nothing happened.
      const cluster = StoredName.safeParse(
        message.subject.split('.').slice(2, -1).join('.').toLowerCase(),
      ).data;
      if (announceRefusals && cluster)
        bus.publish(subjects.refused(cluster), { ...reply, subject: message.subject });
    };

  return stopAll(
    bus.subscribe(subjects.commands, serve(onCluster, true), QUEUE),
    bus.subscribe(subjects.hostCommands, serve(onHost, false), QUEUE),
    () => departures.close(),
  );
}
