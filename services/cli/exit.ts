import type { QuorateError } from '../../shared/contracts/errors.ts';

export const EXIT = {
  done: 0,
  failed: 1,
  usage: 2,
  inProgress: 3,
  unreachable: 4,
  interrupted: 130,
} as const;

const BY_CODE: Partial<Record<string, number>> = {
  usage: EXIT.usage,
  timeout: EXIT.inProgress,
  unreachable: EXIT.unreachable,
  interrupted: EXIT.interrupted,
};

export const errorExitCode = (error: QuorateError): number => BY_CODE[error.code] ?? EXIT.failed;
