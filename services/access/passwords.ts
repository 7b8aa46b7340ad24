import { computeProof } from '../../shared/bus/login-proof.ts';
import { type Caller, FileId, type Grant } from '../../shared/contracts/access.ts';
import { FIRST_SERIES, grantFile } from '../../shared/domain/access/files.ts';
import type { Secret } from '../../shared/pki/secret.ts';

/** A password of the first series does not contain its number, so this many numbers after the known one are tried. */
const NUMBERS_TRIED = 64;

function derive(secret: Secret, { role, name }: Caller, { series, number }: FileId): string {
  const purpose = ['bus password', role, name, String(number)];
  if (series === FIRST_SERIES) return secret.derive(...purpose).toString('hex');
  return `${series}.${number}.${secret.derive(...purpose, series).toString('hex')}`;
}

export const derivePassword = (secret: Secret, grant: Grant): string =>
  derive(secret, grant, grantFile(grant));

/** Returns the credentials file that a proof comes from, if this secret issued it to this holder. */
export function identifyFile(
  secret: Secret,
  holder: Caller,
  proof: string,
  known?: Grant,
): FileId | undefined {
  const proves = (file: FileId) => computeProof(derive(secret, holder, file)) === proof;
  const [series, number] = proof.split('.');
  if (number !== undefined) {
    const file = FileId.safeParse({ series, number: Number(number) }).data;
    return file && proves(file) ? file : undefined;
  }
  const last = known && grantFile(known);
  const first = last?.series === FIRST_SERIES ? last.number : 1;
  const candidates = Array.from({ length: NUMBERS_TRIED + 1 }, (_, step) => first + step);
  return candidates.map((it) => ({ series: FIRST_SERIES, number: it })).find(proves);
}
