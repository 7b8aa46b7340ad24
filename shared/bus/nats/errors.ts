import { ErrorCode, NatsError } from 'nats';
import type { Reason } from '../../contracts/errors.ts';
import { messageOf } from '../../contracts/errors.ts';
import { BusError } from '../bus.ts';

const PLAIN_WORDS: Partial<Record<string, string>> = {
  [ErrorCode.NoResponders]: 'nothing is listening',
  [ErrorCode.Timeout]: 'no answer in time',
  [ErrorCode.ConnectionRefused]: 'connection refused',
};

export const NO_SUCH_MESSAGE = 10037;
/** JetStream itself never answers with this status. The gateway that stands in for it does. */
export const FORBIDDEN_STATUS = 403;
/** The gateway's answer to a caller that is past a limit. JetStream's own errors also have an `err_code`. */
export const BUSY_STATUS = 429;

/** The client gives a refused append the message "503", and keeps JetStream's own words apart. */
const descriptionOf = (error: unknown): string =>
  (error instanceof NatsError && error.api_error?.description) || messageOf(error);

export function asBusError(error: unknown): BusError {
  if (error instanceof BusError) return error;
  if (error instanceof NatsError && error.api_error?.code === FORBIDDEN_STATUS) {
    const message = error.api_error.description;
    const hint = 'Reading the event log takes the credentials of a viewer or an operator.';
    return new BusError(message, { cause: error, refusal: { code: 'forbidden', message, hint } });
  }
  if (error instanceof NatsError && error.api_error?.code === BUSY_STATUS && !error.api_error.err_code) {
    const message = error.api_error.description;
    const hint =
      'Ask again shortly. If that does not help, look for a program that leaves its readers of the log open, or give each program credentials of its own.';
    return new BusError(message, { cause: error, refusal: { code: 'busy', message, hint } });
  }
  const plain = error instanceof NatsError && !error.api_error ? PLAIN_WORDS[error.code] : undefined;
  return new BusError(plain ?? descriptionOf(error), { cause: error });
}

export const jetStreamCodeOf = (error: unknown): number | undefined =>
  error instanceof NatsError ? error.api_error?.err_code : undefined;

export const isTimeout = (error: unknown): boolean =>
  error instanceof NatsError && error.code === ErrorCode.Timeout;

/** The account's limit, the server's limit, and the server's limit when a stream is created. */
const AT_A_LIMIT = [10002, 10023, 10047];
const STORE_FAILED = 10077;

/** Whether JetStream has refused a write for lack of room: on its disk, or under a limit. */
export function isOutOfRoom(error: unknown): boolean {
  const code = jetStreamCodeOf(error) ?? 0;
  if (code !== STORE_FAILED) return AT_A_LIMIT.includes(code);
  return /no space left|quota exceeded|maximum (bytes|messages)/i.test(descriptionOf(error));
}

export const tooLarge = (bytes: number, limit: number): Reason => ({
  code: 'too-large',
  message: `the answer has ${bytes} bytes, and this bus carries at most ${limit}`,
  hint: 'Ask for a list in pages, with "limit" and "after". Or ask over HTTP, or raise max_payload in a nats-server of your own.',
});
