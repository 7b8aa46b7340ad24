import { randomBytes } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { appendFile, mkdir, readdir, stat, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { messageOf } from '../../contracts/errors.ts';
import { fieldsOf, messageWith } from './protobuf.ts';
import { RECORD, recordsIn, WalEncoder, type WalRecord } from './wal.ts';

/** Small enough that the agent's other loops get their turn between two. */
const CHUNK_BYTES = 256 * 1024;
const CONF_CHANGE_ENTRY = 1;
const REMOVE_NODE = 1n;
const ACTIVATE_ALARM = 1;
const CORRUPT_ALARM = 2;

interface Position {
  term: number;
  index: number;
}

/** Reads the index of a raft entry from a file's name, which is `<sequence>-<index>.wal` or `<term>-<index>.snap`. */
export const indexOf = (name: string): number => Number.parseInt(name.slice(17, 33), 16);

/** Encodes the request that raises a CORRUPT alarm for this id, exactly as etcd writes it into its raft log. */
export const encodeFenceRequest = (id: string): Buffer =>
  messageWith(ACTIVATE_ALARM, BigInt(`0x${id}`), CORRUPT_ALARM);

const walOf = (dataFolder: string): string => join(dataFolder, 'member', 'wal');

/** Oldest first. */
export async function filesOf(dataFolder: string): Promise<string[]> {
  const names = (await readdir(walOf(dataFolder))).filter((name) => name.endsWith('.wal'));
  return names.sort().map((name) => join(walOf(dataFolder), name));
}

export async function* batchesOf(file: string, signal?: AbortSignal): AsyncGenerator<WalRecord[]> {
  try {
    yield* recordsIn(createReadStream(file, { highWaterMark: CHUNK_BYTES, signal }));
  } catch (error) {
    throw new Error(`${file}: ${messageOf(error)}`, { cause: error });
  }
}

export const numberIn = (message: Buffer | undefined, field: number): number =>
  Number((message && fieldsOf(message)?.get(field)) ?? 0);

/** The last record of each type. An entry replaces all from its index on, so the last one written ends the log. */
type Latest = Map<number, Buffer>;

/** A member that had fallen far behind was sent a snapshot, which then stands for its whole log. */
function endOf(latest: Latest): Position {
  const [entry, snapshot] = [latest.get(RECORD.entry), latest.get(RECORD.snapshot)];
  const logged = { term: numberIn(entry, 2), index: numberIn(entry, 3) };
  const sent = { term: numberIn(snapshot, 2), index: numberIn(snapshot, 1) };
  return (sent.term - logged.term || sent.index - logged.index) > 0 ? sent : logged;
}

/** Where a member's raft log ends. It reads back from the newest file only as far as it must. */
export async function positionIn(dataFolder: string): Promise<Position> {
  let latest: Latest = new Map();
  for (const file of (await filesOf(dataFolder)).reverse()) {
    const own: Latest = new Map();
    for await (const batch of batchesOf(file)) for (const { type, data } of batch) own.set(type, data);
    latest = new Map([...own, ...latest]);
    if (latest.has(RECORD.entry)) break;
  }
  return endOf(latest);
}

/** Changes whenever the log does. */
export async function stampOf(dataFolder: string): Promise<string> {
  const newest = (await filesOf(dataFolder)).at(-1) ?? walOf(dataFolder);
  const { ino, mtimeNs } = await stat(newest, { bigint: true });
  return `${newest} ${ino} ${mtimeNs}`;
}

/** A member that replays its own removal exits there, so that entry becomes an empty one. */
function withoutRemovalOf(memberId: bigint, entry: Buffer): Buffer {
  // An entry opens with its type, which spares nearly all of them a full parse.
  const change = entry[1] === CONF_CHANGE_ENTRY ? fieldsOf(entry)?.get(4) : undefined;
  const fields = Buffer.isBuffer(change) ? fieldsOf(change) : undefined;
  if (fields?.get(2) !== REMOVE_NODE || fields.get(3) !== memberId) return entry;
  return messageWith(0, numberIn(entry, 2), numberIn(entry, 3));
}

/**
 * Copies a stopped member's raft log into another data folder, for etcd to replay with `--force-new-cluster`.
 *
 * All its entries are marked as committed. etcd would drop those past the commit index on disk, which lags: the
 * member hears of a commit only after the client has, and does not sync it. It is also given a cluster id of its own,
 * because etcd dials its old peers until it has replayed their removal, and they must take it for a stranger.
 */
export async function copyLogForReplay(
  from: string,
  to: string,
  memberId: string,
  signal: AbortSignal,
): Promise<void> {
  const self = BigInt(`0x${memberId}`);
  const metadata = messageWith(self, randomBytes(8).readBigUInt64BE());
  const encoder = new WalEncoder();
  const latest: Latest = new Map();
  const rewrite = ({ type, data }: WalRecord): Buffer => {
    latest.set(type, data);
    if (type === RECORD.metadata) return encoder.encode({ type, data: metadata });
    return encoder.encode({ type, data: type === RECORD.entry ? withoutRemovalOf(self, data) : data });
  };
  async function* rewritten(file: string) {
    for await (const batch of batchesOf(file, signal)) yield Buffer.concat(batch.map(rewrite));
  }

  await mkdir(walOf(to), { recursive: true, mode: 0o700 });
  let copy = walOf(to);
  for (const file of await filesOf(from)) {
    copy = join(walOf(to), basename(file));
    await writeFile(copy, rewritten(file), { mode: 0o600 });
  }
  const { term, index } = endOf(latest);
  const state = messageWith(Math.max(term, numberIn(latest.get(RECORD.state), 1)), 0, index);
  await appendFile(copy, encoder.encode({ type: RECORD.state, data: state }));
}
