import { watch } from 'node:fs';
import { lstat, readdir, readlink, rename, rm, stat, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { parseFileIndex } from '../../../shared/etcd/storage/raft-log.ts';
import { ifExists, makeFolder } from '../../../shared/runtime/files.ts';
import { list } from '../../../shared/runtime/words.ts';
import { followLinks, ifReadable } from '../host/mounts/paths.ts';

const DATABASE = 'member/snap/db';
const RAFT_LOG = 'member/wal';
const RAFT_SNAPSHOTS = 'member/snap';

export async function listFiles(folder: string, ending: string): Promise<string[]> {
  const names = (await ifExists(readdir(folder))) ?? [];
  return names.filter((name) => name.endsWith(ending)).sort();
}

interface OpenFile {
  /** The file's descriptor under /proc, through which it can be opened even after it has been deleted. */
  link: string;
  name: string;
  inode: bigint;
  isWritable: boolean;
}

/** Lists the files that a process has open. The list is empty on any system but Linux. */
async function listOpenFiles(pid: number): Promise<OpenFile[]> {
  const open: OpenFile[] = [];
  for (const descriptor of (await ifReadable(readdir(`/proc/${pid}/fd`))) ?? []) {
    const link = `/proc/${pid}/fd/${descriptor}`;
    const [, name] = /^\/.*\/([^/]+)$/.exec((await ifReadable(readlink(link))) ?? '') ?? [];
    if (name === undefined) continue;
    const [file, access] = await Promise.all([
      ifReadable(stat(link, { bigint: true })),
      ifReadable(lstat(link)),
    ]);
    if (file && access) open.push({ link, name, inode: file.ino, isWritable: (access.mode & 0o200) !== 0 });
  }
  return open;
}

const isDatabaseLink = async (path: string): Promise<boolean> =>
  (await ifExists(lstat(path)))?.isSymbolicLink() === true && (await readlink(path)).startsWith('/proc/');

/**
 * Removes the link that {@link DataFiles.linkDatabase} made. Once that etcd has exited, the link may lead to any file.
 */
export async function unlinkDatabase(folder: string): Promise<void> {
  const path = join(folder, DATABASE);
  if (await isDatabaseLink(path)) await rm(path);
}

/** Checks that a running etcd still has the files that it needs to start again. */
export class DataFiles {
  readonly pid: number;
  readonly #folder: string;
  /**
   * The inodes that etcd had open at the last check. They are kept because a busy etcd has thousands of descriptors.
   */
  #verified = '';
  /** The inode that the database had when it was last in its place. The file may have been renamed since. */
  #database: bigint | undefined;

  constructor(folder: string, pid: number) {
    this.#folder = folder;
    this.pid = pid;
  }

  #isDatabase = ({ name, inode }: OpenFile): boolean => name.startsWith('db') || inode === this.#database;

  /** Lists the files that have been deleted, moved away or replaced by other files. */
  async missing(): Promise<string[]> {
    const readInode = async (...path: string[]) =>
      (await ifExists(stat(join(this.#folder, ...path), { bigint: true })))?.ino;
    const [database, logNames, snapshots] = await Promise.all([
      isDatabaseLink(join(this.#folder, DATABASE)).then((isLink) =>
        isLink ? undefined : readInode(DATABASE),
      ),
      listFiles(join(this.#folder, RAFT_LOG), '.wal'),
      listFiles(join(this.#folder, RAFT_SNAPSHOTS), '.snap'),
    ]);
    const logs = await Promise.all(logNames.map((name) => readInode(RAFT_LOG, name)));
    const inodes = [database, ...logs].join();
    const open = inodes === this.#verified ? [] : await listOpenFiles(this.pid);
    const openDatabases = open.filter(this.#isDatabase).map(({ inode }) => inode);
    const openLogs = open.filter(({ name }) => /^[\da-f-]{33}\.wal/.test(name));

    // A database that etcd has replaced itself can stay open beside the new one, for a snapshot that is being sent.
    const hasDatabase = database && (openDatabases.length === 0 || openDatabases.includes(database));
    const hasLog = logs.length > 0 && openLogs.every(({ inode }) => logs.includes(inode));
    if (hasDatabase) this.#database = database;
    if (hasDatabase && hasLog) this.#verified = inodes;
    // etcd starts from its newest raft snapshot, and needs the log from there on.
    const hasStart = parseFileIndex(logNames[0] ?? '') <= Math.max(0, ...snapshots.map(parseFileIndex));
    return [
      ...(hasDatabase ? [] : [DATABASE]),
      ...(hasLog ? [] : [RAFT_LOG]),
      ...(hasLog && !hasStart ? [`${RAFT_SNAPSHOTS}/*.snap`] : []),
    ];
  }

  /**
   * etcd lists these two folders every 30 s, and exits if it cannot. Empty folders keep it serving until it is rebuilt.
   */
  async recreateFolders(): Promise<void> {
    for (const part of [RAFT_SNAPSHOTS, RAFT_LOG])
      await makeFolder(await followLinks(join(this.#folder, part)));
  }

  /**
   * Makes the database's path a link to the file that etcd has open, and sets aside any file that has taken its place.
   * To send a snapshot, etcd opens its database again by name, and would otherwise find no file or the wrong one.
   */
  async linkDatabase(): Promise<void> {
    const path = join(this.#folder, DATABASE);
    if (await isDatabaseLink(path)) return;
    const [open, inPlace] = await Promise.all([
      listOpenFiles(this.pid),
      ifExists(stat(path, { bigint: true })),
    ]);
    // etcd has two databases open during a defragmentation, and ends that by putting one of them in place.
    const [database, another] = open.filter((file) => file.isWritable && this.#isDatabase(file));
    if (!database || another || database.inode === inPlace?.ino) return;
    if (inPlace) await rename(path, join(this.#folder, `replaced-${inPlace.ino}.db`));
    await symlink(database.link, path);
  }
}

/** Calls back when `member/snap` or `member/wal` is deleted or moved. Returns a function that stops the watching. */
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
