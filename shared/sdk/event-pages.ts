import * as z from 'zod';
import { hasCode, QuorateError, type Reason } from '../contracts/errors.ts';
import { LIMITS } from '../contracts/limits.ts';
import type { LoggedEvent } from '../contracts/log.ts';
import { EventPageShape } from '../contracts/queries.ts';
import { subjects } from '../contracts/subjects.ts';
import { TIMING } from '../contracts/timing.ts';
import { sleep } from '../runtime/clock.ts';
import type { Channel } from './channel.ts';

const PageAnswer = z.object({ ok: z.literal(true), data: EventPageShape });

/** How long a projector holds a request while no event arrives. */
const HOLD_MS = 1000;

/** The first page of a cluster's events may take a scan of the log. */
const SCAN_MS = 10_000;

export const logRewound = (): QuorateError =>
  new QuorateError({
    code: 'log-rewound',
    message: 'the event log no longer holds events that were read from it',
    hint: 'It was recreated or lost its tail, or your rights were narrowed. Read it again from the start.',
  });

interface PageOptions {
  cluster: string | undefined;
  fromSeq: number;
  follow: boolean;
  signal: AbortSignal;
}

/**
 * Repeats a request for a page. A request is lost while a server starts, so the time for a scan is allowed only as
 * attempts time out.
 */
async function requestPage(
  channel: Channel,
  { cluster, follow, signal }: PageOptions,
  after: number,
  onInterruption: () => void,
) {
  const subject = cluster === undefined ? subjects.queryEvents : subjects.queryClusterEvents(cluster);
  const patienceMs = follow ? TIMING.requestTimeoutMs : TIMING.commandPatienceMs;
  let sentAt = 0;
  const body = () => {
    sentAt = channel.clock.now();
    return { after, limit: LIMITS.pageEvents, timeoutMs: follow ? HOLD_MS : 0 };
  };
  const onOutage = ({ code }: Reason) => code === 'unreachable' && onInterruption();
  for (let holdMs = HOLD_MS; ; ) {
    try {
      const options = { signal, holdMs, patienceMs, onOutage };
      return (await channel.request('projector', subject, body, PageAnswer, options)).data;
    } catch (error) {
      if (hasCode(error, 'unreachable')) onInterruption();
      else if (!hasCode(error, 'busy') && !hasCode(error, 'rate-limited')) throw error;
      const mayBeScanning = channel.clock.now() - sentAt > holdMs && holdMs < HOLD_MS + SCAN_MS;
      if (mayBeScanning) holdMs = Math.min(HOLD_MS + SCAN_MS, 2 * holdMs + HOLD_MS);
      else if (!follow) throw error;
    }
  }
}

/**
 * Yields events from a projector, page by page, for a caller that may not read the stream itself. After an interruption
 * it may repeat the events of the last entry.
 */
export async function* readEventPages(
  channel: Channel,
  options: PageOptions,
): AsyncGenerator<LoggedEvent, void> {
  const { fromSeq, follow, signal } = options;
  let endSeq: number | undefined;
  let last = { seq: 0, id: '' };
  let interrupted = false;
  const onInterruption = () => {
    interrupted = true;
  };
  const stopListening = channel.bus.onConnect(onInterruption);
  try {
    for (let after = fromSeq - 1; endSeq === undefined || after < endSeq; ) {
      const page = await requestPage(channel, options, after, onInterruption).catch((error) => {
        if (!hasCode(error, 'beyond-log')) throw error;
        if (endSeq !== undefined) throw logRewound();
      });
      if (!page) {
        // The log has yet to reach `fromSeq`.
        if (!follow) return;
        await sleep(channel.clock, TIMING.sweepMs, signal);
        continue;
      }
      const { events, next, seq } = page;
      endSeq ??= follow ? Infinity : seq;
      // During an interruption the log may have lost its tail and grown again, so the last event is read once more.
      const checkpoint = Math.max(fromSeq, last.seq) - 1;
      const goesBack = interrupted && after > checkpoint;
      interrupted = false;
      if (goesBack) {
        after = checkpoint;
        continue;
      }
      if (after < last.seq && !events.some((it) => it.seq === last.seq && it.id === last.id))
        throw logRewound();
      last = events.at(-1) ?? last;
      for (const event of events) if (event.seq <= endSeq) yield event as unknown as LoggedEvent;
      if (next === null && !follow) return;
      after = next ?? seq;
    }
  } finally {
    stopListening();
  }
}
