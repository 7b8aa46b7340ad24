import { errorMessage } from '../../../shared/contracts/errors.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { childController } from '../../../shared/runtime/abort.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { isDiskFull } from '../../../shared/runtime/files.ts';
import { lockFolder } from '../../../shared/runtime/lock.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';

interface AgentLock {
  /** Aborts with the runtime's signal, or when another agent turns out to hold the folder. */
  signal: AbortSignal;
  /** Releases the lock, or throws the error that made `signal` abort. */
  unlock(): Promise<void>;
}

/**
 * Locks the agent's folder. If the disk is too full for that and nobody holds the lock, the agent must still start its
 * members. It then takes the lock as soon as there is room, and exits if another agent got it first.
 */
export async function lockAgentFolder(dir: string, { clock, log, signal }: Runtime): Promise<AgentLock> {
  try {
    return { signal, unlock: await lockFolder(dir) };
  } catch (error) {
    if (!isDiskFull(error)) throw error;
    log.warn(`the agent runs without a lock on ${dir} until that disk has room: ${errorMessage(error)}`);
  }
  const running = childController(signal);
  async function lockLater(): Promise<() => Promise<void>> {
    for (;;) {
      await sleep(clock, TIMING.recheckMs, running.signal);
      if (running.signal.aborted) return () => Promise.resolve();
      try {
        return await lockFolder(dir);
      } catch (error) {
        if (isDiskFull(error)) continue;
        running.abort();
        return () => Promise.reject(error);
      }
    }
  }
  const locked = lockLater();
  return {
    signal: running.signal,
    async unlock() {
      running.abort();
      await (await locked)();
    },
  };
}
