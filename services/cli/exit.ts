import { QuorateError, type Reason } from '../../shared/contracts/errors.ts';

export const EXIT = {
  done: 0,
  failed: 1,
  usage: 2,
  inProgress: 3,
  unreachable: 4,
  interrupted: 130,
} as const;

/** A mistake on the command line, found before anything was sent. */
export class UsageError extends QuorateError {
  constructor(message: string, hint = 'See --help.') {
    super({ code: 'usage', message, hint });
  }
}

/** An error whose `--json` result says more than its reason. */
export class DetailedError extends QuorateError {
  readonly details: object;

  constructor(reason: Reason, details: object) {
    super(reason);
    this.details = details;
  }
}

const BY_CODE: Partial<Record<string, number>> = {
  usage: EXIT.usage,
  timeout: EXIT.inProgress,
  unreachable: EXIT.unreachable,
  interrupted: EXIT.interrupted,
};

export const exitCodeOf = (error: QuorateError): number => BY_CODE[error.code] ?? EXIT.failed;
