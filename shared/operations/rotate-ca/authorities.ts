import { YEAR_MS } from '../../contracts/certificates.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { AdmittedCas, Authorities } from '../../contracts/pki.ts';
import type { DecisionContext } from '../../domain/engine/request.ts';
import { toTheSecond } from '../../domain/model/pki.ts';
import { ROOT_MISSING } from './reasons.ts';

const DEFAULT_CA_TTL_MS = 10 * YEAR_MS;

/** Returns the CAs for a new cluster, or for a rotation. */
export function newAuthorities(
  { supplied, clientTrust }: AdmittedCas,
  caTtlMs: number | undefined,
  { input, newId, secret }: Pick<DecisionContext, 'input' | 'newId' | 'secret'>,
): Authorities {
  const lifeMs = caTtlMs ?? DEFAULT_CA_TTL_MS;
  return {
    secret,
    peerCa: newId(),
    clientCa: supplied?.id ?? newId(),
    caExpiresAt: toTheSecond(input.wall.getTime() + lifeMs),
    caTtlMs: lifeMs,
    supplied: supplied && {
      chain: supplied.chain,
      expiresAt: supplied.expiresAt,
      encryptedKey: supplied.encryptedKey,
    },
    clientTrust,
  };
}

export const suppliedCaWarnings = ({ supplied }: AdmittedCas = {}): Reason[] =>
  supplied && !supplied.hasRoot ? [ROOT_MISSING] : [];

export const hasCertificateAndKey = ({ caCert, caKey }: { caCert?: unknown; caKey?: unknown }): boolean =>
  (caCert === undefined) === (caKey === undefined);

export const NEEDS_BOTH = { path: ['caKey'], error: "a CA's certificate and its key must be given together" };
