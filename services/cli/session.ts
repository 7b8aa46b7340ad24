import { constants, hostname, userInfo } from 'node:os';
import { QuorateError } from '../../shared/contracts/errors.ts';
import { newAbortController } from '../../shared/runtime/abort.ts';
import type { Quorate } from '../../shared/sdk/client.ts';
import { connect } from '../../shared/sdk/connect.ts';
import type { ClientFlags } from './flags.ts';

/** `timeout` and npm send a signal both to a process and to its group, so one that follows this soon is the same one. */
const ECHO_MS = 1000;

/** Aborts at the first SIGINT, SIGTERM or, if asked, SIGHUP. A later one ends the process at once. */
export function interruption(...more: NodeJS.Signals[]): AbortSignal {
  const controller = newAbortController();
  let firstAt: number | undefined;
  function onSignal(name: NodeJS.Signals): void {
    firstAt ??= performance.now();
    if (performance.now() - firstAt > ECHO_MS) {
      // An exit waits for calls to a disk that hangs. One more signal then does not.
      process.removeAllListeners(name);
      process.exit(128 + constants.signals[name]);
    }
    controller.abort(
      new QuorateError({
        code: 'interrupted',
        message: 'interrupted',
        hint: 'Only the waiting has ended: whatever was asked for goes on.',
      }),
    );
  }
  for (const name of ['SIGINT', 'SIGTERM', ...more]) process.on(name, onSignal);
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

/** Who asks, for the record of an open bus. */
export function whoAmI(): string {
  try {
    return `${userInfo().username}@${hostname()}`.slice(0, 128);
  } catch {
    // A container's user often has no entry in the password file.
    return `uid ${process.getuid?.()}@${hostname()}`.slice(0, 128);
  }
}
