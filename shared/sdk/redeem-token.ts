import type * as z from 'zod';
import { BusError } from '../bus/bus.ts';
import { NatsBus } from '../bus/nats/bus.ts';
import { TOO_MANY_CONNECTIONS, withoutSecrets } from '../bus/nats/login.ts';
import { QuorateError, type Reason } from '../contracts/errors.ts';
import type { TokenContent } from '../contracts/join.ts';
import { TIMING } from '../contracts/timing.ts';
import { UNTRUSTED_HINT } from '../reasons/join.ts';
import { abortable } from '../runtime/abort.ts';
import { sleep, systemClock } from '../runtime/clock.ts';
import { ignore } from '../runtime/ignore.ts';
import { systemRandom } from '../runtime/random.ts';
import { Channel } from './channel.ts';

const RETRY_MS = 250;
/**
 * nats-server refuses good passwords while it reloads, which it does for each host that joins. A token therefore counts
 * as refused only after this many refusals, which take 5 seconds.
 */
const MAX_REFUSALS = 10;
const TRANSIENT_CODES = ['unreachable', 'busy', 'bus-failed', TOO_MANY_CONNECTIONS];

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

async function askNode<S extends z.ZodType>(
  url: string,
  { token, subject, body, answer, signal }: Redemption<S>,
) {
  const locate = async () => ({ url, credentials: token.login, file: 'the token' });
  const connecting = NatsBus.connect({ locate, name: 'quorate join' });
  try {
    const channel = new Channel(await abortable(connecting, signal), systemClock, systemRandom, signal);
    return await channel.request('server', subject, () => body, answer, { signal, holdMs: TIMING.sweepMs });
  } catch (error) {
    if (!(error instanceof BusError)) throw error;
    const message = `the bus at ${withoutSecrets(url)} does not answer (${error.message})`;
    throw new QuorateError(error.refusal ?? { code: 'unreachable', message, hint: '' });
  } finally {
    // The connection may still succeed after an abort, and would keep the process alive.
    void connecting.then((bus) => bus.close(), ignore);
  }
}

/**
 * Sends a request under a token's login to each node in turn, since a token cannot tell which of them reach the log.
 * It goes on for as long as no server answers, because a host may boot first.
 */
export async function redeemToken<S extends z.ZodType>(redemption: Redemption<S>): Promise<z.output<S>> {
  const { token, nats, whyRefused, signal, onWait } = redemption;
  const urls = nats ? nats.split(',') : (token.login.urls ?? []);
  const told = new Set<string>();
  for (let attempt = 0, refusals = 0; refusals < MAX_REFUSALS; attempt++) {
    signal.throwIfAborted();
    try {
      return await askNode(urls[attempt % urls.length] ?? '', redemption);
    } catch (error) {
      if (!(error instanceof QuorateError)) throw error;
      const { code, message } = error;
      if (code === 'bus-untrusted') throw new QuorateError({ code, message, hint: UNTRUSTED_HINT });
      if (code === 'credentials-refused') refusals += 1;
      else if (!TRANSIENT_CODES.includes(code)) throw error;
      else if (!told.has(message)) onWait(message);
      told.add(message);
    }
    await sleep(systemClock, RETRY_MS, signal);
  }
  throw new QuorateError(whyRefused());
}
