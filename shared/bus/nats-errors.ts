import { ErrorCode, NatsError } from 'nats';
import { messageOf } from '../contracts/errors.ts';
import { BusError } from './bus.ts';

const PLAIN_WORDS: Partial<Record<string, string>> = {
  [ErrorCode.NoResponders]: 'nothing is listening',
  [ErrorCode.Timeout]: 'no answer in time',
  [ErrorCode.ConnectionRefused]: 'connection refused',
};

export function asBusError(error: unknown): BusError {
  if (error instanceof BusError) return error;
  const plain = error instanceof NatsError ? PLAIN_WORDS[error.code] : undefined;
  return new BusError(plain ?? messageOf(error), { cause: error });
}

export const jetStreamCodeOf = (error: unknown): number | undefined =>
  error instanceof NatsError ? error.api_error?.err_code : undefined;
