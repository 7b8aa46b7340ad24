import type { Logger } from 'pino';
import type { Clock } from './clock.ts';
import type { Random } from './random.ts';

export type Log = Pick<Logger, 'debug' | 'info' | 'warn' | 'error'>;

/** What every service's loops take from their surroundings. */
export interface Runtime {
  clock: Clock;
  random: Random;
  log: Log;
  /** Aborts when the service is to stop. */
  signal: AbortSignal;
}

/** A running controller, projector or agent. */
export interface Service {
  /** True once it is doing its job; false if it was stopped before that. */
  ready: Promise<boolean>;
  /** Resolves after the runtime's signal has aborted. It rejects only for a bug. */
  stopped: Promise<unknown>;
}
