import type { Assignment } from '../../shared/contracts/assignment.ts';
import type { StartQueue } from './member/start-queue.ts';

/** What one member shares with the others on its host. */
export interface HostCoordinator {
  firstStarts: StartQueue;
  /** Names this run of the agent. */
  boot(): string;
  /** Whether a member that is standing down still holds one of this assignment's ports. */
  portsInUse(assignment: Assignment): boolean;
  /** Sends the agent's report, if it has changed. A promise means that it has yet to go. */
  report(): Promise<void> | undefined;
  /** The shortest wait between two looks at something that is due any moment. */
  pollMs(): number;
  /** How many times as long as usual to wait between routine looks at a member that is well. */
  slowdown(): number;
}
