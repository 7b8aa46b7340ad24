import { type Bus, BusError, type Message } from '../../shared/bus/bus.ts';
import type { Caller } from '../../shared/contracts/access.ts';
import { parseClusterCommand, parseHostCommand } from '../../shared/contracts/commands.ts';
import { QuorateError, type Reason, refuse } from '../../shared/contracts/errors.ts';
import { LIMITS } from '../../shared/contracts/limits.ts';
import { StoredName } from '../../shared/contracts/names.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { originOf } from '../../shared/domain/decide/index.ts';
import type { Origin } from '../../shared/domain/decide/operation.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import type { Lanes } from '../../shared/runtime/lanes.ts';
import { backoffMs } from '../../shared/runtime/random.ts';
import { RateLimiter } from '../../shared/runtime/rate.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import { type Reply, runClusterCommand, runHostCommand } from './commands.ts';
import type { Journal } from './journal.ts';

export const QUEUE = 'controllers';

/** Where the bus knows who is asking, what the command says of that does not count. */
const signed = (origin: Origin, caller: Caller | undefined): Origin =>
  caller ? { ...origin, by: caller.name } : origin;

const tooFast = (target: string): Reason => ({
  code: 'rate-limited',
  message: `${target} gets more than ${LIMITS.commandRate.perSecond} commands a second`,
  hint: 'Nothing was changed. Send it again shortly, and look for a program that sends commands in a loop.',
});

/** Takes commands off the bus and answers each exactly once. Returns the function that stops it. */
export function openDesk(bus: Bus, journal: Journal, lanes: Lanes, runtime: Runtime): () => void {
  const { clock, random, log, signal } = runtime;
  let inHand = 0;
  const rate = new RateLimiter(LIMITS.commandRate, clock, (target) => log.warn(tooFast(target).message));

  /** Runs a command on an up-to-date copy of the log, through a short outage if need be. */
  async function persist(run: () => Promise<Reply>): Promise<Reply> {
    const deadline = clock.now() + TIMING.commandPatienceMs;
    for (let failures = 1; ; failures++) {
      try {
        await journal.mirror.catchUp();
        return await run();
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

  async function onCluster({ subject, body, caller }: Message): Promise<Reply> {
    const command = parseClusterCommand(subject, body);
    if (!command.ok) return command;
    if (!rate.admits(command.value.target)) return refuse(tooFast(command.value.target));
    const origin = signed(originOf(command.value, random.id()), caller);
    return lanes.run(command.value.target, () =>
      persist(() => runClusterCommand(journal, command.value, origin)),
    );
  }

  async function onHost({ subject, body, caller }: Message): Promise<Reply> {
    const command = parseHostCommand(subject, body);
    if (!command.ok) return command;
    const target = `the host ${command.value.target}`;
    if (!rate.admits(target)) return refuse(tooFast(target));
    const origin = signed(originOf(command.value, random.id()), caller);
    // One lane for all hosts, so that of two drains that exclude each other the second is refused whole.
    return lanes.run('host commands', () => persist(() => runHostCommand(journal, command.value, origin)));
  }

  const serve =
    (handle: (message: Message) => Promise<Reply>, announceRefusals: boolean) => async (message: Message) => {
      const reply: Reply =
        inHand++ < LIMITS.openCommands
          ? await handle(message).catch((error: unknown) => {
              log.error({ err: error, subject: message.subject }, 'a command met a bug');
              return refuse({
                code: 'internal',
                message: 'the controller failed on this command',
                hint: 'Its log has the details. Please report this.',
              });
            })
          : refuse({
              code: 'busy',
              message: `the controller has ${LIMITS.openCommands} commands in hand`,
              hint: 'Send it again shortly.',
            });
      inHand--;
      message.reply(reply);
      if (reply.ok) return;
      const { code, message: why } = reply.error;
      // A flood gets its one line from the limiter.
      if (code !== 'rate-limited')
        log.info({ subject: message.subject.slice(0, 200), code }, `refused: ${why}`);
      // Someone who published without asking for a reply can still learn why nothing happened.
      const cluster = StoredName.safeParse(
        message.subject.split('.').slice(2, -1).join('.').toLowerCase(),
      ).data;
      if (announceRefusals && cluster)
        bus.publish(subjects.refused(cluster), { ...reply, subject: message.subject });
    };

  const subscriptions = [
    bus.subscribe(subjects.commands, serve(onCluster, true), QUEUE),
    bus.subscribe(subjects.hostCommands, serve(onHost, false), QUEUE),
  ];
  return () => {
    for (const unsubscribe of subscriptions) unsubscribe();
  };
}
