import { Agent, type IncomingMessage } from 'node:http';
import { Agent as SecureAgent } from 'node:https';
import type { Socket } from 'node:net';
import type { SecureContext } from 'node:tls';
import * as z from 'zod';
import { errnoCode, errorMessage } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import type { MemberListEntry } from '../../../shared/contracts/report.ts';
import type { ListedEtcd } from '../../../shared/contracts/survey.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Endpoint, EtcdError, type Versions } from '../../../shared/etcd/client.ts';
import { toHexId } from '../../../shared/etcd/ids.ts';
import { parseMinor } from '../../../shared/etcd/version.ts';
import { afterIdle } from '../../../shared/runtime/idle-timer.ts';
import { fetchText, get, isSecure } from './https.ts';

/** A member list takes a few hundred bytes for each member. A far larger one does not come from etcd. */
const LIST_BYTES = 64 * 1024;

const MemberListResponse = z.array(
  z.object({
    id: z.string().regex(/^\d+$/),
    name: z.string().default(''),
    peerURLs: z.array(z.string()).nullish(),
    clientURLs: z.array(z.string()).nullish(),
    isLearner: z.boolean().default(false),
  }),
);

/** Reads the member list that a peer port gives. Returns undefined if the answer is none. */
export async function parseMemberList(response: IncomingMessage): Promise<ListedEtcd[] | undefined> {
  let body = '';
  for await (const chunk of response) {
    body += chunk;
    if (body.length > LIST_BYTES) return undefined;
  }
  // The ids are bare 64-bit numbers, which JSON.parse would round.
  const list = parseBody(MemberListResponse, body.replace(/([{,]"id":)(\d+)/g, '$1"$2"'), Infinity);
  if (!list.ok) return undefined;
  return list.value.map(({ id, name, peerURLs, clientURLs, isLearner }) => ({
    id: toHexId(id),
    name,
    peerUrls: peerURLs ?? [],
    clientUrls: clientURLs ?? [],
    learner: isLearner,
  }));
}

async function readMemberList(
  response: IncomingMessage,
  { clusterId, peerUrl }: Endpoint,
): Promise<MemberListEntry[]> {
  const claimed = response.headers['x-etcd-cluster-id'];
  if (response.statusCode !== 200 || claimed !== clusterId) {
    throw new EtcdError('stranger', `${peerUrl} answers, but not as a member of cluster ${clusterId}`);
  }
  const list = await parseMemberList(response);
  if (!list) throw new EtcdError('stranger', `${peerUrl} answers with no member list`);
  return list.map(({ id, name, peerUrls, clientUrls, learner }) => ({
    id,
    name,
    peerUrl: peerUrls[0] ?? '',
    clientUrl: clientUrls[0],
    learner,
  }));
}

const Minor = z.string().transform(parseMinor).pipe(z.number());

/** etcd lacks some of these versions, or has not decided them yet. */
const VersionResponse = z.object({
  etcdserver: Minor,
  etcdcluster: Minor.optional().catch(undefined),
  storage: Minor.optional().catch(undefined),
});

export async function fetchVersions(peerUrl: string, tls: SecureContext | undefined): Promise<Versions> {
  const body = await fetchText(`${peerUrl}/version`, tls);
  const { etcdserver, etcdcluster, storage } = VersionResponse.parse(JSON.parse(body));
  return { server: etcdserver, cluster: etcdcluster, storage };
}

/** Asks members for their member list on the peer port, which, unlike the client port, answers without a quorum. */
export class PeerPorts {
  /** The connections are kept open, because one that closes is the first sign that a member has died. */
  readonly #plain = new Agent({ keepAlive: true, maxFreeSockets: 1 });
  readonly #secure = new SecureAgent({ keepAlive: true, maxFreeSockets: 1, maxCachedSessions: 0 });
  readonly #watched = new WeakSet<Socket>();
  readonly #listeners = new Set<() => void>();

  constructor() {
    // The pool itself closes a connection that it has no room for, and that says nothing about the member.
    for (const agent of [this.#plain, this.#secure])
      agent.on('free', (socket: Socket) =>
        socket.destroyed ? this.#watched.delete(socket) : this.#watch(socket),
      );
  }

  async list(to: Endpoint, tls: SecureContext | undefined): Promise<MemberListEntry[]> {
    const agent = isSecure(to.peerUrl) ? this.#secure : this.#plain;
    const request = get(`${to.peerUrl}/members`, tls, { agent });
    const cancel = afterIdle(TIMING.greetTimeoutMs, () => request.destroy(new Error('no answer in time')));
    try {
      const response = await new Promise<IncomingMessage>((resolve, reject) =>
        request.on('response', resolve).on('error', reject),
      );
      return await readMemberList(response, to);
    } catch (error) {
      request.destroy();
      if (error instanceof EtcdError) throw error;
      const unresolved = ['ENOTFOUND', 'EAI_AGAIN'].includes(errnoCode(error) ?? '');
      throw new EtcdError(
        unresolved ? 'unresolved' : 'unreachable',
        `${to.peerUrl}: ${errorMessage(error) || errnoCode(error)}`,
      );
    } finally {
      cancel();
    }
  }

  #watch(socket: Socket): void {
    if (this.#watched.has(socket)) return;
    this.#watched.add(socket);
    // Node 26 does not emit 'end' for a connection in the pool, so this listens for 'close'.
    socket.once('close', () => {
      if (!this.#watched.has(socket)) return;
      // The listeners run once the pool has dropped the dead connection, so that the next probe dials a new one.
      for (const listener of this.#listeners) setImmediate(listener);
    });
  }

  onHangUp(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  close(): void {
    this.#listeners.clear();
    this.#plain.destroy();
    this.#secure.destroy();
  }
}
