import type { Testbed } from './arena.ts';
import type { History } from './history.ts';

/** What the parts of one campaign share. */
export interface Run {
  arena: Testbed;
  history: History;
  signal: AbortSignal;
  /** Ends the campaign, for an error in something that runs in the background. */
  abort(error: unknown): void;
  /** Prints a line of the transcript. */
  say(topic: string, text: string): void;
}
