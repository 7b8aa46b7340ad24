import type { CertificateOrder } from '../contracts/certificates.ts';
import type { EncryptedLogin, HeldLogin, Login } from '../contracts/login.ts';
import type { Authorities } from '../contracts/pki.ts';
import {
  type AdmittedCas,
  type CaChoice,
  type CaRef,
  caExpiry,
  caId,
  type SuppliedCa,
} from '../contracts/pki.ts';
import { decrypt, encrypt } from './cipher.ts';
import { organisationOf } from './inspect.ts';
import { type CaPem, Issuer } from './issuer.ts';
import { deriveKeyId } from './keys.ts';
import { decryptLogin, encryptLogin } from './login.ts';
import type { Secret } from './secret.ts';
import { newSerial } from './serial.ts';
import { readSuppliedCa, readTrustedCas } from './supplied.ts';

/** The controller uses the server's secret only through this interface. The simulator has its own implementation. */
export interface Signer {
  /** The secret's id. */
  readonly secret: string;
  /** The id of the secret that a rotation is replacing, whose CAs and ciphertexts can still be used. */
  readonly retiring?: string | undefined;
  /** Returns the id that names a public key in the log, or undefined if the key cannot be certified. */
  keyIdOf(publicKey: string): string | undefined;
  newSerial(now: Date): string;
  /** Returns a certificate, followed by the intermediate CAs above it. */
  sign(order: CertificateOrder): Promise<string>;
  /** Returns a CA's own certificate, and the same followed by those of its issuers. */
  describeCa(cluster: string, ca: CaRef): Promise<{ certificate: string; chain: string }>;
  /** Returns a revocation list in base64 DER. */
  signRevocationList(cluster: string, ca: CaRef, serials: string[]): Promise<string>;
  /** Returns one of a cluster's CAs with its private key. */
  reveal(cluster: string, ca: CaRef): Promise<CaPem>;
  /** Checks the CAs that a command supplies, and encrypts the key. It throws the reason if they cannot be used. */
  admitCas(cluster: string, choice: CaChoice, now: Date, current?: Authorities): AdmittedCas;
  encryptLogin(cluster: string, login: Login): EncryptedLogin;
  /** Returns undefined unless the login was encrypted with this secret and for this cluster. */
  decryptLogin(cluster: string, login: EncryptedLogin): HeldLogin | undefined;
}

/** Keys depend on the cluster's name, because `adopt` accepts the ids and the ciphertexts that a host reports. */
const caEncryptionKey = (secret: Secret, cluster: string): Buffer =>
  secret.derive('etcd supplied ca', cluster);

function decryptCa(secret: Secret, cluster: string, { chain, encryptedKey }: SuppliedCa): Issuer {
  const key = decrypt(caEncryptionKey(secret, cluster), chain, encryptedKey);
  if (key === undefined) throw new Error(`the key of the CA of ${cluster} cannot be decrypted`);
  return Issuer.fromPem({ certificate: chain, key });
}

/** Signs with CAs that are derived from the secret, or encrypted with it. The server writes none of their keys to disk. */
export function createSigner(currentSecret: () => Secret): Signer {
  // Each CA is kept once it is made, so that all the certificates of a member come with the same CA text.
  const issuers = new Map<string, Promise<Issuer>>();

  async function makeIssuer(cluster: string, ca: CaRef): Promise<Issuer> {
    const secret = currentSecret().find(ca.of.secret);
    if (!secret) throw new Error(`the CAs of ${cluster} come from another secret`);
    if (ca.kind === 'client' && ca.of.supplied) return decryptCa(secret, cluster, ca.of.supplied);
    const seed = secret.derive('etcd ca', cluster, ca.kind, caId(ca));
    return Issuer.derive(seed, `${ca.kind} CA ${caId(ca)}`, cluster, caExpiry(ca));
  }

  function getIssuer(cluster: string, ca: CaRef): Promise<Issuer> {
    const key = [
      cluster,
      ca.of.secret,
      ca.kind,
      caId(ca),
      caExpiry(ca),
      ca.kind === 'client' && ca.of.supplied?.chain,
    ].join();
    const issuer = issuers.get(key) ?? makeIssuer(cluster, ca);
    issuers.set(key, issuer);
    return issuer;
  }

  function admitCa(cluster: string, pem: CaPem, now: Date) {
    const { key, ...ca } = readSuppliedCa(pem.certificate, pem.key, now);
    return { ...ca, encryptedKey: encrypt(caEncryptionKey(currentSecret(), cluster), ca.chain, key) };
  }

  return {
    get secret() {
      return currentSecret().id;
    },
    get retiring() {
      return currentSecret().retiring?.id;
    },
    keyIdOf: deriveKeyId,
    newSerial,
    async sign({ cluster, ca, serial, expiresAt, ...subject }) {
      const organisation = ca.kind === 'client' && ca.of.supplied ? organisationOf(cluster) : undefined;
      return (await getIssuer(cluster, ca)).signAs({ ...subject, organisation }, serial, new Date(expiresAt));
    },
    describeCa: getIssuer,
    signRevocationList: async (cluster, ca, serials) =>
      (await (await getIssuer(cluster, ca)).signRevocationList(serials)).toString('base64'),
    reveal: async (cluster, ca) => (await getIssuer(cluster, ca)).toPem(),
    admitCas(cluster, { caCert, caKey = '', trustCa, keepCa }, now, current) {
      // A CA that is kept is admitted anew, which encrypts its key with the current secret.
      const secret = current && currentSecret().find(current.secret);
      const kept =
        keepCa && secret && current.supplied
          ? decryptCa(secret, cluster, current.supplied).toPem()
          : undefined;
      const ca = caCert === undefined ? kept : { certificate: caCert, key: caKey };
      return {
        supplied: ca && admitCa(cluster, ca, now),
        clientTrust: trustCa === undefined ? undefined : readTrustedCas(trustCa, now),
      };
    },
    encryptLogin: (cluster, login) => encryptLogin(currentSecret(), cluster, login),
    decryptLogin: (cluster, login) =>
      decryptLogin(currentSecret().find(login.secret) ?? currentSecret(), cluster, login),
  };
}
