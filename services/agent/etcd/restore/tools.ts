import { dirname, join } from 'node:path';
import type { RestoreTool } from '../../../../shared/contracts/snapshots.ts';
import { isUsable, toolSuits } from '../../../../shared/etcd/releases.ts';
import { findVersion, minorVersion } from '../../../../shared/etcd/version.ts';
import { ignore } from '../../../../shared/runtime/ignore.ts';
import { FileMemo } from '../../host/file-memo.ts';
import type { AgentOptions } from '../../host/options.ts';
import { runEtcdProgram } from './program.ts';

/** A program on a network disk can take this long to start for the first time. */
const ANSWER_TIMEOUT_MS = 120_000;

/** A program that can restore a snapshot. */
export interface Tool extends RestoreTool {
  path: string;
}

/**
 * Asks a program what it can do. Its version would mislead, because distributions backport features, and etcdctl lost
 * the restore command in 3.6.
 */
async function inspectTool(path: string): Promise<Tool | undefined> {
  async function ask(...args: string[]): Promise<string> {
    const signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS);
    return (await runEtcdProgram(path, args, { cwd: '/', signal })).lines.join('\n');
  }
  const help = await ask('snapshot', 'restore', '--help');
  if (!help.includes('--initial-cluster-token')) return undefined;
  const version = findVersion(await ask('version'), 'version: ');
  if (version === undefined || !isUsable(version)) return undefined;
  return { path, version, bumps: help.includes('--bump-revision') && help.includes('--mark-compacted') };
}

/**
 * Finds the host's restore tools. It looks for them at each call, and runs one again only when its file has changed.
 */
export class RestoreTools {
  readonly #paths: string[];
  readonly #tools = new FileMemo(inspectTool);

  constructor({ etcdBins, toolDirs = [] }: Pick<AgentOptions, 'etcdBins' | 'toolDirs'>) {
    const dirs = [...new Set([...etcdBins.map(dirname), ...toolDirs])];
    this.#paths = dirs.flatMap((dir) => [join(dir, 'etcdutl'), join(dir, 'etcdctl')]);
  }

  async list(): Promise<Tool[]> {
    // Most of these paths do not exist. A tool that cannot be run now is tried again by the next call.
    const found = await Promise.all(this.#paths.map((path) => this.#tools.get(path).catch(ignore)));
    return found.filter((tool) => tool !== undefined);
  }
}

/** Chooses, among the suitable tools, the one whose version is nearest to that of the etcd that will serve the data. */
export function chooseTool(tools: Tool[], mustBump: boolean, etcdVersion: string): Tool | undefined {
  const distance = ({ version }: Tool) => Math.abs(minorVersion(version) - minorVersion(etcdVersion));
  return tools
    .filter(({ version, bumps }) => toolSuits(version, etcdVersion) && (bumps || !mustBump))
    .sort((a, b) => distance(a) - distance(b))[0];
}
