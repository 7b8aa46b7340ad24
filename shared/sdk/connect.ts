import { BusError } from '../bus/bus.ts';
import { type BusOptions, NatsBus } from '../bus/nats/bus.ts';
import { withoutSecrets } from '../bus/nats/login.ts';
import { errnoCode, QuorateError } from '../contracts/errors.ts';
import { abortable } from '../runtime/abort.ts';
import { sleep, systemClock } from '../runtime/clock.ts';
import { ignore } from '../runtime/ignore.ts';
import { Quorate } from './client.ts';
import { type BusChoice, locateBus } from './locate-bus.ts';
import type { CallOptions } from './options.ts';

export interface ConnectOptions extends CallOptions, BusChoice {}

/**
 * Connects to a control plane, and reconnects automatically afterwards. Rejects with the code `unreachable`, or with
 * the reason why the bus refused the connection.
 */
export const connect = async (options: ConnectOptions = {}): Promise<Quorate> =>
  new Quorate(await connectBus(options));

/** nats-server refuses new connections while it reloads, which it does for every grant. */
const REFUSAL_PAUSES_MS = [50, 100, 200, 400, 600];

/** A bus that refuses a client may reset the connection before the client has read why. A retry may reveal it. */
const isRetryable = ({ refusal, cause }: BusError): boolean =>
  refusal ? refusal.code === 'credentials-refused' : ['ECONNRESET', 'EPIPE'].includes(errnoCode(cause) ?? '');

async function connectWithRetries(options: BusOptions, signal: AbortSignal | undefined): Promise<NatsBus> {
  for (const pauseMs of REFUSAL_PAUSES_MS) {
    try {
      return await NatsBus.connect(options);
    } catch (error) {
      if (!(error instanceof BusError) || !isRetryable(error)) throw error;
    }
    await sleep(systemClock, pauseMs, signal);
    signal?.throwIfAborted();
  }
  return NatsBus.connect(options);
}

export async function connectBus({ signal, ...choice }: ConnectOptions): Promise<NatsBus> {
  signal?.throwIfAborted();
  const locate = await locateBus(choice, 'operator');
  const { url } = await locate();
  const connecting = connectWithRetries({ locate, name: 'quorate client' }, signal);
  try {
    return await abortable(connecting, signal);
  } catch (error) {
    // The connection may still succeed after an abort, and would keep the process alive.
    void connecting.then((bus) => bus.close(), ignore);
    if (!(error instanceof BusError)) throw error;
    throw new QuorateError(
      error.refusal ?? {
        code: 'unreachable',
        message: `cannot connect to the bus at ${withoutSecrets(url)} (${error.message})`,
        hint: 'Check the address, and that "quorate server" runs. Running clusters do not depend on it.',
      },
      { cause: error },
    );
  }
}
