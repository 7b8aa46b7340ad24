import type { SecureClientSessionOptions } from 'node:http2';
import { ExponentialBackoff, handleWhen, type IPolicy, noop, retry, wrap } from 'cockatiel';
import { isInterruptedRead } from './etcd-calls.ts';
import { Readiness } from './etcd-readiness.ts';

/**
 * The retries take about 2 s in all, which covers a change of leader. The caller has to wait out a longer outage
 * itself.
 */
const RETRIES = { maxAttempts: 12, initialDelay: 10, maxDelay: 250 };
/** A watch is refused for as long as there is no leader. By default etcd3 would then wait up to 30 s to open it again. */
const WATCH_DELAYS = { initialDelay: 100, maxDelay: 1000 };

/** This is thrown instead of making a call, so that etcd3 tries the next endpoint. */
class NotServingError extends Error {
  override readonly name = 'NotServingError';
}

/** A member without a leader gives this error to a call that requires one, before it does anything with the call. */
const NO_LEADER = /\b14 UNAVAILABLE: etcdserver: no leader/;

/**
 * These errors prove that a call has had no effect. Any other, such as a timeout or a dropped connection, may come
 * after a write was committed. etcd3 drops gRPC's code and details, so only the text tells them apart.
 */
const WITHOUT_EFFECT = [
  // gRPC never sent the call, or the server refused its stream unread.
  /\b14 UNAVAILABLE: (No connection established|Name resolution failed|Channel closed before call started|Stream refused by server)/,
  // A leader that is handing over refuses a write before it enters the log.
  /\b2 UNKNOWN: raft proposal dropped/,
  // etcd gives this only to a read that waited for the old leader.
  /\b14 UNAVAILABLE: etcdserver: leader changed/,
  NO_LEADER,
];

/** After one of these errors a member may be frozen or gone, although its connections are still open. */
const NO_ANSWER = /\b(4 DEADLINE_EXCEEDED|14 UNAVAILABLE): (?!etcdserver: )/;

const hadNoEffect = (error: Error): boolean =>
  error instanceof NotServingError || WITHOUT_EFFECT.some((pattern) => pattern.test(error.message));

/** etcd takes 7 s to give up on a read, so such a read is sent only once more. */
const isTimedOutRead = (error: Error): boolean =>
  isInterruptedRead(error) && error.message.includes('etcdserver: request timed out');

const isRepeatable = (error: Error): boolean =>
  hadNoEffect(error) || (isInterruptedRead(error) && !isTimedOutRead(error));

function createHostPolicy(host: string, readiness: Readiness): IPolicy {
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
        if (error instanceof Error && NO_ANSWER.test(error.message)) readiness.disconnect(host);
        if (error instanceof Error && NO_LEADER.test(error.message)) readiness.noteNoLeader(host);
        throw error;
      }
    },
  };
}

/**
 * Replaces etcd3's own policies. Those send any failed call again, so that a write can be applied twice. They also
 * avoid a member for 5 s after it has stopped, so that a rolling restart leaves the client with no member to call.
 */
export function createFaultHandling(tls: SecureClientSessionOptions | undefined) {
  const readiness = new Readiness(tls);
  const { maxAttempts, ...delays } = RETRIES;
  return {
    global: wrap(
      retry(handleWhen(isTimedOutRead), { maxAttempts: 1 }),
      retry(handleWhen(isRepeatable), { maxAttempts, backoff: new ExponentialBackoff(delays) }),
    ),
    host: (host: string) => createHostPolicy(host, readiness),
    watchBackoff: new ExponentialBackoff(WATCH_DELAYS).next(),
  };
}
