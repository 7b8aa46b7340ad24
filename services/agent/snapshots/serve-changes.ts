import type { Message } from '../../../shared/bus/bus.ts';
import { FeedRequest } from '../../../shared/contracts/changes.ts';
import { errorMessage, QuorateError, refuse } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TRANSFER } from '../../../shared/contracts/transfer.ts';
import { type Endpoint, EtcdError } from '../../../shared/etcd/client.ts';
import { changesUnread } from '../../../shared/reasons/changes.ts';
import { frameChunk } from '../../../shared/transfer/chunks.ts';
import type { AgentDeps } from '../deps.ts';
import { ChangeFeed, readCurrentRevision } from './change-feed.ts';

/** Returns a member that runs on this host, with the incarnation of its cluster. */
type FindMember = (member: string) => { endpoint: Endpoint; incarnation: string } | undefined;

/** Lets the control plane pull changes from this run of the agent. Returns a function that stops serving. */
export function serveChanges(deps: AgentDeps, boot: string, findMember: FindMember): () => void {
  const { bus, clock, machine } = deps;
  const feeds = new Map<string, { feed: ChangeFeed; cancelExpiry: () => void }>();
  const failed = (why: string) => new QuorateError(changesUnread(machine.host, why));

  function requireMember(member: string) {
    const found = findMember(member);
    if (!found) throw failed('its member is not running');
    return found;
  }

  function close(id: string): void {
    feeds.get(id)?.cancelExpiry();
    feeds.get(id)?.feed.close();
    feeds.delete(id);
  }

  function findFeed(request: Extract<FeedRequest, { do: 'next' | 'read' }>): ChangeFeed {
    const known = feeds.get(request.feed);
    known?.cancelExpiry();
    if (known) return known.feed;
    if (request.do === 'read') throw failed('the server had stopped asking for them');
    const { endpoint, incarnation } = requireMember(request.member);
    return new ChangeFeed(deps, endpoint, incarnation, request.after);
  }

  async function answer(request: FeedRequest): Promise<unknown> {
    if (request.do === 'close') return close(request.feed);
    if (request.do === 'revision')
      return { ok: true, revision: await readCurrentRevision(deps, requireMember(request.member).endpoint) };
    const feed = findFeed(request);
    feeds.set(request.feed, {
      feed,
      cancelExpiry: clock.after(TRANSFER.patienceMs, () => close(request.feed)),
    });
    if (request.do === 'next') return feed.next();
    const start = request.chunk * TRANSFER.chunkBytes;
    return frameChunk(feed.batch.subarray(start, start + TRANSFER.chunkBytes));
  }

  function toRefusal(error: unknown) {
    if (error instanceof EtcdError && error.reason) return refuse(error.reason);
    return refuse((error instanceof QuorateError ? error : failed(errorMessage(error))).toJSON());
  }

  const unsubscribe = bus.subscribe(
    subjects.readChanges(machine.host, boot),
    async ({ body, reply }: Message) => {
      const request = parseBody(FeedRequest, body);
      const result = request.ok ? await answer(request.value).catch(toRefusal) : request;
      if (result) reply(result);
    },
  );
  return () => {
    unsubscribe();
    for (const id of [...feeds.keys()]) close(id);
  };
}
