import { QuorateError } from '../contracts/errors.ts';
import { aptSource, hasApt } from './apt.ts';
import { storeInCache, withScratch } from './cache.ts';
import { findCopies } from './locate.ts';
import { formatRequirement, type Program } from './programs.ts';
import { readMirror, releaseSource } from './release.ts';
import { describe, type Job, type Source, type Unpack } from './source.ts';
import { checkProgram } from './version.ts';

export interface ProvideOptions {
  /** This is called for each download, and for each copy that is passed over. */
  readonly onProgress?: (line: string) => void;
  /** Ends a download and removes what it had written. */
  readonly signal?: AbortSignal;
  readonly env?: NodeJS.ProcessEnv;
}

/**
 * Returns the path of a working and recent enough copy of each program. Those that the machine lacks are fetched into
 * the cache.
 */
export async function provide<P extends Program>(
  programs: readonly P[],
  options: ProvideOptions = {},
): Promise<Record<P, string>> {
  const { env = process.env, signal, onProgress = () => undefined } = options;
  const paths = new Map<Program, string>();
  const missing = () => [...new Set(programs)].filter((program) => !paths.has(program));

  for (const program of missing()) {
    const path = await findUsable(program, env, onProgress);
    if (path) paths.set(program, path);
  }

  const failures = new Set<string>();
  for (const source of await listSources(env)) {
    if (missing().length === 0) break;
    await withScratch(env, async (scratch) => {
      const job = { scratch, env, signal, onProgress };
      const unpack = source.open(job);
      for (const program of missing()) {
        try {
          paths.set(program, await fetchIntoCache(program, unpack, job));
        } catch (error) {
          if (signal?.aborted) return;
          failures.add(`${source.name}: ${describe(error)}`);
        }
      }
    }).catch((error: unknown) => failures.add(`cache: ${describe(error)}`));
    signal?.throwIfAborted();
  }

  if (missing().length > 0) throw unavailable(missing(), [...failures]);
  return Object.fromEntries(paths) as Record<P, string>;
}

async function findUsable(program: Program, env: NodeJS.ProcessEnv, onProgress: Job['onProgress']) {
  for (const path of await findCopies(program, env)) {
    const problem = await checkProgram(program, path);
    if (!problem) return path;
    onProgress(`Passing over ${path}: ${problem}`);
  }
  return undefined;
}

async function listSources(env: NodeJS.ProcessEnv): Promise<Source[]> {
  const baseUrl = readMirror(env);
  return [...((await hasApt(env)) ? [aptSource] : []), ...(baseUrl ? [releaseSource(baseUrl)] : [])];
}

async function fetchIntoCache(program: Program, unpack: Unpack, job: Job): Promise<string> {
  const file = await unpack(program);
  const problem = await checkProgram(program, file);
  if (problem) throw new Error(`its ${program} is of no use: ${problem}`);
  const path = await storeInCache(program, file, job.env);
  job.onProgress(`Saved ${path}`);
  return path;
}

function unavailable(programs: readonly Program[], failures: readonly string[]): QuorateError {
  const wanted = new Intl.ListFormat('en-GB').format(programs.map(formatRequirement));
  return new QuorateError({
    code: 'program-missing',
    message: `cannot find or fetch ${wanted} (${failures.join('; ') || 'no source is available'})`,
    hint: `Install ${wanted} on PATH, or name a mirror in QUORATE_DOWNLOAD_MIRROR.`,
  });
}
