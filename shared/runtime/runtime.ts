import type { Logger } from 'pino';
import type { Clock } from './clock.ts';
import type { Random } from './random.ts';

export type Log = Pick<Logger, 'debug' | 'info' | 'warn' | 'error'>;

/** Every service's loops are given these, so that the simulator can replace them. */
export interface Runtime {
  clock: Clock;
  random: Random;
  log: Log;
  /** The signal aborts when the service must stop. */
  signal: AbortSignal;
}

/** A running controller, projector or agent. */
export interface Service {
  /** This resolves to true once the service is working, or to false if it was stopped before that. */
  ready: Promise<boolean>;
  /** This resolves after the runtime's signal has aborted. It rejects only if there is a bug. */
  stopped: Promise<unknown>;
}
