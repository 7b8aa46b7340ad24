import type { SecureClientSessionOptions } from 'node:http2';
import { ExponentialBackoff, handleWhen, type IPolicy, noop, retry, wrap } from 'cockatiel';
import { isInterruptedRead } from './etcd-calls.ts';
import { Readiness } from './etcd-readiness.ts';

/** About 2 s in all, which covers a change of leader. A cluster that is away for longer is the caller's to wait for. */
const RETRIES = { maxAttempts: 12, initialDelay: 10, maxDelay: 250 };
/** A watch is refused for as long as there is no leader. By default etcd3 would then wait up to 30 s to open it again. */
const WATCH_DELAYS = { initialDelay: 100, maxDelay: 1000 };

/** Thrown in place of a call, which makes etcd3 take the next endpoint. */
class NotServingError extends Error {
  override readonly name = 'NotServingError';
}

/** A member gives this to a call that asks for a leader, before it does anything with that call. */
const NO_LEADER = /\b14 UNAVAILABLE: etcdserver: no leader/;

/**
 * The errors that prove that a call has had no effect. Any other may come after a write was committed, as a timeout
 * or a dropped connection can. etcd3 drops gRPC's code and details, so only the text tells them apart.
 */
const WITHOUT_EFFECT = [
  // gRPC never sent it, or the server turned its stream away unread.
  /\b14 UNAVAILABLE: (No connection established|Name resolution failed|Channel closed before call started|Stream refused by server)/,
  // A leader that is handing over refuses a write before it enters the log.
  /\b2 UNKNOWN: raft proposal dropped/,
  // etcd gives this only to a read that waited for the old leader.
  /\b14 UNAVAILABLE: etcdserver: leader changed/,
  NO_LEADER,
];

/** The errors after which a member may be frozen or gone, although its connections are still open. */
const NO_ANSWER = /\b(4 DEADLINE_EXCEEDED|14 UNAVAILABLE): (?!etcdserver: )/;

const hadNoEffect = (error: Error): boolean =>
  error instanceof NotServingError || WITHOUT_EFFECT.some((pattern) => pattern.test(error.message));

/** etcd takes 7 s to give up on a read, so such a read is sent only once more. */
const isTimedOutRead = (error: Error): boolean =>
  isInterruptedRead(error) && error.message.includes('etcdserver: request timed out');

const isRepeatable = (error: Error): boolean =>
  hadNoEffect(error) || (isInterruptedRead(error) && !isTimedOutRead(error));

function whileServing(host: string, readiness: Readiness): IPolicy {
  readiness.add(host);
  const { _altReturn, onSuccess, onFailure } = noop;
  return {
    _altReturn,
    onSuccess,
    onFailure,
    async execute(call, signal) {
      if (await readiness.shouldAvoid(host)) throw new NotServingError(`etcd at ${host} does not serve`);
      try {
        return await noop.execute(call, signal);
      } catch (error) {
        if (error instanceof Error && NO_ANSWER.test(error.message)) readiness.distrust(host);
        if (error instanceof Error && NO_LEADER.test(error.message)) readiness.noteNoLeader(host);
        throw error;
      }
    },
  };
}

/**
 * Replaces etcd3's own policies. Those send any failed call again, so that a write can be applied twice, and they shun
 * a member for 5 s after it stopped, so that a rolling restart leaves the client with none.
 */
export function faultHandlingFor(tls: SecureClientSessionOptions | undefined) {
  const readiness = new Readiness(tls);
  const { maxAttempts, ...delays } = RETRIES;
  return {
    global: wrap(
      retry(handleWhen(isTimedOutRead), { maxAttempts: 1 }),
      retry(handleWhen(isRepeatable), { maxAttempts, backoff: new ExponentialBackoff(delays) }),
    ),
    host: (host: string) => whileServing(host, readiness),
    watchBackoff: new ExponentialBackoff(WATCH_DELAYS).next(),
  };
}
