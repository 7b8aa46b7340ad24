import type { Assignment } from '../contracts/assignment.ts';
import type { Reason } from '../contracts/errors.ts';
import type { HeldLogin, Login, LoginVerdict } from '../contracts/login.ts';
import type { EtcdStatus, MemberListEntry } from '../contracts/report.ts';
import type { Alarm } from '../contracts/steps.ts';

/** A call to etcd did not succeed. It may still have taken effect. */
export class EtcdError extends Error {
  override readonly name = 'EtcdError';
  /** `stranger`: something answered, but not the member that was expected there. `denied`: etcd's own auth refused. */
  readonly kind: 'refused' | 'denied' | 'unreachable' | 'unresolved' | 'stranger';
  /** With `denied`: what is wrong with the agent's login. There is none if it only has to log in again. */
  readonly reason: Reason | undefined;

  constructor(kind: EtcdError['kind'], message: string, reason?: Reason) {
    super(message);
    this.kind = kind;
    this.reason = reason;
  }
}

export const isDenied = (error: unknown): error is EtcdError & { kind: 'denied' } =>
  error instanceof EtcdError && error.kind === 'denied';

export const isCompacted = (error: unknown): boolean =>
  error instanceof EtcdError && error.message.includes('has been compacted');

/** What the agent holds for one of its members at the moment of a call. */
export type LoginSource = () => { assignment: Assignment; login?: HeldLogin | undefined };

/** One member, and how to tell it from whatever else may listen on its ports. */
export interface Endpoint {
  host: string;
  id: string;
  clusterId: string;
  clientUrl: string;
  peerUrl: string;
  /** The incarnation of the agent's own member of that cluster, whose certificates it shows. */
  caller: string;
}

export interface Hash {
  hash: string;
  /** The member's newest revision, whichever was hashed. */
  revision: number;
  /** Two hashes can be compared only if this is the same. */
  compactRevision: number;
}

/** One revision, as a watch on all keys gives it. */
export interface Watched {
  revision: number;
  /** etcd already had a later revision when it sent this one. */
  late: boolean;
  /** The events in etcd's own encoding, and the leases that they attach keys to. */
  events: Uint8Array[];
  leases: string[];
}

/** Minor numbers. One that etcd has not decided yet, or does not have, is absent. */
export interface Versions {
  /** That of the program. */
  server: number;
  /** That by which the members speak to each other. The leader sets it, a few seconds after they all can. */
  cluster?: number | undefined;
  /** That of the member's own files, which follows the cluster's. It came with 3.6. */
  storage?: number | undefined;
}

/**
 * How far a new client got: the name has no address, no TCP connection came about, the connection was refused, the TLS
 * handshake failed, the request got no answer, or another etcd answered.
 */
export type ClientFailureCause =
  'unresolved' | 'dropped' | 'refused' | 'handshake' | 'unanswered' | 'stranger';

