import type { Assignment } from '../../shared/contracts/assignment.ts';
import type { StartQueue } from './member/start-queue.ts';

/** What the members on one host share. */
export interface HostCoordinator {
  firstStarts: StartQueue;
  /** Returns the id of this run of the agent. */
  boot(): string;
  /** Whether a retiring member still holds one of this assignment's ports. */
  portsInUse(assignment: Assignment): boolean;
  /** Sends the agent's report if it has changed. Returns a promise if sending is delayed. */
  report(): Promise<void> | undefined;
  /** The shortest interval at which to poll for something that is expected at any moment. */
  pollMs(): number;
  /** The factor by which to stretch the intervals between routine checks of a healthy member. */
  slowdown(): number;
}
