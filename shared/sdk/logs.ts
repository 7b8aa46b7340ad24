import { DetailedError, hasCode, type QuorateError } from '../contracts/errors.ts';
import { LogPage } from '../contracts/etcd-log.ts';
import { subjects } from '../contracts/subjects.ts';
import { TIMING } from '../contracts/timing.ts';
import { sleep } from '../runtime/clock.ts';
import { type Channel, requireName } from './channel.ts';
import type { FollowOptions } from './options.ts';

/** A follower waits for an agent to come back, and for a member that has not left to start. */
const isAwaited = (error: unknown): error is QuorateError =>
  hasCode(error, 'agent-silent') ||
  (error instanceof DetailedError && 'left' in error.details && error.details.left === false);

export interface LogsOptions extends FollowOptions {
  /** How many lines before the end to begin. The default is 1,000. */
  lines?: number | 'all' | undefined;
  /** Waits for new lines, through any outage, until the member has left. */
  follow?: boolean | undefined;
  /** The incarnation of an earlier member on that host. */
  member?: string | undefined;
  /** The `next` of an earlier page, to go on from there. */
  after?: string | undefined;
}

/** Yields the pages of a member's log that say something. Every request names its position, so it can be repeated. */
export async function* readLogs(
  channel: Channel,
  cluster: string,
  host: string,
  options: LogsOptions,
): AsyncGenerator<LogPage, void> {
  const { lines, follow = false, member, signal, onOutage } = options;
  const subject = subjects.logs(requireName('cluster', cluster), requireName('host', host));
  const timing = { signal, onOutage, holdMs: TIMING.logPageMs, ...(follow && { patienceMs: Infinity }) };
  let { after } = options;
  for (;;) {
    let page: LogPage;
    try {
      page = await channel.request(
        'controller',
        subject,
        () => ({ after, lines, follow, member }),
        LogPage,
        timing,
      );
    } catch (error) {
      if (!(follow && isAwaited(error))) throw error;
      onOutage?.(error.toJSON());
      await sleep(channel.clock, TIMING.logHoldMs, signal);
      continue;
    }
    const isLast = !page.more && (page.left || !follow);
    if (page.lines.length > 0 || page.gap || isLast) yield page;
    if (isLast) return;
    after = page.next;
  }
}