/** The calls that an agent makes. Each takes effect at most once, has a deadline or a signal, and throws {@link EtcdError}. */
export interface Etcd {
  /** Says where the calls of this `caller` find their login, in case etcd's own auth asks for one. */
  useLogin(caller: string, source: LoginSource): void;
  /** Tries a login, which needs a voter and a quorum. */
  checkLogin(through: Endpoint, login: Login): Promise<LoginVerdict>;
  /** The ids that a member lists on its peer port, which answers with no quorum. */
  probePeer(to: Endpoint): Promise<string[]>;
  /** Asks for a member's status on a new connection, which needs no quorum. Returns why that failed, and never throws. */
  probeClient(to: Endpoint): Promise<ClientFailureCause | undefined>;
  /** The peer URL that a member lists for the member `id`. It dials the advertised URL, even if that is this host's own. */
  listedUrl(through: Endpoint, id: string): Promise<string | undefined>;
  /** The ids of the peers to which a member has a connection. One that died silently stays among them for seconds. */
  activePeers(of: Endpoint): Promise<string[]>;
  /** Calls back when a peer port that was greeted closes its connection: the first sign of a dead process. */
  onHangUp(listener: () => void): () => void;
  status(of: Endpoint): Promise<EtcdStatus>;
  /**
   * A linearizable read: it proves that the member is a voter, in touch with a quorum, and up to date. etcd's auth
   * refuses a read only after all that, so a refusal is proof too. The result is then what is wrong with the login.
   */
  read(through: Endpoint): Promise<Reason | undefined>;
  /** The member's own copy of the list, which is current only straight after a `read`. It needs no login. */
  members(through: Endpoint): Promise<MemberListEntry[]>;
  addLearner(through: Endpoint, peerUrl: string): Promise<void>;
  promote(through: Endpoint, id: string): Promise<void>;
  remove(through: Endpoint, id: string): Promise<void>;
  updatePeer(through: Endpoint, id: string, peerUrl: string): Promise<void>;
  /** Commits a raft entry that changes nothing. etcd stores how far its log is committed only along with an entry. */
  flush(through: Endpoint): Promise<void>;
  moveLeader(leader: Endpoint, toId: string): Promise<void>;
  /**
   * Opens a watch, and returns a function that ends it. An etcd that is told to stop closes its client port at once,
   * but from 3.5.18 on it goes on voting while a watch is open, for up to its request timeout of 7 s.
   */
  openWatch(member: Endpoint): Promise<() => void>;
  /** It asks the peer port, which answers with no quorum and no login. */
  versions(of: Endpoint): Promise<Versions>;
  /** Validates and enables a downgrade to this minor version. It is no error if that has been done. */
  enableDowngrade(through: Endpoint, minor: number): Promise<void>;
  /** It is no error if none is enabled. */
  cancelDowngrade(through: Endpoint): Promise<void>;
  /** The member's database and its SHA-256. */
  snapshot(of: Endpoint, signal: AbortSignal): AsyncIterable<Uint8Array>;
  /** Yields every revision from `revision` on. It ends as soon as the member begins to stop, which it would delay. */
  watch(of: Endpoint, revision: number, signal: AbortSignal): AsyncIterable<Watched[]>;
  /** The seconds for which a lease was granted, or undefined if it has ended. */
  leaseTtl(through: Endpoint, id: string): Promise<number | undefined>;
  /** A number that rises with each change of a user or a role. It needs no login, and early releases of 3.4 lack it. */
  authRevision(of: Endpoint): Promise<number | undefined>;
  /** Drops all history before `revision`. It is no error if that has been done. */
  compact(through: Endpoint, revision: number, signal: AbortSignal): Promise<void>;
  /** Rewrites this one member's database. It serves no client meanwhile, and goes on if `signal` aborts. */
  defragment(member: Endpoint, signal: AbortSignal): Promise<void>;
  /** Hashes this one member's keys and values up to `revision`, or with 0 its newest. It serves no client meanwhile. */
  hash(member: Endpoint, revision: number, signal: AbortSignal): Promise<Hash>;
  /** Clears the alarm, by default NOSPACE, that was raised for the member `id`. */
  disarm(through: Endpoint, id: string, alarm?: Alarm): Promise<void>;
  /** Raises a CORRUPT alarm for `id`. While there is one, no member of the cluster takes a write. */
  fence(through: Endpoint, id: string): Promise<void>;
}

/** The result of a call, or its error as a value. */
export async function orError<T>(call: Promise<T>): Promise<T | EtcdError> {
  try {
    return await call;
  } catch (error) {
    if (error instanceof EtcdError) return error;
    throw error;
  }
}

/**
 * Reads through all of `voters` at once, and resolves as soon as `needed` have answered or no more can.
 * A frozen voter so delays nothing unless it matters.
 */
export function firstToAnswer<E extends Endpoint>(etcd: Etcd, voters: E[], needed: number): Promise<E[]> {
  return new Promise((resolve, reject) => {
    const answered: E[] = [];
    const reads = voters.map(async (voter) => {
      if (!((await orError(etcd.read(voter))) instanceof EtcdError)) answered.push(voter);
      if (answered.length >= needed) resolve([...answered]);
    });
    Promise.all(reads).then(() => resolve(answered), reject);
  });
}
