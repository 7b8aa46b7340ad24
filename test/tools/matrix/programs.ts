import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { aptSource } from '../../../shared/binaries/apt.ts';
import { cachedPath, storeInCache, withScratch } from '../../../shared/binaries/cache.ts';
import { PROGRAMS, type Program } from '../../../shared/binaries/programs.ts';
import { RELEASES } from '../../../shared/binaries/release.ts';
import { run } from '../../../shared/binaries/run.ts';
import { buildWithGo } from './go.ts';

const { env } = process;
export const folderFor = (name: string) => join(dirname(dirname(cachedPath('etcd', env))), 'matrix', name);
const onProgress = (line: string) => console.error(line);

/** Returns the URL of the Debian archive that this machine's apt uses. */
export async function debianMirror() {
  const fields = ['--no-release-info', '--format', '$(REPO_URI)'];
  const uris = (await run('apt-get', ['indextargets', ...fields], { env })).split('\n');
  const mirror = env.QUORATE_DEBIAN_MIRROR ?? uris.find((uri) => /\/debian\/?$/.test(uri));
  if (!mirror) throw new Error("apt's sources name no Debian archive: set QUORATE_DEBIAN_MIRROR");
  return mirror;
}

/** Returns an environment in which apt knows one suite and has no lists, so that it fetches private ones. */
async function createAptEnv(suite: string, scratch: string) {
  const [sources, empty, config] = ['suite.list', 'empty', 'suite.conf'].map((name) => join(scratch, name));
  const keyring = '/usr/share/keyrings/debian-archive-keyring.gpg';
  await mkdir(empty);
  await writeFile(sources, `deb [signed-by=${keyring}] ${await debianMirror()} ${suite} main\n`);
  const folders = ['Dir::Etc::sourceparts', 'Dir::State::lists', 'Dir::Cache'];
  const settings = [`Dir::Etc::sourcelist "${sources}";`, ...folders.map((key) => `${key} "${empty}";`)];
  await writeFile(config, `${settings.join('\n')}\n`);
  return { ...env, APT_CONFIG: config };
}

/** Returns the paths of a Debian suite's servers, and first fetches any that are not in the cache. */
export async function getDebianServers(suite: string) {
  const cache = { QUORATE_CACHE: folderFor(suite) };
  const programs = Object.keys(PROGRAMS) as Program[];
  const missing = programs.filter((program) => !existsSync(cachedPath(program, cache)));
  if (missing.length > 0) {
    await withScratch(cache, async (scratch) => {
      const unpack = aptSource.open({ scratch, env: await createAptEnv(suite, scratch), onProgress });
      for (const program of missing) await storeInCache(program, await unpack(program), cache);
    });
  }
  return Object.fromEntries(programs.map((program) => [program, cachedPath(program, cache)]));
}

/** The tests run the same release that the installer fetches. */
const NATS_2_15 = RELEASES['nats-server'].version;

/** Returns the path of nats-server `2.15`, which is built with Go, or of the one in a Debian suite. */
export async function natsServerOf(source: string) {
  if (source !== '2.15') return (await getDebianServers(source))['nats-server'];
  const folder = folderFor(`nats-${NATS_2_15}`);
  await buildWithGo(folder, NATS_2_15, { 'nats-server': 'github.com/nats-io/nats-server/v2' });
  return join(folder, 'nats-server');
}

/** Returns the path of a program from a package of conda-forge, which is installed in the cache if it is missing. */
async function fromCondaForge(program: string, spec: string) {
  const folder = folderFor(spec.replace('=', '-'));
  const path = join(folder, 'bin', program);
  if (existsSync(path)) return path;
  onProgress(`Installing ${spec} into ${folder} with micromamba`);
  const channel = ['--override-channels', '--channel=conda-forge'];
  await run('micromamba', ['create', '--yes', `--prefix=${folder}`, ...channel, spec], { env });
  return path;
}

/** Returns the path of a Node of this major version: the running one, or that of conda-forge. */
export const getNode = async (major: string) =>
  process.versions.node.split('.')[0] === major
    ? process.execPath
    : fromCondaForge('node', `nodejs=${major}`);

export const getSeaweed = () => fromCondaForge('weed', 'seaweedfs');
export const getAge = () => fromCondaForge('age', 'age');

export const versionOf = async (path: string) =>
  /\d+\.\d+\.\d+/.exec(await run(path, ['--version'], { env }))[0];
