import * as z from 'zod';
import { hasCode, QuorateError } from '../contracts/errors.ts';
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
    hint: 'It was recreated or lost its tail. Read it again from the start.',
  });

interface PageOptions {
  cluster: string | undefined;
  fromSeq: number;
  follow: boolean;
  signal: AbortSignal;
}

/** Yields events from a projector, page by page, for a caller that may not read the stream itself. */
export async function* readEventPages(
  channel: Channel,
  { cluster, fromSeq, follow, signal }: PageOptions,
): AsyncGenerator<LoggedEvent, void> {
  const subject = cluster === undefined ? subjects.queryEvents : subjects.queryClusterEvents(cluster);
  const options = { signal, holdMs: HOLD_MS + SCAN_MS, ...(follow && { patienceMs: Infinity }) };
  let endSeq: number | undefined;
  for (let after = fromSeq - 1; endSeq === undefined || after < endSeq; ) {
    const body = { after, limit: LIMITS.pageEvents, timeoutMs: follow ? HOLD_MS : 0 };
    const answer = await channel
      .request('projector', subject, () => body, PageAnswer, options)
      .catch((error) => {
        if (!hasCode(error, 'beyond-log')) throw error;
        if (endSeq !== undefined) throw logRewound();
      });
    if (!answer) {
      // The log has yet to reach `fromSeq`.
      if (!follow) return;
      await sleep(channel.clock, TIMING.sweepMs, signal);
      continue;
    }
    const { events, next, seq } = answer.data;
    endSeq ??= follow ? Infinity : seq;
    for (const event of events) if (event.seq <= endSeq) yield event as unknown as LoggedEvent;
    after = next ?? seq;
  }
}
