// Transfers snapshots over the bus as numbered chunks, with retries and a sliding window.

import type { z } from 'zod';
import { type Bus, BusError } from '../bus/bus.ts';
import { QuorateError, type Reason, Refused } from '../contracts/errors.ts';
import { parseAnswer } from '../contracts/later.ts';
import { parseBody } from '../contracts/parse.ts';
import { TIMING } from '../contracts/timing.ts';
import { CHUNK_MARK, TRANSFER } from '../contracts/transfer.ts';
import { abortable, childOf } from '../runtime/abort.ts';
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
const PASSING = ['busy', 'log-unavailable'];

export const framed = (chunk: Uint8Array): Uint8Array => Buffer.concat([Uint8Array.of(CHUNK_MARK), chunk]);

const textOf = (bytes: Uint8Array): string => new TextDecoder().decode(bytes);

const garbled = (why: string) =>
  new QuorateError({
    code: 'answer-unreadable',
    message: `an answer in the transfer of a snapshot cannot be read (${why})`,
    hint: 'Check that both ends run the same version of Quorate.',
  });

/** Repeats a request until it is answered or patience runs out. It throws a permanent refusal. */
async function persist(line: TransferContext, peer: TransferTarget, body: unknown): Promise<Uint8Array> {
  const { bus, clock, random, signal } = line;
  const deadline = clock.now() + (peer.patienceMs ?? TRANSFER.patienceMs);
  for (let failures = 1; ; failures++) {
    signal.throwIfAborted();
    let trouble: string;
    try {
      const answer = await abortable(bus.requestBytes(peer.subject, body, TRANSFER.chunkTimeoutMs), signal);
      const refusal = answer[0] === CHUNK_MARK ? undefined : parseBody(Refused, textOf(answer), Infinity);
      if (!refusal?.ok) return answer;
      if (!PASSING.includes(refusal.value.error.code)) throw new QuorateError(refusal.value.error);
      trouble = refusal.value.error.message;
    } catch (error) {
      if (!(error instanceof BusError)) throw error;
      if (error.refusal) throw new QuorateError(error.refusal);
      trouble = error.message;
    }
    if (clock.now() >= deadline) throw new QuorateError(peer.silent(trouble));
    await sleep(clock, backoffMs(TIMING.outageBackoff, failures, random), signal);
  }
}

export async function ask<S extends z.ZodType>(
  line: TransferContext,
  peer: TransferTarget,
  body: unknown,
  schema: S,
): Promise<z.output<S>> {
  const answer = parseAnswer(schema, textOf(await persist(line, peer, body)));
  if (answer.ok) return answer.value;
  throw garbled(answer.error.message);
}

/**
 * Runs `work` for each index below `count`, several at a time, and yields the results in order. The window shrinks
 * while calls are slow, and no call starts while the consumer is busy.
 */
export async function* windowed<T>(
  line: TransferContext,
  count: number,
  work: (index: number, from: number, line: TransferContext) => Promise<T>,
): AsyncGenerator<T, void> {
  const { clock } = line;
  const ending = childOf(line.signal);
  const underWay: Promise<{ value: T } | { error: unknown }>[] = [];
  let width = 1;
  const start = async (index: number, from: number) => {
    const startedAt = clock.now();
    try {
      const value = await work(index, from, { ...line, signal: ending.signal });
      const quick = clock.now() - startedAt < TRANSFER.queueingMs;
      width = quick ? Math.min(TRANSFER.window, width + 1) : Math.max(1, width - 1);
      return { value };
    } catch (error) {
      return { error };
    }
  };
  try {
    for (let from = 0; ; from++) {
      while (underWay.length < width && from + underWay.length < count)
        underWay.push(start(from + underWay.length, from));
      const outcome = await underWay.shift();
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
  line: TransferContext,
  peer: TransferTarget,
  request: (chunk: number, from: number) => unknown,
  count = Infinity,
): AsyncGenerator<Uint8Array, void> {
  for await (const answer of windowed(line, count, (chunk, from, own) =>
    persist(own, peer, request(chunk, from)),
  )) {
    if (answer[0] !== CHUNK_MARK) throw garbled('it is no chunk');
    yield answer.subarray(1);
    if (answer.length <= TRANSFER.chunkBytes) return;
  }
}
