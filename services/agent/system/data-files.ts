import { watch } from 'node:fs';
import { readdir, readlink, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { list } from '../../../shared/domain/words.ts';
import { ifExists, makeFolder } from '../../../shared/runtime/files.ts';
import { ifReadable } from './mounts/paths.ts';

const DATABASE = 'member/snap/db';
const RAFT_LOG = 'member/wal';
const RAFT_SNAPSHOTS = 'member/snap';

/** Both `<sequence>-<index>.wal` and `<term>-<index>.snap` end in the index of a raft entry, in hex. */
const indexOf = (name: string): number => Number.parseInt(name.slice(17, 33), 16);

async function filesIn(folder: string, ending: string): Promise<string[]> {
  const names = (await ifExists(readdir(folder))) ?? [];
  return names.filter((name) => name.endsWith(ending)).sort();
}

/** The inodes of the database and of the raft log that a process has open. Linux alone says. */
async function openFilesOf(pid: number): Promise<{ databases: bigint[]; logs: bigint[] }> {
  const open = { databases: [] as bigint[], logs: [] as bigint[] };
  for (const descriptor of (await ifReadable(readdir(`/proc/${pid}/fd`))) ?? []) {
    const link = `/proc/${pid}/fd/${descriptor}`;
    const [, name] = /\/(db|[\da-f-]{33}\.wal)[^/]*$/.exec((await ifReadable(readlink(link))) ?? '') ?? [];
    const file = name && (await ifReadable(stat(link, { bigint: true })));
    if (file) (name === 'db' ? open.databases : open.logs).push(file.ino);
  }
  return open;
}

/** The files of one running etcd, without which it would not start again. */
export class DataFiles {
  readonly pid: number;
  readonly #folder: string;
  /** The inodes that were last found to be those that etcd has open. A busy etcd has thousands of descriptors to go through. */
  #verified = '';

  constructor(folder: string, pid: number) {
    this.#folder = folder;
    this.pid = pid;
  }

  /** Those that have been deleted, moved away or replaced by other files. */
  async missing(): Promise<string[]> {
    const inodeOf = async (...path: string[]) =>
      (await ifExists(stat(join(this.#folder, ...path), { bigint: true })))?.ino;
    const [database, logNames, snapshots] = await Promise.all([
      inodeOf(DATABASE),
      filesIn(join(this.#folder, RAFT_LOG), '.wal'),
      filesIn(join(this.#folder, RAFT_SNAPSHOTS), '.snap'),
    ]);
    const logs = await Promise.all(logNames.map((name) => inodeOf(RAFT_LOG, name)));
    const inodes = [database, ...logs].join();
    const open = inodes === this.#verified ? { databases: [], logs: [] } : await openFilesOf(this.pid);

    // A database that etcd has replaced itself can stay open beside the new one, for a snapshot that is being sent.
    const hasDatabase = database && (open.databases.length === 0 || open.databases.includes(database));
    const hasLog = logs.length > 0 && open.logs.every((inode) => logs.includes(inode));
    if (hasDatabase && hasLog) this.#verified = inodes;
    // etcd starts from its newest raft snapshot, and needs the log from there on.
    const hasStart = indexOf(logNames[0] ?? '') <= Math.max(0, ...snapshots.map(indexOf));
    return [
      ...(hasDatabase ? [] : [DATABASE]),
      ...(hasLog ? [] : [RAFT_LOG]),
      ...(hasLog && !hasStart ? [`${RAFT_SNAPSHOTS}/*.snap`] : []),
    ];
  }

  /** etcd lists these two folders every 30 s, and exits if it cannot. Empty ones keep it serving until it is rebuilt. */
  async recreateFolders(): Promise<void> {
    for (const part of [RAFT_SNAPSHOTS, RAFT_LOG]) await makeFolder(join(this.#folder, part));
  }
}

/** Calls back when one of those two folders is deleted or moved. Returns the function that stops it. */
export function watchDataFolders(folder: string, onChange: () => void): () => void {
  const watcher = watch(join(folder, 'member'), { persistent: false }, onChange).on('error', onChange);
  return () => watcher.close();
}

export const dataDeleted = (host: string, folder: string, missing: string[]): Reason => ({
  code: 'data-deleted',
  host,
  message: `etcd on ${host} runs on files that have been deleted or replaced, and would not start again: ${list(missing)} in ${folder}`,
  hint: 'Do not stop it, and do not drain or reboot its host. Quorate takes a snapshot, and then rebuilds such members one at a time. Find out what deleted the files.',
});
