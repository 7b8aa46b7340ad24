import type { FastifyReply } from 'fastify';
import * as z from 'zod';
import { BusError } from '../../../shared/bus/bus.ts';
import { QuorateError, type Reason, type Refusal, refuse } from '../../../shared/contracts/errors.ts';
import { parseValue } from '../../../shared/contracts/parse.ts';
import type { StateCache } from '../../../shared/state/state-cache.ts';
import { HTTP_TIMING } from './limits.ts';

/** The HTTP status for each reason code. Any other code means that the answer is unavailable for now, which is 503. */
const STATUS: Partial<Record<string, number>> = {
  'invalid-request': 400,
  'token-required': 401,
  'token-wrong': 401,
  'credentials-refused': 401,
  forbidden: 403,
  'tls-required': 403,
  'host-header-refused': 403,
  'unknown-path': 404,
  'unknown-cluster': 404,
  'unknown-operation': 404,
  'before-cluster': 404,
  'read-only': 405,
  'beyond-log': 409,
  internal: 500,
};

export function sendRefusal(reply: FastifyReply, reason: Reason): FastifyReply {
  const status = STATUS[reason.code] ?? 503;
  if (status === 401) reply.header('www-authenticate', 'Bearer realm="quorate"');
  if (status === 405) reply.header('allow', 'GET, HEAD');
  if (status === 503) reply.header('retry-after', '1');
  return reply.code(status).send(refuse(reason));
}

/** Throws if the answer is a refusal, which the server's error handler then sends. */
export function unwrap<T extends { ok: true }>(answer: T | Refusal): T {
  if (answer.ok) return answer;
  throw new QuorateError(answer.error);
}

/** A whole number in a query string. */
export const Digits = z
  .string()
  .regex(/^\d{1,15}$/, 'expected a whole number')
  .transform(Number);

export function parseOrThrow<S extends z.ZodType>(schema: S, value: unknown, subject: string): z.output<S> {
  const result = parseValue(schema, value, subject);
  if (result.ok) return result.value;
  throw new QuorateError({ ...result.error, hint: 'See "Routes" in docs/http.md.' });
}

export const becomesCurrent = (state: StateCache, signal?: AbortSignal): Promise<boolean> =>
  state.changed.until(() => state.current, HTTP_TIMING.currentMs, signal);

/** Throws unless the state cache soon becomes current, so that stale state is never served as the present. */
export async function requireCurrent(state: StateCache): Promise<void> {
  if (!(await becomesCurrent(state)))
    throw new BusError('the projector has lost the event log, or is still reading it');
}
