import { randomBytes } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { appendFile, mkdir, readdir, stat, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { errorMessage } from '../../contracts/errors.ts';
import { decodeFields, encodeFields } from './protobuf.ts';
import { RECORD, readRecords, WalEncoder, type WalRecord } from './wal.ts';

/** A chunk is small enough that reading it does not hold up the agent's other loops. */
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
export const parseFileIndex = (name: string): number => Number.parseInt(name.slice(17, 33), 16);

/** Encodes the request that raises a CORRUPT alarm for this id, exactly as etcd writes it into its raft log. */
export const encodeFenceRequest = (id: string): Buffer =>
  encodeFields(ACTIVATE_ALARM, BigInt(`0x${id}`), CORRUPT_ALARM);

const walFolder = (dataFolder: string): string => join(dataFolder, 'member', 'wal');

/** Lists the files of a member's raft log, with the oldest first. */
export async function listWalFiles(dataFolder: string): Promise<string[]> {
  const names = (await readdir(walFolder(dataFolder))).filter((name) => name.endsWith('.wal'));
  return names.sort().map((name) => join(walFolder(dataFolder), name));
}

export async function* readBatches(file: string, signal?: AbortSignal): AsyncGenerator<WalRecord[]> {
  try {
    yield* readRecords(createReadStream(file, { highWaterMark: CHUNK_BYTES, signal }));
  } catch (error) {
    throw new Error(`${file}: ${errorMessage(error)}`, { cause: error });
  }
}

export const readNumber = (message: Buffer | undefined, field: number): number =>
  Number((message && decodeFields(message)?.get(field)) ?? 0);

/**
 * The last record of each type. An entry replaces all entries from its index on, so the last one written ends the log.
 */
type LastRecords = Map<number, Buffer>;

/** A member that had fallen far behind was sent a snapshot, which then stands for its whole log. */
function findLogEnd(latest: LastRecords): Position {
  const [entry, snapshot] = [latest.get(RECORD.entry), latest.get(RECORD.snapshot)];
  const logged = { term: readNumber(entry, 2), index: readNumber(entry, 3) };
  const sent = { term: readNumber(snapshot, 2), index: readNumber(snapshot, 1) };
  return (sent.term - logged.term || sent.index - logged.index) > 0 ? sent : logged;
}

/** Reads where a member's raft log ends. It goes back from the newest file only as far as it must. */
export async function readPosition(dataFolder: string): Promise<Position> {
  let latest: LastRecords = new Map();
  for (const file of (await listWalFiles(dataFolder)).reverse()) {
    const own: LastRecords = new Map();
    for await (const batch of readBatches(file)) for (const { type, data } of batch) own.set(type, data);
    latest = new Map([...own, ...latest]);
    if (latest.has(RECORD.entry)) break;
  }
  return findLogEnd(latest);
}

/** Returns a text that changes whenever the log does. */
export async function readLogStamp(dataFolder: string): Promise<string> {
  const newest = (await listWalFiles(dataFolder)).at(-1) ?? walFolder(dataFolder);
  const { ino, mtimeNs } = await stat(newest, { bigint: true });
  return `${newest} ${ino} ${mtimeNs}`;
}

/** A member exits when it replays its own removal, so that entry is replaced with an empty one. */
function blankOwnRemoval(memberId: bigint, entry: Buffer): Buffer {
  // An entry begins with its type, so only the few changes of membership have to be parsed.
  const change = entry[1] === CONF_CHANGE_ENTRY ? decodeFields(entry)?.get(4) : undefined;
  const fields = Buffer.isBuffer(change) ? decodeFields(change) : undefined;
  if (fields?.get(2) !== REMOVE_NODE || fields.get(3) !== memberId) return entry;
  return encodeFields(0, readNumber(entry, 2), readNumber(entry, 3));
}

/**
 * Copies a stopped member's raft log into another data folder, for etcd to replay with `--force-new-cluster`.
 *
 * All entries of the copy are marked as committed. etcd would drop those past the commit index on disk, which lags,
 * because a member hears of a commit only after the client has, and does not sync it. The copy also gets a new cluster
 * id, because etcd dials its old peers until it has replayed their removal, and they must reject it.
 */
export async function copyLogForReplay(
  from: string,
  to: string,
  memberId: string,
  signal: AbortSignal,
): Promise<void> {
  const self = BigInt(`0x${memberId}`);
  const metadata = encodeFields(self, randomBytes(8).readBigUInt64BE());
  const encoder = new WalEncoder();
  const latest: LastRecords = new Map();
  const rewrite = ({ type, data }: WalRecord): Buffer => {
    latest.set(type, data);
    if (type === RECORD.metadata) return encoder.encode({ type, data: metadata });
    return encoder.encode({ type, data: type === RECORD.entry ? blankOwnRemoval(self, data) : data });
  };
  async function* rewritten(file: string) {
    for await (const batch of readBatches(file, signal)) yield Buffer.concat(batch.map(rewrite));
  }

  await mkdir(walFolder(to), { recursive: true, mode: 0o700 });
  let copy = walFolder(to);
  for (const file of await listWalFiles(from)) {
    copy = join(walFolder(to), basename(file));
    await writeFile(copy, rewritten(file), { mode: 0o600 });
  }
  const { term, index } = findLogEnd(latest);
  const state = encodeFields(Math.max(term, readNumber(latest.get(RECORD.state), 1)), 0, index);
  await appendFile(copy, encoder.encode({ type: RECORD.state, data: state }));
}
