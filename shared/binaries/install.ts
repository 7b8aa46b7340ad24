import { chmod, mkdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { QuorateError } from '../contracts/errors.ts';
import { ifExists } from '../runtime/files.ts';
import { syncAndRename, withScratchIn } from './cache.ts';
import { canRun } from './locate.ts';
import type { Server } from './programs.ts';
import { getAsset, readMirror, unpackAsset } from './release.ts';
import { describe, type Job } from './source.ts';
import { checkProgram } from './version.ts';

/** These files are kept from each release. etcd 3.4 has no etcdutl. */
const CONTENTS: Record<Server, string[]> = {
  etcd: ['etcd', 'etcdctl', 'etcdutl'],
  'nats-server': ['nats-server'],
};

/**
 * Installs an official release into a folder of its own under `parent`, unless it is there, and returns the server's
 * path. The folder appears whole and is never written again, so a running program is never changed.
 */
export async function installRelease(
  server: Server,
  version: string,
  parent: string,
  { env, onProgress }: Pick<Job, 'env' | 'onProgress'>,
): Promise<string> {
  const folder = join(parent, `${server}-${version}`);
  const path = join(folder, server);
  if (await canRun(path)) return path;
  try {
    const mirror = readMirror(env);
    if (!mirror) throw new Error('QUORATE_DOWNLOAD_MIRROR is off');
    await withScratchIn(parent, async (scratch) => {
      const job = { scratch, env, onProgress };
      const unpacked = await unpackAsset(mirror, getAsset(server, process, version), job);
      const problem = await checkProgram(server, join(unpacked, server));
      if (problem) throw new Error(problem);
      const draft = join(scratch, 'draft');
      await mkdir(draft);
      // The services run as other users, who must be able to read the folder whatever the umask is.
      await chmod(draft, 0o755);
      for (const name of CONTENTS[server]) {
        const file = join(unpacked, name);
        await ifExists(chmod(file, 0o755).then(() => syncAndRename(file, join(draft, name))));
      }
      await rename(draft, folder);
    });
  } catch (error) {
    // Another process may have fetched the same release meanwhile.
    if (await canRun(path)) return path;
    throw new QuorateError({
      code: 'program-missing',
      message: `cannot fetch ${server} ${version} into ${parent}: ${describe(error)}`,
      hint: 'Behind a proxy, set https_proxy. With no way to GitHub, name a mirror in QUORATE_DOWNLOAD_MIRROR.',
    });
  }
  return path;
}
