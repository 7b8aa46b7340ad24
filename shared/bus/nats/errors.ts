import { ErrorCode, NatsError } from 'nats';
import { errorMessage, type Reason } from '../../contracts/errors.ts';
import { BusError } from '../bus.ts';

const PLAIN_MESSAGES: Partial<Record<string, string>> = {
  [ErrorCode.NoResponders]: 'nothing is listening',
  [ErrorCode.Timeout]: 'no answer in time',
  [ErrorCode.ConnectionRefused]: 'connection refused',
};

export const NO_SUCH_MESSAGE = 10037;
/** Only Quorate's gateway to JetStream answers with this status. JetStream itself never does. */
export const FORBIDDEN_STATUS = 403;
/** The gateway's status for a caller that is over a limit. Unlike JetStream's own errors, it has no `err_code`. */
export const BUSY_STATUS = 429;

/** Prefers JetStream's own description, because nats.js gives a refused append only the message "503". */
const describeNatsError = (error: unknown): string =>
  (error instanceof NatsError && error.api_error?.description) || errorMessage(error);

export function asBusError(error: unknown): BusError {
  if (error instanceof BusError) return error;
  if (error instanceof NatsError && error.api_error?.code === FORBIDDEN_STATUS) {
    const message = error.api_error.description;
    const hint = 'Reading the stream takes the credentials of a viewer or an operator without --clusters.';
    return new BusError(message, { cause: error, refusal: { code: 'forbidden', message, hint } });
  }
  if (error instanceof NatsError && error.api_error?.code === BUSY_STATUS && !error.api_error.err_code) {
    const message = error.api_error.description;
    const hint =
      'Ask again shortly. If that does not help, look for a program that leaves its readers of the log open, or give each program credentials of its own.';
    return new BusError(message, { cause: error, refusal: { code: 'busy', message, hint } });
  }
  const plain = error instanceof NatsError && !error.api_error ? PLAIN_MESSAGES[error.code] : undefined;
  return new BusError(plain ?? describeNatsError(error), { cause: error });
}

export const jetStreamCode = (error: unknown): number | undefined =>
  error instanceof NatsError ? error.api_error?.err_code : undefined;

/** Whether a conditional append has lost a race. Which code a server uses depends on its version. */
export const isAppendConflict = (error: unknown): boolean =>
  [10071, 10164].includes(jetStreamCode(error) ?? 0);

export const isTimeout = (error: unknown): boolean =>
  error instanceof NatsError && error.code === ErrorCode.Timeout;

/** The codes for the account's limit, the server's limit, and the server's limit when a stream is created. */
const STORAGE_LIMIT_CODES = [10002, 10023, 10047];
const STORE_FAILED = 10077;

/** Whether JetStream has refused a write because its disk is full or a storage limit is reached. */
export function isOutOfRoom(error: unknown): boolean {
  const code = jetStreamCode(error) ?? 0;
  if (code !== STORE_FAILED) return STORAGE_LIMIT_CODES.includes(code);
  return /no space left|quota exceeded|maximum (bytes|messages)/i.test(describeNatsError(error));
}

export const tooLarge = (bytes: number, limit: number): Reason => ({
  code: 'too-large',
  message: `the answer has ${bytes} bytes, and this bus carries at most ${limit}`,
  hint: 'Ask for a list in pages, with "limit" and "after". Or ask over HTTP, or raise max_payload in a nats-server of your own.',
});
