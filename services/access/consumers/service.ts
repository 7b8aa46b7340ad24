import { callerLabel, WARNING_RATE } from '../../../shared/bus/allowance.ts';
import { stopAll } from '../../../shared/bus/bus.ts';
import type { CallerMessage, NatsBus } from '../../../shared/bus/nats/bus.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { RateLimiter } from '../../../shared/runtime/rate.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import type { GrantStore } from '../grant-store.ts';
import { ConsumerApi } from './api.ts';
import { ConsumerCalls } from './calls.ts';
import { EphemeralConsumers } from './ephemeral.ts';
import { routeTraffic } from './names.ts';
import { sweepConsumers } from './sweep.ts';

const QUEUE = 'gateways';
const TRAFFIC = subjects.consumerTraffic('>');

/**
 * The nodes of a NATS cluster reload one after the other. One that learns of this service's interest in a new account
 * before it has that account discards the interest, and would drop the reader's pulls for good. So the interest is
 * renewed this often, and when a reader is about to pull.
 */
const RENEW_INTEREST_MS = 5000;

export interface ConsumerService {
  /** Answers a call whose subject goes on with `call` after `$JS.API.CONSUMER.`. */
  answer(message: CallerMessage, call: string): Promise<unknown>;
  stopped: Promise<unknown>;
}

/**
 * Gives each reader consumers of its own, until the signal aborts. Pulls and acknowledgements pass through here, and
 * JetStream delivers the events straight to the caller's inbox.
 */
export function startConsumerService(bus: NatsBus, grants: GrantStore, runtime: Runtime): ConsumerService {
  const { clock, random, log, signal } = runtime;
  const api = new ConsumerApi(bus);
  const ephemerals = new EphemeralConsumers(bus, api, runtime);
  const calls = new ConsumerCalls(api, ephemerals, random);
  const warnings = new RateLimiter(WARNING_RATE, clock, () => undefined);
  const renewedFor = new Set<string>();

  function forward({ caller, subject, bytes, inbox }: CallerMessage): void {
    const target = routeTraffic(caller.name, subject.slice(subjects.consumerTraffic('').length));
    if (target) bus.publish(target, bytes, inbox);
    // Nothing can reach such a caller, so only the server's log can name the cause.
    if (target?.startsWith('$JS.API.') && !inbox && warnings.admits(caller.name))
      log.warn(`${callerLabel(caller)} pulls with a reply subject outside "_INBOX.", and gets no events`);
  }

  function answer(message: CallerMessage, call: string): Promise<unknown> {
    if (!renewedFor.has(message.caller.name)) bus.renewInterest(TRAFFIC);
    renewedFor.add(message.caller.name);
    return calls.answer(message, call);
  }

  async function keepInterest(): Promise<void> {
    for (; !signal.aborted; await sleep(clock, RENEW_INTEREST_MS, signal)) {
      bus.renewInterest(TRAFFIC);
      renewedFor.clear();
    }
  }

  const close = stopAll(bus.serveCallers(TRAFFIC, forward, QUEUE), () => ephemerals.close());
  return {
    answer,
    stopped: Promise.all([sweepConsumers(api, grants, runtime), keepInterest()]).finally(close),
  };
}
