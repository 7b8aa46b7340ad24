import { createHash } from 'node:crypto';
import * as z from 'zod';
import { onOutage } from '../../../shared/bus/bus.ts';
import { QuorateError, refuse } from '../../../shared/contracts/errors.ts';
import type { LoggedEvent } from '../../../shared/contracts/log.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import type { Reader } from '../../../shared/domain/access/scope.ts';
import type { Fleet } from '../../../shared/domain/model/fleet.ts';
import { type Clock, sleep } from '../../../shared/runtime/clock.ts';
import type { Projection } from '../projector.ts';
import { HTTP_LIMITS, HTTP_TIMING } from './limits.ts';
import type { Source } from './streams.ts';

/** The last event that a reader has. The events of one decision share a `seq`, and `index` counts them from 0. */
interface Position {
  seq: number;
  index: number;
  /** Distinguishes the event from one at the same position in another log. */
  fingerprint?: string | undefined;
}

/** A position that has been checked against the log from which `fleet` is folded. */
interface Start {
  had: Position;
  id: string;
  fleet: Fleet;
}

/** `41.0` is the first event of entry 41, and `41` is the whole entry. The stream's own ids add a fingerprint. */
export const EventId = z
  .string()
  .regex(/^\d{1,15}(\.\d{1,6}(\.[0-9a-f]{8})?)?$/, 'expected the id of an event, such as 41.0, or a sequence')
  .transform((text): Position => {
    const [seq, index = Infinity, fingerprint] = text.split('.');
    return { seq: Number(seq), index: Number(index), fingerprint };
  });

const REWOUND = refuse({
  code: 'log-rewound',
  message: 'the event log no longer holds events that were read from it',
  hint: 'It was recreated or lost its tail. Read it again from the start.',
});

const computeFingerprint = ({ id }: LoggedEvent): string =>
  createHash('sha256').update(id).digest('hex').slice(0, 8);
const formatEventId = (event: LoggedEvent, index: number): string =>
  `${event.seq}.${index}.${computeFingerprint(event)}`;

/** Checks where a stream resumes. Throws if the log has not reached that position, or holds another event there. */
export async function startAfter({ state, history }: Projection, had: Position): Promise<Start> {
  const refusal = await history.checkReached(had.seq);
  if (refusal) throw new QuorateError(refusal.error);
  const { fleet } = state;
  const entry = (await history.page({ before: had.seq + 1, limit: 1 })).events.toReversed();
  const read = entry.filter(({ seq }, index) => seq < had.seq || index <= had.index);
  const last = read.at(-1);
  const id = last ? formatEventId(last, read.length - 1) : String(had.seq);
  if (had.fingerprint !== undefined && id !== `${had.seq}.${had.index}.${had.fingerprint}`) {
    throw new QuorateError({
      code: 'beyond-log',
      message: `the event log no longer holds the event that was read at ${had.seq}`,
      hint: REWOUND.error.hint,
    });
  }
  return { had, id, fleet };
}

function formatMessages(events: LoggedEvent[], had: Position): string {
  let index = 0;
  const messages = events.map((event, at) => {
    index = events[at - 1]?.seq === event.seq ? index + 1 : 0;
    const repeat = event.seq === had.seq && index <= had.index;
    return repeat ? '' : `id: ${formatEventId(event, index)}\ndata: ${JSON.stringify(event)}\n\n`;
  });
  return messages.join('');
}

/** Streams every event after `had`, once each and in order, through any outage of the bus. */
export const eventStream = (
  { state, history }: Projection,
  clock: Clock,
  selection: { cluster: string | undefined; caller: Reader },
  { had, id, fleet }: Start,
): Source =>
  async function* (signal) {
    const whole = had.index === Infinity;
    let after = whole ? had.seq : had.seq - 1;
    // The id is sent first, so that a reader that is disconnected before the first event can resume.
    yield `id: ${id}\n\n`;
    let sentAt = clock.now();
    while (!signal.aborted) {
      const change = state.changed.listen();
      const page = await history
        .page({ ...selection, after, limit: HTTP_LIMITS.page.usual })
        .catch(onOutage(() => sleep(clock, TIMING.sweepMs, signal)));
      if (state.fleet !== fleet) {
        yield `event: rewound\ndata: ${JSON.stringify(REWOUND)}\n\n`;
        return;
      }
      const text = page ? formatMessages(page.events, had) : '';
      if (text !== '' || clock.now() - sentAt >= HTTP_TIMING.keepAliveMs) {
        yield text || ':\n\n';
        sentAt = clock.now();
      }
      if (!page) continue;
      after = page.next ?? page.seq;
      if (page.next === null) await change(TIMING.sweepMs, signal);
    }
  };
