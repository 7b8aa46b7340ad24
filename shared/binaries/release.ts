import { mkdtemp, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { download, splitLogin } from './download.ts';
import { PROGRAMS, type Program } from './programs.ts';
import { run } from './run.ts';
import type { Job, Source } from './source.ts';

const GITHUB = 'https://github.com';

export const RELEASES = {
  // A cluster can go from 3.6 to either of the other maintained minor versions in one step.
  etcd: { repository: 'etcd-io/etcd', version: '3.6.18', macFormat: 'zip' },
  'nats-server': { repository: 'nats-io/nats-server', version: '2.15.3', macFormat: 'tar.gz' },
};

/** Returns the base URL of the release archives, unless the user has turned downloads off. */
export function readMirror({ QUORATE_DOWNLOAD_MIRROR: mirror }: NodeJS.ProcessEnv): string | undefined {
  return mirror === 'off' ? undefined : mirror || GITHUB;
}

const ARCHITECTURES: Record<string, string> = { x64: 'amd64', arm64: 'arm64' };

export interface Machine {
  readonly platform: string;
  readonly arch: string;
}

interface Asset {
  /** Where the archive and its SHA256SUMS lie, below the base URL. */
  readonly location: string;
  readonly archive: string;
  /** The one folder inside the archive. */
  readonly folder: string;
}

export function getAsset(program: Program, { platform, arch }: Machine, wanted?: string): Asset {
  const { project } = PROGRAMS[program];
  const { repository, version, macFormat } = RELEASES[project];
  const tag = `v${wanted ?? version}`;
  if (!ARCHITECTURES[arch] || (platform !== 'linux' && platform !== 'darwin')) {
    throw new Error(`none is known for ${platform} on ${arch}`);
  }
  const folder = `${project}-${tag}-${platform}-${ARCHITECTURES[arch]}`;
  const archive = `${folder}.${platform === 'darwin' ? macFormat : 'tar.gz'}`;
  return { location: `${repository}/releases/download/${tag}`, archive, folder };
}

/** This source downloads the official release archives, from GitHub or from a mirror with the same paths. */
export function releaseSource(baseUrl: string, machine: Machine = process): Source {
  return {
    name: 'release archive',
    open(job) {
      // etcd and etcdctl come in one archive.
      const folders = new Map<string, Promise<string>>();
      return async (program) => {
        const asset = getAsset(program, machine);
        const folder = folders.get(asset.archive) ?? unpackAsset(baseUrl, asset, job);
        folders.set(asset.archive, folder);
        return join(await folder, program);
      };
    },
  };
}

/** Downloads, verifies and unpacks an archive, and returns the folder that was in it. */
export async function unpackAsset(baseUrl: string, asset: Asset, job: Job): Promise<string> {
  const { location, archive, folder } = asset;
  const url = `${baseUrl.replace(/\/+$/, '')}/${location}`;
  const cwd = await mkdtemp(join(job.scratch, 'release-'));
  job.onProgress(`Downloading ${splitLogin(url).url}/${archive}`);

  await download(`${url}/SHA256SUMS`, join(cwd, 'SHA256SUMS'), job);
  const published = findChecksum(archive, await readFile(join(cwd, 'SHA256SUMS'), 'utf8'));
  if (!published) throw new Error(`SHA256SUMS does not list ${archive}`);
  const actual = await download(`${url}/${archive}`, join(cwd, archive), job);
  if (actual !== published) throw new Error(`${archive} does not match its checksum in SHA256SUMS`);

  if (archive.endsWith('.zip')) await run('unzip', ['-q', archive], { ...job, cwd });
  // Run as root, tar would otherwise hand the files to whichever user id built the release.
  else await run('tar', ['--no-same-owner', '-xzf', archive], { ...job, cwd });
  return join(cwd, folder);
}

/** Reads `sha256sum`'s format, in which a name may carry `*` (binary mode) or `./` in front. */
function findChecksum(archive: string, sums: string): string | undefined {
  const entries = [...sums.matchAll(/^([0-9a-f]{64})[ \t]+\*?(?:\.\/)?(\S+)/gim)];
  return entries.find((entry) => entry[2] === archive)?.[1]?.toLowerCase();
}
