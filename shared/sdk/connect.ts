import { BusError } from '../bus/bus.ts';
import { NatsBus } from '../bus/nats-bus.ts';
import { withoutSecrets } from '../bus/nats-login.ts';
import { QuorateError } from '../contracts/errors.ts';
import { abortable } from '../runtime/abort.ts';
import { type CallOptions, Quorate } from './client.ts';
import { type BusChoice, locateBus } from './locate.ts';

export interface ConnectOptions extends CallOptions, BusChoice {}

/** Connects to a control plane, or rejects with the code `unreachable` or with why it was turned away. From then on it reconnects by itself. */
export const connect = async (options: ConnectOptions = {}): Promise<Quorate> =>
  new Quorate(await connectBus(options));

export async function connectBus({ signal, ...choice }: ConnectOptions): Promise<NatsBus> {
  signal?.throwIfAborted();
  const locate = await locateBus(choice, 'operator');
  const { url } = await locate();
  const connecting = NatsBus.connect({ locate, name: 'quorate client' });
  try {
    return await abortable(connecting, signal);
  } catch (error) {
    // After an abort the connection may still come, and would keep the process alive.
    void connecting.then((bus) => bus.close(), Boolean);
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
