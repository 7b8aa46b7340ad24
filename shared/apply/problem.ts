import type { Reason } from '../contracts/errors.ts';

/** Lines and columns count from 1. */
export interface Place {
  file: string;
  line: number;
  column: number;
}

/**
 * A problem is a reason with a place in a file. Its message begins with the place, in the form that editors jump to.
 */
export type Problem = Reason & Place;

/** More problems than this would bury the first, which often causes the rest. */
export const PROBLEMS_SHOWN = 10;

export const formatPlace = ({ file, line, column }: Place): string => `${file}:${line}:${column}`;

export const withPlace = (at: Place, reason: Reason): Problem => ({
  ...reason,
  message: `${formatPlace(at)}: ${reason.message}`,
  ...at,
});

export const problem = (at: Place, message: string, hint = 'Correct it and apply again.'): Problem =>
  withPlace(at, { code: 'invalid-file', message, hint });

/** This error ends the reading of a file, or of one cluster in it. It never leaves this folder. */
export class InvalidFile extends Error {
  readonly problems: Problem[];

  constructor(...problems: Problem[]) {
    super(problems[0]?.message);
    this.problems = problems;
  }
}

export const invalidFile = (at: Place, message: string, hint?: string): InvalidFile =>
  new InvalidFile(problem(at, message, hint));

/** Returns the result of `read`. If the file is invalid, it adds to `problems` and returns nothing. */
export function collectProblems<T>(problems: Problem[], read: () => T[]): T[] {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof InvalidFile)) throw error;
    problems.push(...error.problems);
    return [];
  }
}
