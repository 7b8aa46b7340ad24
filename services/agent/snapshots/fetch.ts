import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { download } from '../../../shared/transfer/download.ts';
import type { AgentDeps } from '../deps.ts';

/**
 * Downloads the snapshot that a founder starts from, and retries through short outages. The bytes are verified only
 * once the iteration has ended without a `QuorateError`.
 */
export function fetchSeed(
  { bus, clock, random }: Pick<AgentDeps, 'bus' | 'clock' | 'random'>,
  { cluster, bootstrap }: Assignment,
  signal: AbortSignal,
): AsyncIterable<Uint8Array> {
  if (!bootstrap?.seed) throw new Error(`this member of ${cluster} has no seed to fetch`);
  return download({ bus, clock, random, signal }, cluster, bootstrap.seed.snapshot);
}
