import type { InstalledCertificates } from '../../../services/agent/ports.ts';
import { type MemberCertificates, VALID_FROM } from '../../../shared/contracts/certificates.ts';
import { caId } from '../../../shared/contracts/pki.ts';
import type { Signer } from '../../../shared/pki/signer.ts';
import type { Dice } from './dice.ts';

export const modelKey = (id: string) => `-----BEGIN PUBLIC KEY-----\n${id}\n-----END PUBLIC KEY-----\n`;
export const MODEL_KEY = modelKey('AAAA');
const keyIdOf = (publicKey: string) => publicKey.split('\n')[1];

export const SUPPLIED_CA = {
  ...{ id: 'ca', chain: 'ca ', encryptedKey: 'key', hasRoot: true },
  expiresAt: '2040-01-01T00:00:00.000Z',
};

/** Returns a fake signer. A certificate is just its order as JSON, and a CA is its id followed by a space. */
export const createModelSigner = (dice: Dice): Signer => ({
  secret: 'modelled',
  keyIdOf,
  newSerial: (now) => `${now.getTime().toString(16).padStart(12, '0')}${dice.id()}`,
  sign: async ({ ca, ...order }) => JSON.stringify({ ...order, ca: caId(ca) }),
  describeCa: async (_, ca) => ({ certificate: `${caId(ca)} `, chain: `${caId(ca)} ` }),
  signRevocationList: async (_, __, serials) => btoa(JSON.stringify(serials)),
  reveal: async (_, ca) => ({ certificate: caId(ca), key: 'key' }),
  admitCas: (_, { caKey }) => (caKey === undefined ? {} : { supplied: SUPPLIED_CA }),
  encryptLogin: (_, { user, password }) => ({ id: password, user, secret: 'modelled', ciphertext: password }),
  decryptLogin: (_, { id, user, ciphertext }) => ({ id, user, password: ciphertext }),
});

export const parseCas = (bundle: string) => bundle.trim().split(' ');

/** Returns a member's files as the agent's keyring describes them, with what the judges need besides. */
export function parseInstalled(publicKey: string, issued: MemberCertificates, before?: ModelFiles) {
  const [peer, server, admin] = [issued.peer, issued.server, issued.admin].map((it) =>
    JSON.parse(it.certificate),
  );
  const key = before?.publicKey === publicKey ? before.revisions.key : issued.revision;
  return {
    validFrom: VALID_FROM,
    issuedAt: new Date(Math.floor(Number.parseInt(peer.serial.slice(0, 12), 16) / 1000) * 1000).toISOString(),
    expiresAt: peer.expiresAt,
    covers: (address: string) => peer.names.includes(address),
    revisions: { installed: issued.revision, key, keyId: keyIdOf(publicKey) },
    publicKey,
    names: peer.names,
    certificates: { peer, server, admin },
    trust: { peer: parseCas(issued.peer.ca), client: parseCas(issued.server.ca) },
    revoked: JSON.parse(atob(issued.revocationList)) as string[],
  };
}

export type ModelFiles = InstalledCertificates & ReturnType<typeof parseInstalled>;
