import * as z from 'zod';
import { type Bus, BusError } from '../bus/bus.ts';
import { DetailedError, QuorateError, type Reason, Refused } from '../contracts/errors.ts';
import { parseAnswer } from '../contracts/later.ts';
import { LIMITS } from '../contracts/limits.ts';
import { Name } from '../contracts/names.ts';
import { type Parsed, parseJson, parseValue } from '../contracts/parse.ts';
import { TIMING } from '../contracts/timing.ts';
import { WORKING_CODES } from '../contracts/transfer.ts';
import { abortable } from '../runtime/abort.ts';
import { type Clock, sleep } from '../runtime/clock.ts';
import { backoffMs, type Random } from '../runtime/random.ts';

/** Refusals that are temporary, so that the same request may succeed later. */
const TRANSIENT_CODES = ['busy', 'rate-limited', 'view-behind', 'log-unavailable'];
/** The temporary refusals that a working server gives to a caller that is over a limit. */
const LIMIT_CODES = ['busy', 'rate-limited'];
const RETRY_BACKOFF = { firstMs: 20, maxMs: 250 };

export interface ChannelRequestOptions {
  signal?: AbortSignal | undefined;
  /** How long the other side may hold the request before it answers. */
  holdMs?: number;
  /** How long to keep retrying while nobody answers. */
  patienceMs?: number;
  onOutage?: ((reason: Reason) => void) | undefined;
  onWork?: ((progress: Reason) => void) | undefined;
}

export function orThrow<T>(parsed: Parsed<T>): T {
  if (parsed.ok) return parsed.value;
  throw new QuorateError(parsed.error);
}

/** Returns a name in its normal spelling, or throws. `what` says whose name it is. */
export const requireName = (what: string, name: string): string => orThrow(parseValue(Name, name, what));

/** Repeats requests until they are answered, so every request must be safe to repeat. */
export class Channel {
  readonly bus: Bus;
  readonly clock: Clock;
  readonly random: Random;
  readonly closed: AbortSignal;

  constructor(bus: Bus, clock: Clock, random: Random, closed: AbortSignal) {
    this.bus = bus;
    this.clock = clock;
    this.random = random;
    this.closed = closed;
  }

  /** Returns the answer, or throws the refusal. `service` names who should answer. Each attempt calls `body`. */
  async request<S extends z.ZodType>(
    service: string,
    subject: string,
    body: () => unknown,
    schema: S,
    options: ChannelRequestOptions,
  ): Promise<z.output<S>> {
    const { signal, holdMs = 0, patienceMs = TIMING.commandPatienceMs, onOutage, onWork } = options;
    orThrow(parseJson(JSON.stringify(body()), LIMITS.requestBytes));
    let deadline = this.clock.now() + patienceMs;
    let limitedAttempts = 0;
    for (let failures = 1; ; failures++) {
      signal?.throwIfAborted();
      this.closed.throwIfAborted();
      let lastError: string;
      let limit: Reason | undefined;
      try {
        const answer = await abortable(
          this.bus.request(subject, body(), TIMING.requestTimeoutMs + holdMs),
          signal,
        );
        const parsed = parseAnswer(z.union([Refused, schema]), answer);
        if (!parsed.ok) throw new QuorateError(unreadableAnswer(service, parsed.error));
        const { error: refusal, details } = Refused.safeParse(parsed.value).data ?? {};
        if (!refusal) return parsed.value as z.output<S>;
        if (WORKING_CODES.includes(refusal.code)) {
          onWork?.(refusal);
          await sleep(this.clock, RETRY_BACKOFF.maxMs, signal);
          deadline = this.clock.now() + patienceMs;
          continue;
        }
        if (!TRANSIENT_CODES.includes(refusal.code))
          throw details ? new DetailedError(refusal, details) : new QuorateError(refusal);
        if (LIMIT_CODES.includes(refusal.code)) limit = refusal;
        // A refusal implies that nothing changed, which is certain only if every attempt was refused.
        if (limit && ++limitedAttempts === failures && this.clock.now() >= deadline)
          throw new QuorateError(limit);
        lastError = refusal.message;
      } catch (error) {
        if (!(error instanceof BusError)) throw error;
        if (error.refusal) throw new QuorateError(error.refusal);
        lastError = error.message;
      }
      const outage: Reason = {
        code: 'unreachable',
        message: `no ${service} answers (${lastError})`,
        hint: 'Check that "quorate server" runs on this bus. Running clusters do not depend on it.',
      };
      if (this.clock.now() >= deadline) throw new QuorateError(outage);
      onOutage?.(limit ?? outage);
      await sleep(this.clock, backoffMs(RETRY_BACKOFF, failures, this.random), signal);
    }
  }
}

const unreadableAnswer = (service: string, { message }: Reason): Reason => ({
  code: 'answer-unreadable',
  message: `the ${service}'s answer cannot be read (${message})`,
  hint: 'Check that client and server are the same version of Quorate.',
});
