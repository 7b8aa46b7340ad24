import { createReadStream } from 'node:fs';
import { lstat, readdir, readlink, rename, rm, stat, symlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import * as z from 'zod';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { findOrigin } from '../../../shared/contracts/import.ts';
import { readWalOwner, WAL_HEAD_BYTES } from '../../../shared/etcd/storage/wal.ts';
import {
  bytesAt,
  ifExists,
  makeFolder,
  readJsonIfIntact,
  syncFolder,
  withFile,
  writeJson,
} from '../../../shared/runtime/files.ts';
import { ifReadable } from '../host/mounts/paths.ts';
import type { Data } from '../ports.ts';
import { listFiles } from './data-files.ts';

/** A label says which member a folder was made for. If it is missing after a launch, the folder has been wiped. */
const Label = z.object({ v: z.literal(1), cluster: z.string(), member: z.string() });
const labelPath = (folder: string) => join(folder, 'quorate.json');

export async function prepareData(folder: string, { cluster, member }: Assignment): Promise<void> {
  await makeFolder(folder);
  await writeJson(labelPath(folder), { v: 1, cluster, member });
}

export async function isLabelledForAnother(folder: string, { member }: Assignment): Promise<boolean> {
  const label = await readJsonIfIntact(labelPath(folder), Label);
  return label !== undefined && label.member !== member;
}

/** Gives an imported member a folder of its own, which links to its data. The data stays where it is. */
export async function linkImportedData(folder: string, assignment: Assignment): Promise<void> {
  const origin = findOrigin(assignment);
  if (!origin) return;
  await makeFolder(join(folder, 'member'));
  for (const [name, target] of Object.entries({
    snap: join(origin.dataDir, 'member', 'snap'),
    wal: origin.walDir,
  })) {
    const path = join(folder, 'member', name);
    const linked = await ifReadable(readlink(path));
    // A real folder in that place holds data that an operator has moved there, and stays.
    if (linked !== undefined && linked !== target) await rm(path);
    if (!(await ifExists(lstat(path)))) await symlink(target, path);
  }
  await syncFolder(join(folder, 'member'));
}

/**
 * Finds out whose data a folder holds. Only the raft log counts, because even a failed start leaves a database file.
 */
export async function inspectData(folder: string, { member }: Assignment): Promise<Data> {
  const walFolder = join(folder, 'member', 'wal');
  // The raft log says whose data this is, so an unreadable label is treated as a missing one.
  const [label, [oldest]] = await Promise.all([
    readJsonIfIntact(labelPath(folder), Label),
    listFiles(walFolder, '.wal'),
  ]);
  if (oldest === undefined) return { kind: label?.member === member ? 'prepared' : 'empty' };

  const owner = readWalOwner(
    await withFile(join(walFolder, oldest), (file) => bytesAt(file, 0, WAL_HEAD_BYTES)),
  );
  if (!owner) return { kind: 'unreadable', why: `${oldest} does not begin as a raft log does` };
  return { kind: 'written', ...owner, cluster: label?.member === member ? undefined : label?.cluster };
}

export const hasRaftLog = async (folder: string): Promise<boolean> =>
  (await ifReadable(stat(join(folder, 'member', 'wal')))) !== undefined;

/** Says whether these bytes occur in the raft log. The log may be damaged, so its records are not parsed. */
export async function raftLogHolds(folder: string, bytes: Buffer): Promise<boolean> {
  const walFolder = join(folder, 'member', 'wal');
  for (const name of (await listFiles(walFolder, '.wal')).reverse()) {
    let window = Buffer.alloc(0);
    for await (const chunk of createReadStream(join(walFolder, name), { highWaterMark: 2 ** 20 })) {
      window = Buffer.concat([window.subarray(-bytes.length), chunk]);
      if (window.includes(bytes)) return true;
    }
  }
  return false;
}

/**
 * Measures the snapshot that a learner is receiving, which grows in its folder before etcd serves anything. The file
 * `db` does not count, because etcd creates it with a size of its own before anything has arrived.
 */
export async function snapshotBytes(folder: string): Promise<number> {
  const snapFolder = join(folder, 'member', 'snap');
  const names = ((await ifExists(readdir(snapFolder))) ?? []).filter((name) => name !== 'db');
  const sizes = await Promise.all(
    names.map(async (name) => (await ifExists(stat(join(snapFolder, name))))?.size ?? 0),
  );
  return Math.max(0, ...sizes);
}

/** Moves a member's folder to `aside`, and returns where its data now lies. Another member's data stays where it is. */
export async function setDataAside(
  folder: string,
  aside: string,
  assignment: Assignment,
): Promise<string | undefined> {
  if (!(await ifExists(stat(folder)))) return (await ifExists(stat(aside))) && aside;
  const data = await inspectData(folder, assignment);
  if (data.kind === 'written' && data.memberId !== assignment.memberId) return undefined;
  await makeFolder(dirname(aside));
  await rename(folder, aside);
  await Promise.all([syncFolder(dirname(folder)), syncFolder(dirname(aside))]);
  return aside;
}

/**
 * Lists the incarnations of the members that have a folder here. If the folder cannot be read, the list is empty, and
 * the host checks report why.
 */
export async function membersUnder(etcdDir: string): Promise<string[]> {
  const names = await readdir(etcdDir).catch(() => []);
  return names.flatMap((name) => name.split('.')[1] ?? []).sort();
}
