import { BusError } from '../../shared/bus/bus.ts';
import type { NatsBus } from '../../shared/bus/nats/bus.ts';
import { jetStreamCode } from '../../shared/bus/nats/errors.ts';
import { NO_SUCH_STREAM } from '../../shared/bus/nats/log.ts';
import { isSafeToReplicate, replicasUnsafe } from '../../shared/bus/nats/replicas.ts';
import { QuorateError } from '../../shared/contracts/errors.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { Notifier } from '../../shared/runtime/notifier.ts';
import { backoffMs } from '../../shared/runtime/random.ts';
import type { Runtime, Service } from '../../shared/runtime/runtime.ts';

/** Returns the number of the log's replicas, or 0 if there is no log yet. */
const countReplicas = (bus: NatsBus): Promise<number> =>
  bus.log.replication().then(
    ({ copies }) => copies,
    (error) => (jetStreamCode(error.cause) === NO_SUCH_STREAM ? 0 : Promise.reject(error)),
  );

/** Throws if the log is or would be replicated on a bus that cannot do that safely. */
async function checkReplication(bus: NatsBus, wanted: number): Promise<void> {
  if (!bus.connected) throw new BusError('not connected');
  if (!bus.clustered) {
    if (wanted <= 1) return;
    throw new QuorateError({
      code: 'bus-not-clustered',
      message: `the log cannot have ${wanted} replicas on a NATS server that is in no cluster`,
      hint: 'Set one up as "Three servers" in docs/deployment.md shows, or leave out --replicas.',
    });
  }
  const old = (await bus.serverInfos()).find(({ version }) => !isSafeToReplicate(version));
  if (old && (wanted > 1 || (await countReplicas(bus)) > 1))
    throw new QuorateError(replicasUnsafe(old.server_name, old.version, wanted <= 1));
}

/**
 * Raises the log's replicas to `wanted`, and then closes the bus. The service is ready as soon as the log is safe to
 * use. Raising needs every node to be up, so it continues in the background.
 */
export function raiseReplicas(bus: NatsBus, wanted: number | undefined, runtime: Runtime): Service {
  const { clock, random, log, signal } = runtime;
  const changed = new Notifier(clock);
  let usable = false;
  let lastError: string | undefined;

  function declareUsable(): void {
    usable = true;
    changed.notify();
  }

  async function attempt(): Promise<void> {
    await checkReplication(bus, wanted ?? 1);
    if (wanted === undefined) return;
    await bus.log.create();
    declareUsable();
    const before = await bus.log.replicate(wanted);
    if (before < wanted) log.info(`raised the log's replicas from ${before} to ${wanted}`);
    if (before > wanted)
      log.warn(`the log keeps its ${before} replicas: --replicas ${wanted} does not lower them`);
  }

  async function run(): Promise<void> {
    const connected = new Notifier(clock);
    bus.onConnect(() => connected.notify());
    for (let failures = 1; !signal.aborted; failures++) {
      const retry = connected.listen();
      try {
        await attempt();
        return declareUsable();
      } catch (error) {
        if (!(error instanceof BusError)) throw error;
        if (bus.connected && lastError !== error.message) {
          lastError = error.message;
          const what = wanted ? `give the log ${wanted} replicas` : "check the log's replicas";
          log.warn(`cannot ${what} yet (${lastError}). Are all NATS nodes up? Trying on`);
        }
        await retry(backoffMs(TIMING.outageBackoff, failures, random), signal);
      }
    }
  }

  return { ready: changed.until(() => usable, Infinity, signal), stopped: run().finally(() => bus.close()) };
}
