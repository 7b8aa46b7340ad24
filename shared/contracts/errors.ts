import * as z from 'zod';
import type { ReasonCode } from '../reasons/catalogue/index.ts';

/** Why something waits, is blocked, deserves a warning or was refused. */
export const Reason = z.object({
  /** Programs may branch on the code. Any is accepted, since a later release may send one that this release lacks. */
  code: z.string().max(64) as z.ZodType<ReasonCode, string>,
  message: z.string(),
  hint: z.string(),
  host: z.string().optional(),
});
export type Reason = z.infer<typeof Reason>;

export interface Refusal {
  ok: false;
  error: Reason;
  /** More that the caller should know. `import` gives `found`, which is its plan with all that is in the way. */
  details?: Record<string, unknown> | undefined;
}

/** The schema of a {@link Refusal}. */
export const Refused = z.object({
  ok: z.literal(false),
  error: Reason,
  details: z.record(z.string(), z.unknown()).optional(),
});

export const refuse = (error: Reason): Refusal => ({ ok: false, error });

/** A {@link Reason} for callers that prefer exceptions: the SDK's users and the CLI. */
export class QuorateError extends Error {
  override readonly name = 'QuorateError';
  readonly code: ReasonCode;
  readonly hint: string;
  /** The host that it concerns, if any. */
  readonly host: string | undefined;

  constructor(reason: Reason, options?: ErrorOptions) {
    super(reason.message, options);
    this.code = reason.code;
    this.hint = reason.hint;
    this.host = reason.host;
  }

  toJSON(): Reason {
    const { code, message, hint, host } = this;
    return { code, message, hint, ...(host !== undefined && { host }) };
  }
}

export const hasCode = (error: unknown, code: ReasonCode): error is QuorateError =>
  error instanceof QuorateError && error.code === code;

export const errorMessage = (error: unknown): string =>
  error instanceof Error ? error.message : String(error);

/** Returns the `code` of an error from the operating system, such as `ENOENT`. */
export const errnoCode = (error: unknown): string | undefined =>
  error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;

/** A mistake on the command line, found before anything was sent. */
export class UsageError extends QuorateError {
  constructor(message: string, hint = 'See --help.') {
    super({ code: 'usage', message, hint });
  }
}

/** An error that adds details to its reason in `--json` output. */
export class DetailedError extends QuorateError {
  readonly details: object;

  constructor(reason: Reason, details: object) {
    super(reason);
    this.details = details;
  }
}

/** Turns a system error about a user's file into a `QuorateError`, and returns other errors unchanged. */
export function wrapSystemError(error: unknown, reason: Reason): unknown {
  if (!(error instanceof Error && 'syscall' in error)) return error;
  const message = `${reason.message} (${errorMessage(error).split(',')[0]})`;
  return new QuorateError({ ...reason, message }, { cause: error });
}
