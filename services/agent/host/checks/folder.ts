import { access, constants, lstat, readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { errnoCode, errorMessage } from '../../../../shared/contracts/errors.ts';
import { findOrigin } from '../../../../shared/contracts/import.ts';
import { READ_ONLY_HINT } from '../../../../shared/reasons/hosts.ts';
import { nearestExisting } from '../disk.ts';
import { findVolume, parseMountinfo } from '../mounts/mountinfo.ts';
import { followLinks, ifReadable, textIfReadable } from '../mounts/paths.ts';
import { agentPaths } from '../options.ts';
import type { Check } from './check.ts';

const ERRNO_EXPLANATIONS: Partial<Record<string, [why: string, hint: string]>> = {
  EROFS: ['is on a read-only file system', READ_ONLY_HINT],
  EACCES: [
    `is closed to the agent's user (uid ${process.geteuid?.()})`,
    'Give it to that user with chown -R.',
  ],
  EPERM: ['may not be changed', 'Look for the immutable attribute (lsattr -d) or a security policy.'],
  ENOENT: ['is a link to something that does not exist', 'Create the folder that it points to.'],
  ENOTDIR: ['is not a folder', 'Move it away, or give the agent another --etcd-dir.'],
};

/** After an error, ext4 in Linux 6.15 and later refuses every write, while its mount still counts as writable. */
async function hasGoneReadOnly(path: string): Promise<boolean> {
  const mounts = parseMountinfo((await textIfReadable('/proc/self/mountinfo')) ?? '');
  const mount = findVolume(await followLinks(path), mounts) ?? mounts.findLast(({ point }) => point === '/');
  return mount?.options.includes('emergency_ro') ?? false;
}

/** Asks the kernel whether a path is writable. It knows of read-only mounts, ACLs and root, so no file is written. */
async function checkWritable(path: string, mustBeFolder: boolean): Promise<[string, string] | undefined> {
  try {
    const isFolder = (await stat(path)).isDirectory();
    if (mustBeFolder && !isFolder) return ERRNO_EXPLANATIONS.ENOTDIR;
    await access(path, constants.W_OK | (isFolder ? constants.X_OK : constants.R_OK));
    return mustBeFolder && (await hasGoneReadOnly(path)) ? ERRNO_EXPLANATIONS.EROFS : undefined;
  } catch (error) {
    const other: [string, string] = [`cannot be used (${errorMessage(error)})`, 'Look at the kernel log.'];
    return ERRNO_EXPLANATIONS[errnoCode(error) ?? ''] ?? other;
  }
}

/** Lists etcd's files. A run as another user leaves them unreadable, and etcd takes such a snapshot for broken. */
async function listEtcdFiles(folder: string): Promise<string[]> {
  const paths = [join(folder, 'member')];
  for (const part of ['wal', 'snap'].map((name) => join(folder, 'member', name))) {
    const names = (await ifReadable(readdir(part))) ?? [];
    paths.push(
      part,
      ...names.filter((name) => /^db$|\.(wal|snap)$/.test(name)).map((name) => join(part, name)),
    );
  }
  return paths;
}

export const checkFolder: Check = async ({ options }, assignment) => {
  const { host, etcdDir } = options;
  const folder = assignment ? agentPaths(options).data(assignment) : etcdDir;
  const nearest = await nearestExisting(folder);
  const inside = assignment ? await listEtcdFiles(folder) : [];
  for (const path of [nearest, ...inside]) {
    const problem = (await ifReadable(lstat(path))) && (await checkWritable(path, path === nearest));
    // An imported member's volumes have passed their own check, so a link that leads nowhere means that its data is lost.
    const isLost =
      problem === ERRNO_EXPLANATIONS.ENOENT && path !== nearest && assignment && findOrigin(assignment);
    if (!problem || isLost) continue;
    return {
      code: 'folder-unwritable',
      host,
      message: `${host} cannot write to ${folder}: ${path === folder ? 'it' : path} ${problem[0]}`,
      hint: `${problem[1]} Quorate then goes on by itself.`,
    };
  }
  return undefined;
};
