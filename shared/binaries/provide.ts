import { QuorateError } from '../contracts/errors.ts';
import { aptSource, hasApt } from './apt.ts';
import { store, withScratch } from './cache.ts';
import { copiesOf } from './locate.ts';
import { type Program, requirement } from './programs.ts';
import { mirrorOf, releaseSource } from './release.ts';
import { describe, type Job, type Source, type Unpack } from './source.ts';
import { objectionTo } from './version.ts';

export interface ProvideOptions {
  /** Told of each download, and of each copy passed over. Silent when all is at hand. */
  readonly onProgress?: (line: string) => void;
  /** Ends a download and removes what it had written. */
  readonly signal?: AbortSignal;
  readonly env?: NodeJS.ProcessEnv;
}

/**
 * Gives the path of a working, recent enough copy of each program, fetching into the cache those that the
 * machine lacks.
 */
export async function provide<P extends Program>(
  programs: readonly P[],
  options: ProvideOptions = {},
): Promise<Record<P, string>> {
  const { env = process.env, signal, onProgress = () => undefined } = options;
  const paths = new Map<Program, string>();
  const missing = () => [...new Set(programs)].filter((program) => !paths.has(program));

  for (const program of missing()) {
    const path = await firstUsable(program, env, onProgress);
    if (path) paths.set(program, path);
  }

  const failures = new Set<string>();
  for (const source of await sourcesFor(env)) {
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

async function firstUsable(program: Program, env: NodeJS.ProcessEnv, onProgress: Job['onProgress']) {
  for (const path of await copiesOf(program, env)) {
    const objection = await objectionTo(program, path);
    if (!objection) return path;
    onProgress(`Passing over ${path}: ${objection}`);
  }
  return undefined;
}

async function sourcesFor(env: NodeJS.ProcessEnv): Promise<Source[]> {
  const baseUrl = mirrorOf(env);
  return [...((await hasApt(env)) ? [aptSource] : []), ...(baseUrl ? [releaseSource(baseUrl)] : [])];
}

async function fetchIntoCache(program: Program, unpack: Unpack, job: Job): Promise<string> {
  const file = await unpack(program);
  const objection = await objectionTo(program, file);
  if (objection) throw new Error(`its ${program} is of no use: ${objection}`);
  const path = await store(program, file, job.env);
  job.onProgress(`Saved ${path}`);
  return path;
}

function unavailable(programs: readonly Program[], failures: readonly string[]): QuorateError {
  const wanted = new Intl.ListFormat('en-GB').format(programs.map(requirement));
  return new QuorateError({
    code: 'program-missing',
    message: `cannot find or fetch ${wanted} (${failures.join('; ') || 'no source is available'})`,
    hint: `Install ${wanted} on PATH, or name a mirror in QUORATE_DOWNLOAD_MIRROR.`,
  });
}
