import { mkdir, mkdtemp, readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { canRun } from './locate.ts';
import { PROGRAMS } from './programs.ts';
import { run } from './run.ts';
import { describe, type Job, type Source } from './source.ts';

/** These hooks maintain the system's own caches, which a private update must leave alone. */
const UPDATE_HOOKS = ['Pre-Invoke', 'Post-Invoke', 'Post-Invoke-Success', 'Post-Invoke-Stats'];

export async function hasApt(env: NodeJS.ProcessEnv): Promise<boolean> {
  return (await canRun('apt-get', env)) && (await canRun('dpkg-deb', env));
}

/**
 * This source unpacks the distribution's packages and does not install them. That needs no root, and starts no system
 * etcd on port 2379. apt checks the packages against the archive's signature.
 */
export const aptSource: Source = {
  name: 'apt',
  open(job) {
    let privateLists: string[] | undefined;
    return async (program) => {
      const { debianPackage, debianPath } = PROGRAMS[program];
      job.onProgress(`Downloading the ${debianPackage} package with apt (nothing is installed)`);
      try {
        return join(await unpackPackage(debianPackage, privateLists ?? [], job), debianPath);
      } catch (error) {
        if (privateLists || job.signal?.aborted) throw error;
      }
      // The system's lists are empty in a container image, or name versions that the mirror has dropped.
      privateLists = await fetchPrivateLists(job);
      return join(await unpackPackage(debianPackage, privateLists, job), debianPath);
    };
  },
};

async function unpackPackage(name: string, aptOptions: readonly string[], job: Job): Promise<string> {
  const cwd = await mkdtemp(join(job.scratch, `${name}-`));
  await run('apt-get', [...aptOptions, '-qq', 'download', name], { ...job, cwd });
  const archive = (await readdir(cwd)).find((file) => file.endsWith('.deb'));
  if (!archive) throw new Error(`apt-get gave no ${name} package`);
  await run('dpkg-deb', ['-x', archive, 'root'], { ...job, cwd });
  return join(cwd, 'root');
}

/**
 * Fetches the lists of the machine's apt sources into the scratch folder, and returns the options that make apt use
 * them.
 */
async function fetchPrivateLists(job: Job): Promise<string[]> {
  job.onProgress("Fetching fresh package lists (the system's stay as they are)");
  const lists = join(job.scratch, 'lists');
  const cache = join(job.scratch, 'cache');
  const config = join(job.scratch, 'apt.conf');
  await mkdir(join(lists, 'partial'), { recursive: true });
  await mkdir(join(cache, 'archives', 'partial'), { recursive: true });
  await writeFile(config, UPDATE_HOOKS.map((hook) => `#clear APT::Update::${hook};\n`).join(''));
  const settings = [`Dir::State::lists=${lists}`, `Dir::Cache=${cache}`, 'Acquire::Languages=none'];
  const options = ['-c', config, ...settings.flatMap((setting) => ['-o', setting])];
  try {
    await run('apt-get', [...options, '-qq', 'update'], job);
  } catch (error) {
    job.signal?.throwIfAborted();
    // One broken third-party source fails the update, even if the lists that are needed have arrived.
    job.onProgress(`Some package lists are missing: ${describe(error)}`);
  }
  return options;
}
