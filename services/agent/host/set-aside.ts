// Lists and deletes the folders under `set-aside`. A request only selects among the folders that are found there, so no
// path is ever built from it.

import { lstat, readdir, readlink, realpath, rename, rm } from 'node:fs/promises';
import { basename, dirname, join, sep } from 'node:path';
import { type Reason, type Refusal, refuse } from '../../../shared/contracts/errors.ts';
import { findOrigin } from '../../../shared/contracts/import.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import type {
  AgentDeleteRequest,
  AgentListRequest,
  SetAsideDeleted,
  SetAsideFolder,
  SetAsidePage,
} from '../../../shared/contracts/set-aside.ts';
import { covers } from '../../../shared/domain/access/scope.ts';
import {
  dataElsewhere,
  dataInUse,
  deletionUnfinished,
  mayHoldWrites,
  memberHasNotLeft,
} from '../../../shared/reasons/host-files.ts';
import { ifExists, isDiskFull, syncFolder } from '../../../shared/runtime/files.ts';
import { processesWith } from '../../../shared/runtime/processes.ts';
import { isReleased } from '../member/record.ts';
import { checkDataVolume } from './checks/volume.ts';
import { type AgentOptions, agentPaths, type MemberRef } from './options.ts';
import { readMember, readMembers, type StoredMember } from './records.ts';

type FolderOptions = Pick<AgentOptions, 'host' | 'dir' | 'etcdDir' | 'requireMount'>;
type Found = MemberRef & { path: string };

/** A folder gets this suffix before it is deleted, so that what a crash leaves of it is not taken for whole data. */
const DELETING = '.deleting';
const FOLDER_NAME = /^([a-z0-9][a-z0-9_-]{0,62})\.([\w-]{1,64})(?:\.deleting)?$/;
const BLOCK_BYTES = 512;

/** Finds the folders in the order of their names. A link, and anything with another kind of name, is not Quorate's. */
async function findFolders({ etcdDir }: FolderOptions): Promise<Found[]> {
  const root = join(etcdDir, 'set-aside');
  const entries = (await ifExists(readdir(root, { withFileTypes: true }))) ?? [];
  const names = entries.filter((entry) => entry.isDirectory()).map(({ name }) => name);
  return names.sort().flatMap((name) => {
    const [, cluster, member] = FOLDER_NAME.exec(name) ?? [];
    return cluster && member ? { cluster, member, path: join(root, name) } : [];
  });
}

/** Adds up the space under a path, without following links. */
async function measure(path: string): Promise<number> {
  const stats = await ifExists(lstat(path));
  const names = stats?.isDirectory() ? ((await ifExists(readdir(path))) ?? []) : [];
  const parts = await Promise.all(names.map((name) => measure(join(path, name))));
  return parts.reduce((sum, part) => sum + part, (stats?.blocks ?? 0) * BLOCK_BYTES);
}

const dataPaths = (folder: string): string[] => ['snap', 'wal'].map((name) => join(folder, 'member', name));

/** Returns where a folder's database and raft log lie, if it only links to them. Its link to TLS files is no data. */
async function findDataLinks(folder: string): Promise<string[]> {
  const readTarget = async (path: string) =>
    (await ifExists(lstat(path)))?.isSymbolicLink() ? readlink(path) : [];
  return (await Promise.all(dataPaths(folder).map(readTarget))).flat();
}

async function describe({ host, dir }: FolderOptions, found: Found): Promise<SetAsideFolder | undefined> {
  const { cluster, member, path } = found;
  const [stats, bytes, links, { record }] = await Promise.all([
    ifExists(lstat(path)),
    measure(path),
    findDataLinks(path),
    readMember(dir, { cluster, member }),
  ]);
  if (!stats) return undefined;
  const warnings = [
    ...(links.length > 0 ? [dataElsewhere(host, links)] : []),
    ...(record?.retired?.servedLate ? [mayHoldWrites(cluster, host)] : []),
    ...(path.endsWith(DELETING) ? [deletionUnfinished(cluster, host, member)] : []),
  ];
  // The agent drops old records. Moving a folder sets its change time.
  const at = record?.retired?.at ?? stats.ctime.toISOString();
  return { cluster, host, member, path, bytes, at, warnings };
}

