import { QuorateError } from '../../shared/contracts/errors.ts';
import { newAbortController } from '../../shared/runtime/abort.ts';
import type { Quorate } from '../../shared/sdk/client.ts';
import { connect } from '../../shared/sdk/connect.ts';
import type { ClientFlags } from './flags.ts';

/** Aborts at the first SIGINT, SIGTERM or, if asked, SIGHUP. A second one ends the process at once. */
export function interruption(...more: NodeJS.Signals[]): AbortSignal {
  const controller = newAbortController();
  for (const name of ['SIGINT', 'SIGTERM', ...more]) {
    process.once(name, () =>
      controller.abort(
        new QuorateError({
          code: 'interrupted',
          message: 'interrupted',
          hint: 'Only the waiting has ended: whatever was asked for goes on.',
        }),
      ),
    );
  }
  return controller.signal;
}

/** Runs a command's work with a connection to the control plane. */
export async function withClient<T>(
  flags: ClientFlags,
  work: (quorate: Quorate, signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const signal = interruption();
  const quorate = await connect({ nats: flags.nats, credentials: flags.credentials, signal });
  try {
    return await work(quorate, signal);
  } finally {
    await quorate.close();
  }
}
