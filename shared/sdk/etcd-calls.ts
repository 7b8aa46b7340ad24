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

/** These methods change nothing, whatever their request says. */
const READS =
  /\/(Range|LeaseTimeToLive|LeaseLeases|MemberList|Status|Hash|HashKV|AuthStatus|(User|Role)(Get|List))$/;
/** A member always answers these methods by itself. */
const LOCAL = /\/(LeaseLeases|Status|Hash|HashKV|Defragment|Snapshot)$/;

/** A call ends with one of these errors when its member stops, or cannot finish it. */
const INTERRUPTED =
  /^(1 CANCELLED|14 UNAVAILABLE|13 INTERNAL: .*RST_STREAM|2 UNKNOWN: (context canceled|raft: stopped))/;

/** etcd3's policies see only the text of a call's error, so this mark is added to that text. */
const ONLY_READ = ' (the call was a read)';

export const isInterruptedRead = (error: Error): boolean => error.message.endsWith(ONLY_READ);

const isRange = (op: IRequestOp): boolean => !(op.request_put || op.request_delete_range || op.request_txn);

/** Lists the operations of a transaction, and returns undefined for any other call. */
const listOperations = ({ methodDefinition: { path }, argument }: Call): IRequestOp[] | undefined =>
  path.endsWith('/Txn') ? [...(argument?.success ?? []), ...(argument?.failure ?? [])] : undefined;

const isRead = (call: Call): boolean =>
  listOperations(call)?.every(isRange) ?? READS.test(call.methodDefinition.path);

function needsLeader(call: Call): boolean {
  const { path } = call.methodDefinition;
  if (path.endsWith('/Range')) return !call.argument?.serializable;
  if (path.endsWith('/MemberList')) return Boolean(call.argument?.linearizable);
  return listOperations(call)?.some((op) => !op.request_range?.serializable) ?? !LOCAL.test(path);
}

/**
 * gRPC runs this before each call. A member that is cut off from its peers lets calls time out and watches fall silent,
 * unless they require a leader. If they do, it refuses a call without acting on it, and ends a stream.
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
