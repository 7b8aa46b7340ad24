import { createHash } from 'node:crypto';
import { computeProof } from '../../shared/bus/login-proof.ts';
import { type Caller, FileId, type Grant } from '../../shared/contracts/access.ts';
import { formatLimits, hasLimits, parseStatedLimits } from '../../shared/contracts/grant-limits.ts';
import { FIRST_SERIES, grantFile } from '../../shared/domain/access/files.ts';
import type { ProvenFile } from '../../shared/domain/access/holds.ts';
import type { Secret } from '../../shared/pki/secret.ts';

/** A password of the first series does not contain its number, so this many numbers after the known one are tried. */
const NUMBERS_TRIED = 64;

/**
 * A password states its grant's limits, and is derived from them. A server that has lost the grant therefore learns them
 * from the file, and one that ignores them, as release 0.1.0 does, expects another password.
 */
function derive(secret: Secret, holder: Caller, { series, number }: FileId): string {
  const purpose = ['bus password', holder.role, holder.name, String(number)];
  const limits = hasLimits(holder) ? [formatLimits(holder)] : [];
  if (series === FIRST_SERIES && limits.length === 0) return secret.derive(...purpose).toString('hex');
  // HKDF takes at most 1,024 bytes of context, which a list of clusters can exceed.
  const digests = limits.map((text) => createHash('sha256').update(text).digest('hex'));
  return [series, number, ...limits, secret.derive(...purpose, series, ...digests).toString('hex')].join('.');
}

export const derivePassword = (secret: Secret, grant: Grant): string =>
  derive(secret, grant, grantFile(grant));

/** Returns the credentials file that a proof comes from, if this secret issued it to this holder. */
export function identifyFile(
  secret: Secret,
  { role, name }: Caller,
  proof: string,
  known?: Grant,
): ProvenFile | undefined {
  const holder = { role, name, ...parseStatedLimits(proof) };
  const proves = (file: FileId) => computeProof(derive(secret, holder, file)) === proof;
  const [series, number] = proof.split('.');
  if (number !== undefined) {
    const file = FileId.safeParse({ series, number: Number(number) }).data;
    return file && proves(file) ? { ...holder, file } : undefined;
  }
  const last = known && grantFile(known);
  const first = last?.series === FIRST_SERIES ? last.number : 1;
  const candidates = Array.from({ length: NUMBERS_TRIED + 1 }, (_, step) => first + step);
  const file = candidates.map((it) => ({ series: FIRST_SERIES, number: it })).find(proves);
  return file && { ...holder, file };
}
