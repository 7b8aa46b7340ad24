import type * as z from 'zod';
import { NatsBus } from '../bus/nats/bus.ts';
import { TOO_MANY_CONNECTIONS, withoutSecrets } from '../bus/nats/login.ts';
import { QuorateError, type Reason } from '../contracts/errors.ts';
import type { TokenContent } from '../contracts/join.ts';
import { TIMING } from '../contracts/timing.ts';
import { UNTRUSTED_HINT } from '../reasons/join.ts';
import { sleep, systemClock } from '../runtime/clock.ts';
import { systemRandom } from '../runtime/random.ts';
import { Channel } from './channel.ts';

/** nats-server refuses good passwords while it reloads, which it does for each host that joins. */
const REFUSED_FOR_MS = 5000;
const RETRY_MS = 250;

export interface Redemption<S extends z.ZodType> {
  token: TokenContent;
  /** Overrides the token's own URLs. */
  nats?: string | undefined;
  subject: string;
  body: object;
  answer: S;
  /** What it means if the bus refuses the token's login. */
  whyRefused(): Reason;
  signal: AbortSignal;
  /** Is called once for each new reason to keep waiting. */
  onWait(why: string): void;
}

/** Sends a request under a token's login. It waits for as long as no server answers, since a host may boot first. */
export async function redeemToken<S extends z.ZodType>(redemption: Redemption<S>): Promise<z.output<S>> {
  const { token, nats, subject, body, answer, whyRefused, signal, onWait } = redemption;
  const url = nats || token.login.urls?.join(',') || '';
  const told = new Set<string>();
  function tell(why: string): void {
    if (!told.has(why)) onWait(why);
    told.add(why);
  }
  let refusedSince: number | undefined;
  const bus = NatsBus.open({
    locate: async () => ({ url, credentials: token.login, file: 'the token' }),
    name: 'quorate join',
    onTrouble({ message, refusal }) {
      if (!refusal) tell(`the bus at ${withoutSecrets(url)}: ${message}`);
      else if (refusal.code === TOO_MANY_CONNECTIONS) tell('too many others are joining with this token');
    },
  });
  const channel = new Channel(bus, systemClock, systemRandom, signal);
  const onOutage = ({ message }: Reason) => {
    refusedSince = undefined;
    if (bus.connected) tell(message);
  };
  const options = { signal, holdMs: TIMING.sweepMs, patienceMs: Infinity, onOutage };
  try {
    for (; ; await sleep(systemClock, RETRY_MS, signal)) {
      try {
        return await channel.request('server', subject, () => body, answer, options);
      } catch (error) {
        if (!(error instanceof QuorateError)) throw error;
        if (error.code === 'bus-untrusted')
          throw new QuorateError({ ...error.toJSON(), hint: UNTRUSTED_HINT });
        if (error.code === 'bus-failed') tell(error.message);
        else if (error.code === 'credentials-refused') refusedSince ??= systemClock.now();
        else throw error;
        if (systemClock.now() - (refusedSince ?? Infinity) > REFUSED_FOR_MS)
          throw new QuorateError(whyRefused());
      }
    }
  } finally {
    await bus.close();
  }
}
