import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Exit } from '../ports.ts';

/** The signals that an operator, a shutdown or the out-of-memory killer sends. Any other signal is a crash. */
const EXTERNAL_SIGNALS = new Set(['SIGKILL', 'SIGTERM', 'SIGINT', 'SIGHUP']);

/** Whether etcd exited by itself. If an earlier run of the agent started it, only its log can tell. */
export function endedByItself({ code, signal }: Exit, diagnosis: Reason): boolean {
  if (signal) return !EXTERNAL_SIGNALS.has(signal);
  return code !== undefined || diagnosis.code !== 'etcd-exited';
}

/**
 * Records whether a member's latest launch works. The first result is final, so that a launch that passed is not blamed
 * for a crash months later. Nothing is stored, because a failing launch fails again in the agent's next run.
 */
export class LaunchResult {
  #result: { launch: string; failure?: Reason } | undefined;

  pass(launch: string | undefined): void {
    if (launch !== undefined && launch !== this.#result?.launch) this.#result = { launch };
  }

  fail(launch: string | undefined, failure: Reason): void {
    if (launch !== undefined && launch !== this.#result?.launch) this.#result = { launch, failure };
  }

  failure(launch: string | undefined): Reason | undefined {
    return launch === this.#result?.launch ? this.#result?.failure : undefined;
  }
}