export async function listSetAside(
  options: FolderOptions,
  { cluster, scope, after = '' }: AgentListRequest,
): Promise<SetAsidePage | Refusal> {
  const missing = await checkDataVolume(options);
  if (missing) return refuse(missing);
  const wanted = (await findFolders(options)).filter(
    (it) =>
      basename(it.path) > after &&
      (cluster ?? it.cluster) === it.cluster &&
      (scope?.some((pattern) => covers(pattern, it.cluster)) ?? true),
  );
  const page = wanted.slice(0, LIMITS.pageFolders);
  const data = (await Promise.all(page.map((it) => describe(options, it)))).flatMap((it) => it ?? []);
  const last = wanted.length > page.length ? page.at(-1) : undefined;
  return { ok: true, data, next: last && basename(last.path) };
}

/** A released member still runs, and one whose record cannot be read may. */
const mayRun = ({ record, unreadable }: StoredMember): boolean =>
  unreadable !== undefined || !record?.retired || isReleased(record);

/** Returns the real paths of a member's data. Through a link or an import, they can lie in a set-aside folder. */
async function locateData(options: FolderOptions, stored: StoredMember): Promise<string[]> {
  const own = agentPaths(options).data(stored);
  const origin = stored.record && findOrigin(stored.record.assignment);
  const paths = [own, ...dataPaths(own)];
  if (origin) paths.push(origin.dataDir, origin.walDir);
  return (await Promise.all(paths.map((path) => ifExists(realpath(path))))).flatMap((path) => path ?? []);
}

async function checkUnused(options: FolderOptions, found: Found): Promise<Reason | undefined> {
  const { host, dir } = options;
  const running = (await readMembers(dir)).filter(mayRun);
  const own = running.find(({ member }) => member === found.member);
  if (own) return own.unreadable ?? memberHasNotLeft(found.cluster, host);

  const folder = `${await realpath(found.path)}${sep}`;
  const used = (await Promise.all(running.map((stored) => locateData(options, stored)))).flat();
  if (used.some((path) => `${path}${sep}`.startsWith(folder)))
    return dataInUse(host, `another member keeps its data in ${found.path}`, 'Replace that member first.');

  // An operator may have started an etcd on the folder, to take keys from it.
  const [etcd] = (await processesWith(basename(found.path))).filter(({ commandLine }) =>
    commandLine.includes('-data-dir'),
  );
  return etcd && dataInUse(host, `the process ${etcd.pid} runs on ${found.path}`, 'Stop that process first.');
}

/** Returns the folder's path from now on. On a full disk even a new name may not fit, and the space matters more. */
async function markAsDeleting(path: string): Promise<string> {
  if (path.endsWith(DELETING)) return path;
  try {
    await rename(path, `${path}${DELETING}`);
  } catch (error) {
    if (isDiskFull(error)) return path;
    throw error;
  }
  await syncFolder(dirname(path));
  return `${path}${DELETING}`;
}

/** Deletes one folder. `rm` removes a link and not its target, so an imported member's data stays where it is. */
export async function deleteSetAside(
  options: FolderOptions,
  { cluster, member, dryRun }: AgentDeleteRequest,
): Promise<SetAsideDeleted | Refusal> {
  const missing = await checkDataVolume(options);
  if (missing) return refuse(missing);
  const found = (await findFolders(options)).find((it) => it.cluster === cluster && it.member === member);
  const folder = found && (await describe(options, found));
  if (!folder) return { ok: true, changed: false, folder: null };
  const objection = await checkUnused(options, folder);
  if (objection) return refuse(objection);
  if (!dryRun) await rm(await markAsDeleting(folder.path), { recursive: true, force: true });
  return { ok: true, changed: !dryRun, folder };
}
