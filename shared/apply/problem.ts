import type { Reason } from '../contracts/errors.ts';

/** Lines and columns count from 1. */
export interface Place {
  file: string;
  line: number;
  column: number;
}

/** A reason that points into a file. Its message begins with the place, in the form that editors jump to. */
export type Problem = Reason & Place;

/** More would bury the first, which is often the cause of the rest. */
export const PROBLEMS_SHOWN = 10;

export const placeText = ({ file, line, column }: Place): string => `${file}:${line}:${column}`;

export const located = (at: Place, reason: Reason): Problem => ({
  ...reason,
  message: `${placeText(at)}: ${reason.message}`,
  ...at,
});

export const problem = (at: Place, message: string, hint = 'Correct it and apply again.'): Problem =>
  located(at, { code: 'invalid-file', message, hint });

/** Ends the reading of a file, or of one cluster in it. It never leaves this folder. */
export class InvalidFile extends Error {
  readonly problems: Problem[];

  constructor(...problems: Problem[]) {
    super(problems[0]?.message);
    this.problems = problems;
  }
}

/** What `read` gives, or nothing after adding what stopped it to `problems`. */
export function collecting<T>(problems: Problem[], read: () => T[]): T[] {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof InvalidFile)) throw error;
    problems.push(...error.problems);
    return [];
  }
}
