// Transfers snapshots over the bus as numbered chunks, with retries and a sliding window.

import type { z } from 'zod';
import { type Bus, BusError } from '../bus/bus.ts';
import { QuorateError, type Reason, Refused } from '../contracts/errors.ts';
import { parseAnswer } from '../contracts/later.ts';
import { parseBody } from '../contracts/parse.ts';
import { TIMING } from '../contracts/timing.ts';
import { CHUNK_MARK, TRANSFER } from '../contracts/transfer.ts';
import { abortable, childController } from '../runtime/abort.ts';
import { type Clock, sleep } from '../runtime/clock.ts';
import { backoffMs, type Random } from '../runtime/random.ts';

export interface TransferContext {
  bus: Bus;
  clock: Clock;
  random: Random;
  signal: AbortSignal;
}

/** The other end of a transfer, and the reason to give if it stops answering. */
export interface TransferTarget {
  subject: string;
  silent(why: string): Reason;
  /** How long to keep retrying. The default is {@link TRANSFER.patienceMs}. */
  patienceMs?: number | undefined;
}

/** The codes of temporary refusals, which are retried. */
const TEMPORARY_REFUSALS = ['busy', 'log-unavailable', 'snapshot-fetching'];

export const frameChunk = (chunk: Uint8Array): Uint8Array =>
  Buffer.concat([Uint8Array.of(CHUNK_MARK), chunk]);

const decodeText = (bytes: Uint8Array): string => new TextDecoder().decode(bytes);

const unreadableAnswer = (why: string) =>
  new QuorateError({
    code: 'answer-unreadable',
    message: `an answer in the transfer of a snapshot cannot be read (${why})`,
    hint: 'Check that both ends run the same version of Quorate.',
  });

/** Repeats a request until it is answered or patience runs out. It throws a permanent refusal. */
async function requestWithRetry(
  context: TransferContext,
  target: TransferTarget,
  body: unknown,
): Promise<Uint8Array> {
  const { bus, clock, random, signal } = context;
  const patienceMs = target.patienceMs ?? TRANSFER.patienceMs;
  let deadline = clock.now() + patienceMs;
  for (let failures = 1; ; failures++) {
    signal.throwIfAborted();
    let failure: string;
    try {
      const answer = await abortable(bus.requestBytes(target.subject, body, TRANSFER.chunkTimeoutMs), signal);
      const refusal = answer[0] === CHUNK_MARK ? undefined : parseBody(Refused, decodeText(answer), Infinity);
      if (!refusal?.ok) return answer;
      if (!TEMPORARY_REFUSALS.includes(refusal.value.error.code)) throw new QuorateError(refusal.value.error);
      // A server that is fetching a large snapshot from its bucket is slow, and not silent.
      if (refusal.value.error.code === 'snapshot-fetching') deadline = clock.now() + patienceMs;
      failure = refusal.value.error.message;
    } catch (error) {
      if (!(error instanceof BusError)) throw error;
      if (error.refusal) throw new QuorateError(error.refusal);
      failure = error.message;
    }
    if (clock.now() >= deadline) throw new QuorateError(target.silent(failure));
    await sleep(clock, backoffMs(TIMING.outageBackoff, failures, random), signal);
  }
}

export async function ask<S extends z.ZodType>(
  context: TransferContext,
  target: TransferTarget,
  body: unknown,
  schema: S,
): Promise<z.output<S>> {
  const answer = parseAnswer(schema, decodeText(await requestWithRetry(context, target, body)));
  if (answer.ok) return answer.value;
  throw unreadableAnswer(answer.error.message);
}

/**
 * Runs `work` for each index below `count`, several at a time, and yields the results in order. The window shrinks
 * while calls are slow, and no call starts while the consumer is busy.
 */
export async function* windowed<T>(
  context: TransferContext,
  count: number,
  work: (index: number, from: number, context: TransferContext) => Promise<T>,
): AsyncGenerator<T, void> {
  const { clock } = context;
  const ending = childController(context.signal);
  const inFlight: Promise<{ value: T } | { error: unknown }>[] = [];
  let width = 1;
  const start = async (index: number, from: number) => {
    const startedAt = clock.now();
    try {
      const value = await work(index, from, { ...context, signal: ending.signal });
      const quick = clock.now() - startedAt < TRANSFER.queueingMs;
      width = quick ? Math.min(TRANSFER.window, width + 1) : Math.max(1, width - 1);
      return { value };
    } catch (error) {
      return { error };
    }
  };
  try {
    for (let from = 0; ; from++) {
      while (inFlight.length < width && from + inFlight.length < count)
        inFlight.push(start(from + inFlight.length, from));
      const outcome = await inFlight.shift();
      if (!outcome) return;
      if ('error' in outcome) throw outcome.error;
      yield outcome.value;
    }
  } finally {
    ending.abort();
  }
}

/** Requests chunks until one is short. `from` is the first chunk that has not been consumed. */
export async function* pull(
  context: TransferContext,
  target: TransferTarget,
  request: (chunk: number, from: number) => unknown,
  count = Infinity,
): AsyncGenerator<Uint8Array, void> {
  for await (const answer of windowed(context, count, (chunk, from, own) =>
    requestWithRetry(own, target, request(chunk, from)),
  )) {
    if (answer[0] !== CHUNK_MARK) throw unreadableAnswer('it is no chunk');
    yield answer.subarray(1);
    if (answer.length <= TRANSFER.chunkBytes) return;
  }
}
