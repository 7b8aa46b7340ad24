import { callerLabel, WARNING_RATE } from '../../../shared/bus/allowance.ts';
import { stopAll } from '../../../shared/bus/bus.ts';
import type { CallerMessage, NatsBus } from '../../../shared/bus/nats/bus.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { RateLimiter } from '../../../shared/runtime/rate.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import type { GrantStore } from '../grant-store.ts';
import { ConsumerApi } from './api.ts';
import { ConsumerCalls } from './calls.ts';
import { EphemeralConsumers } from './ephemeral.ts';
import { routeTraffic } from './names.ts';
import { sweepConsumers } from './sweep.ts';

const QUEUE = 'gateways';

/**
 * Gives each reader consumers of its own, until the signal aborts. Pulls and acknowledgements pass through here, and
 * JetStream delivers the events straight to the caller's inbox.
 */
export function startConsumerService(bus: NatsBus, grants: GrantStore, runtime: Runtime) {
  const api = new ConsumerApi(bus);
  const ephemerals = new EphemeralConsumers(bus, api, runtime);
  const warnings = new RateLimiter(WARNING_RATE, runtime.clock, () => undefined);

  function forward({ caller, subject, bytes, inbox }: CallerMessage): void {
    const target = routeTraffic(caller.name, subject.slice(subjects.consumerTraffic('').length));
    if (target) bus.publish(target, bytes, inbox);
    // Nothing can reach such a caller, so only the server's log can name the cause.
    if (target?.startsWith('$JS.API.') && !inbox && warnings.admits(caller.name))
      runtime.log.warn(
        `${callerLabel(caller)} pulls with a reply subject outside "_INBOX.", and gets no events`,
      );
  }

  const close = stopAll(bus.serveCallers(subjects.consumerTraffic('>'), forward, QUEUE), () =>
    ephemerals.close(),
  );
  return {
    calls: new ConsumerCalls(api, ephemerals, runtime.random),
    stopped: sweepConsumers(api, grants, runtime).finally(close),
  };
}
