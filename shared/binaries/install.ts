import { chmod, mkdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { QuorateError } from '../contracts/errors.ts';
import { ifExists } from '../runtime/files.ts';
import { move, withScratchIn } from './cache.ts';
import { canRun } from './locate.ts';
import type { Server } from './programs.ts';
import { assetFor, mirrorOf, unpackAsset } from './release.ts';
import { describe, type Job } from './source.ts';
import { objectionTo } from './version.ts';

/** What is kept of each release. etcd 3.4 has no etcdutl. */
const CONTENTS: Record<Server, string[]> = {
  etcd: ['etcd', 'etcdctl', 'etcdutl'],
  'nats-server': ['nats-server'],
};

/**
 * Puts one of the makers' releases into a folder of its own under `parent`, unless it is there, and gives the server's
 * path. The folder appears whole and is never written again, so no program that runs is ever changed.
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
    const mirror = mirrorOf(env);
    if (!mirror) throw new Error('QUORATE_DOWNLOAD_MIRROR is off');
    await withScratchIn(parent, async (scratch) => {
      const job = { scratch, env, onProgress };
      const unpacked = await unpackAsset(mirror, assetFor(server, process, version), job);
      const objection = await objectionTo(server, join(unpacked, server));
      if (objection) throw new Error(objection);
      const draft = join(scratch, 'draft');
      await mkdir(draft);
      // The services run as users of their own, whatever the umask of the one who fetches.
      await chmod(draft, 0o755);
      for (const name of CONTENTS[server]) {
        const file = join(unpacked, name);
        await ifExists(chmod(file, 0o755).then(() => move(file, join(draft, name))));
      }
      await rename(draft, folder);
    });
  } catch (error) {
    // Another process may have fetched the same meanwhile.
    if (await canRun(path)) return path;
    throw new QuorateError({
      code: 'program-missing',
      message: `cannot fetch ${server} ${version} into ${parent}: ${describe(error)}`,
      hint: 'Behind a proxy, set https_proxy. With no way to GitHub, name a mirror in QUORATE_DOWNLOAD_MIRROR.',
    });
  }
  return path;
}
