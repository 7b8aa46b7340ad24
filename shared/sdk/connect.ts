import { BusError } from '../bus/bus.ts';
import { NatsBus } from '../bus/nats-bus.ts';
import { QuorateError } from '../contracts/errors.ts';
import { abortable } from '../runtime/abort.ts';
import { type CallOptions, Quorate } from './client.ts';
import { busUrl, withoutSecrets } from './local.ts';

export interface ConnectOptions extends CallOptions {
  /** The bus. The default is `QUORATE_NATS`, or else the `dev` or `server` that runs on this machine. */
  nats?: string | undefined;
}

/** Connects to a control plane, or rejects with the code `unreachable`. From then on it reconnects by itself. */
export const connect = async (options: ConnectOptions = {}): Promise<Quorate> =>
  new Quorate(await connectBus(options));

export async function connectBus({ nats, signal }: ConnectOptions): Promise<NatsBus> {
  signal?.throwIfAborted();
  const url = await busUrl(nats);
  const connecting = NatsBus.connect({ url, name: 'quorate client' });
  try {
    return await abortable(connecting, signal);
  } catch (error) {
    // After an abort the connection may still come, and would keep the process alive.
    void connecting.then((bus) => bus.close(), Boolean);
    if (!(error instanceof BusError)) throw error;
    throw new QuorateError(
      {
        code: 'unreachable',
        message: `cannot connect to the bus at ${withoutSecrets(url)} (${error.message})`,
        hint: 'Check the address, and that "quorate server" runs. Running clusters do not depend on it.',
      },
      { cause: error },
    );
  }
}
