import { constants } from 'node:os';
import { QuorateError } from '../contracts/errors.ts';
import { newAbortController } from './abort.ts';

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
