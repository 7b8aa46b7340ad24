import type { InstalledCertificates } from '../../../services/agent/ports.ts';
import { type Issued, VALID_FROM } from '../../../shared/contracts/certificates.ts';
import type { Signer } from '../../../shared/pki/signer.ts';

/** A fake signer. Each certificate is just its order as JSON, with the time at which it was signed. */
export const signer: Signer = {
  secret: 'modelled',
  keyIdOf: () => 'key',
  reveal: async (_, ca) => ({ certificate: ca.id, key: 'key' }),
  encryptLogin: (_, { user, password }) => ({ id: password, user, secret: 'modelled', ciphertext: password }),
  decryptLogin: (_, { id, user, ciphertext }) => ({ id, user, password: ciphertext }),
  sign: async (order, now) => ({ certificate: JSON.stringify({ ...order, at: now }), ca: order.ca.id }),
};

export const MODEL_KEY = '-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n';

export function parseIssued({ certificate }: Issued): InstalledCertificates {
  const { at, ttlMs, names } = JSON.parse(certificate);
  const expiresAt = new Date(Date.parse(at) + ttlMs).toISOString();
  return {
    validFrom: VALID_FROM,
    issuedAt: at,
    expiresAt,
    names,
    covers: (address) => names.includes(address),
  };
}
