import { dirname, join } from 'node:path';
import type { RestoreTool } from '../../../../shared/contracts/snapshots.ts';
import { isUsable, toolSuits } from '../../../../shared/etcd/releases.ts';
import { findVersion, minorOf } from '../../../../shared/etcd/version.ts';
import { FileMemo } from '../../host/file-memo.ts';
import type { AgentOptions } from '../../host/options.ts';
import { runProgram } from './program.ts';

/** A program on a cold network disk is slow, not broken. */
const ANSWER_TIMEOUT_MS = 120_000;

/** A program that can restore a snapshot. */
export interface Tool extends RestoreTool {
  path: string;
}

/** Versions would mislead: distributions backport, and etcdctl lost the command in 3.6. So the program is asked. */
async function examine(path: string): Promise<Tool | undefined> {
  const ask = async (...args: string[]) =>
    (await runProgram(path, args, { cwd: '/', signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS) })).lines.join(
      '\n',
    );
  const help = await ask('snapshot', 'restore', '--help');
  if (!help.includes('--initial-cluster-token')) return undefined;
  const version = findVersion(await ask('version'), 'version: ');
  if (version === undefined || !isUsable(version)) return undefined;
  return { path, version, bumps: help.includes('--bump-revision') && help.includes('--mark-compacted') };
}

/** The host's restore tools. They are looked for at each call, and run again only when their files have changed. */
export class Tools {
  readonly #paths: string[];
  readonly #tools = new FileMemo(examine);

  constructor({ etcdBins, toolDirs = [] }: Pick<AgentOptions, 'etcdBins' | 'toolDirs'>) {
    const dirs = [...new Set([...etcdBins.map(dirname), ...toolDirs])];
    this.#paths = dirs.flatMap((dir) => [join(dir, 'etcdutl'), join(dir, 'etcdctl')]);
  }

  async list(): Promise<Tool[]> {
    // Most are not there. One that cannot be run now is looked at again by the next call.
    const found = await Promise.all(this.#paths.map((path) => this.#tools.of(path).catch(() => undefined)));
    return found.filter((tool) => tool !== undefined);
  }
}

/** Of the tools that will do, the one nearest in version to the etcd that is to serve what it writes. */
export function chooseTool(tools: Tool[], mustBump: boolean, etcdVersion: string): Tool | undefined {
  const distance = ({ version }: Tool) => Math.abs(minorOf(version) - minorOf(etcdVersion));
  return tools
    .filter(({ version, bumps }) => toolSuits(version, etcdVersion) && (bumps || !mustBump))
    .sort((a, b) => distance(a) - distance(b))[0];
}
