import type { Program } from './programs.ts';

/** What a source may use while it works. */
export interface Job {
  /** An empty folder for this job alone, which the caller removes. */
  readonly scratch: string;
  readonly env: NodeJS.ProcessEnv;
  readonly signal?: AbortSignal | undefined;
  readonly onProgress: (line: string) => void;
}

/** Unpacks a program somewhere under the job's scratch folder, and returns its path. */
export type Unpack = (program: Program) => Promise<string>;

export interface Source {
  readonly name: string;
  /** One job serves several programs, so that they can share a download. */
  open(job: Job): Unpack;
}

/** Describes an error and its causes in one line. `fetch` says only "fetch failed", and keeps the reason in `cause`. */
export function describe(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const cause = error.cause instanceof Error && error.cause.message ? `: ${describe(error.cause)}` : '';
  return error.message.replace(/\s+/g, ' ').trim() + cause;
}
