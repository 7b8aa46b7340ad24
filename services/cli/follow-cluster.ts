import { QuorateError, type Reason } from '../../shared/contracts/errors.ts';
import type { ClusterView } from '../../shared/contracts/views.ts';
import { sleep, systemClock } from '../../shared/runtime/clock.ts';
import type { Log } from '../../shared/runtime/runtime.ts';
import { Quorate } from '../../shared/sdk/client.ts';
import { type BusChoice, locateBus } from '../../shared/sdk/locate-bus.ts';
import type { ServiceGroup } from '../../shared/service/service-group.ts';

const RETRY_MS = 1000;

/**
 * Yields a cluster's views for as long as the process runs, through any outage of the control plane. If `isKnown` is
 * false, an error in the first request is thrown, since it is probably a mistake on the command line.
 */
export async function* followCluster(
  name: string,
  choice: BusChoice,
  services: ServiceGroup,
  { log, isKnown }: { log: Log; isKnown: boolean },
): AsyncGenerator<ClusterView, void> {
  const signal = services.ending;
  const locate = async () => (await locateBus(choice, 'operator'))();
  if (!isKnown) await locate();
  const quorate = new Quorate(services.openBus(locate, 'client'));
  let lastWarningCode: string | undefined;
  let hasAnswered = isKnown;
  const startedAt = systemClock.now();
  const warnOnce = ({ code, message, hint }: Reason) => {
    // The first request is made before the connection is up, which is no outage.
    if (code === lastWarningCode || systemClock.now() - startedAt < RETRY_MS) return;
    log.warn({ code, hint }, hasAnswered ? `${message}; the last endpoints of ${name} stay in use` : message);
    lastWarningCode = code;
  };
  for (; !signal.aborted; await sleep(systemClock, RETRY_MS, signal)) {
    try {
      for await (const view of quorate.watch(name, { signal, onOutage: warnOnce })) {
        hasAnswered = true;
        lastWarningCode = undefined;
        yield view;
      }
    } catch (error) {
      if (signal.aborted) return;
      // A cluster that has been released, or that the log has lost, goes on serving.
      if (!hasAnswered || !(error instanceof QuorateError)) throw error;
      warnOnce(error.toJSON());
    }
  }
}
