import { ErrorCode, NatsError } from 'nats';
import type { Reason } from '../contracts/errors.ts';
import { messageOf } from '../contracts/errors.ts';
import { BusError } from './bus.ts';

const PLAIN_WORDS: Partial<Record<string, string>> = {
  [ErrorCode.NoResponders]: 'nothing is listening',
  [ErrorCode.Timeout]: 'no answer in time',
  [ErrorCode.ConnectionRefused]: 'connection refused',
};

export const NO_SUCH_MESSAGE = 10037;
/** JetStream itself never answers with this status. The gateway that stands in for it does. */
export const FORBIDDEN_STATUS = 403;

export function asBusError(error: unknown): BusError {
  if (error instanceof BusError) return error;
  if (error instanceof NatsError && error.api_error?.code === FORBIDDEN_STATUS) {
    const message = error.api_error.description;
    const hint = 'Reading the event log takes the credentials of a viewer or an operator.';
    return new BusError(message, { cause: error, refusal: { code: 'forbidden', message, hint } });
  }
  const plain = error instanceof NatsError ? PLAIN_WORDS[error.code] : undefined;
  return new BusError(plain ?? messageOf(error), { cause: error });
}

export const jetStreamCodeOf = (error: unknown): number | undefined =>
  error instanceof NatsError ? error.api_error?.err_code : undefined;

export const tooLarge = (bytes: number, limit: number): Reason => ({
  code: 'too-large',
  message: `the answer has ${bytes} bytes, and this bus carries at most ${limit}`,
  hint: 'Ask for a list in pages, with "limit" and "after". Or ask over HTTP, or raise max_payload in a nats-server of your own.',
});
