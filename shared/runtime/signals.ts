import { constants } from 'node:os';
import { QuorateError } from '../contracts/errors.ts';
import { newAbortController } from './abort.ts';

/** `timeout` and npm send a signal both to a process and to its group, so a second signal this soon is a duplicate. */
const DUPLICATE_WITHIN_MS = 1000;

/** Returns a signal that aborts on the first SIGINT, SIGTERM or one of `more`. A later one ends the process at once. */
export function interruption(...more: NodeJS.Signals[]): AbortSignal {
  const controller = newAbortController();
  let firstAt: number | undefined;
  function onSignal(name: NodeJS.Signals): void {
    firstAt ??= performance.now();
    if (performance.now() - firstAt > DUPLICATE_WITHIN_MS) {
      // `process.exit` waits for calls to a disk that hangs. With the listeners gone, one more signal kills the
      // process.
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
