import type { IMemberListRequest, IRangeRequest, IRequestOp, ITxnRequest } from 'etcd3';

interface Metadata {
  clone(): Metadata;
  set(key: string, value: string): void;
}

/** What gRPC shows of a call just before it sends it. A stream has no `argument` and no `callback`. */
interface Call {
  methodDefinition: { path: string };
  metadata: Metadata;
  argument?: IRangeRequest & ITxnRequest & IMemberListRequest;
  callback?: ((error: Error | null, answer?: unknown) => void) | undefined;
}

/** The methods that change nothing, whatever their request says. */
const READS =
  /\/(Range|LeaseTimeToLive|LeaseLeases|MemberList|Status|Hash|HashKV|AuthStatus|(User|Role)(Get|List))$/;
/** The methods that a member always answers by itself. */
const LOCAL = /\/(LeaseLeases|Status|Hash|HashKV|Defragment|Snapshot)$/;

/** The errors with which a call ends when its member stops, or cannot finish it. */
const INTERRUPTED =
  /^(1 CANCELLED|14 UNAVAILABLE|13 INTERNAL: .*RST_STREAM|2 UNKNOWN: (context canceled|raft: stopped))/;

/** etcd3 shows its policies nothing of a call but the text of its error, so this is added to that text. */
const ONLY_READ = ' (the call was a read)';

export const isInterruptedRead = (error: Error): boolean => error.message.endsWith(ONLY_READ);

const isRange = (op: IRequestOp): boolean => !(op.request_put || op.request_delete_range || op.request_txn);

/** The operations of a transaction. It is undefined for any other call. */
const operationsOf = ({ methodDefinition: { path }, argument }: Call): IRequestOp[] | undefined =>
  path.endsWith('/Txn') ? [...(argument?.success ?? []), ...(argument?.failure ?? [])] : undefined;

const isRead = (call: Call): boolean =>
  operationsOf(call)?.every(isRange) ?? READS.test(call.methodDefinition.path);

function needsLeader(call: Call): boolean {
  const { path } = call.methodDefinition;
  if (path.endsWith('/Range')) return !call.argument?.serializable;
  if (path.endsWith('/MemberList')) return Boolean(call.argument?.linearizable);
  return operationsOf(call)?.some((op) => !op.request_range?.serializable) ?? !LOCAL.test(path);
}

/**
 * Runs before each call. A member that is cut off from its peers lets calls time out and watches fall silent, unless
 * they ask for a leader. Then it refuses a call before it looks at it, and ends a stream.
 */
export function prepareCall(call: Call): Call {
  // With a password, etcd3 gives all calls the same metadata.
  const metadata = call.metadata.clone();
  if (needsLeader(call)) metadata.set('hasleader', 'true');
  const { callback } = call;
  if (!callback || !isRead(call)) return { ...call, metadata };
  return {
    ...call,
    metadata,
    callback(error, answer) {
      if (error && INTERRUPTED.test(error.message)) error.message += ONLY_READ;
      callback(error, answer);
    },
  };
}
