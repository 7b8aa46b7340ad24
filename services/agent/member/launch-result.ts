import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Exit } from '../ports.ts';

/** What a person, a shutdown or the out-of-memory killer sends. Any other signal is a crash. */
const FROM_OUTSIDE = new Set(['SIGKILL', 'SIGTERM', 'SIGINT', 'SIGHUP']);

/** Of a process that an earlier run of the agent started, only its last words tell. */
export function endedByItself({ code, signal }: Exit, diagnosis: Reason): boolean {
  if (signal) return !FROM_OUTSIDE.has(signal);
  return code !== undefined || diagnosis.code !== 'etcd-exited';
}

/**
 * Whether a member's latest launch works. The first verdict stands: a launch that has passed is not blamed for a
 * crash months later. Nothing is stored, since a launch that fails does so again for the next run of the agent.
 */
export class LaunchResult {
  #verdict: { launch: string; failure?: Reason } | undefined;

  pass(launch: string | undefined): void {
    if (launch !== undefined && launch !== this.#verdict?.launch) this.#verdict = { launch };
  }

  fail(launch: string | undefined, failure: Reason): void {
    if (launch !== undefined && launch !== this.#verdict?.launch) this.#verdict = { launch, failure };
  }

  failureOf(launch: string | undefined): Reason | undefined {
    return launch === this.#verdict?.launch ? this.#verdict?.failure : undefined;
  }
}
