import type { CertificateOrder, Issued } from '../contracts/certificates.ts';
import type { EncryptedLogin, HeldLogin, Login } from '../contracts/login.ts';
import { type CaPem, Issuer } from './issuer.ts';
import { deriveKeyId } from './keys.ts';
import { decryptLogin, encryptLogin } from './login.ts';
import type { Secret } from './secret.ts';

/** Signs with CAs that are derived from the secret. The server never writes their keys to disk. */
export function createSigner(secret: Secret): Signer {
  // Each CA is kept once it is derived, so that all the certificates of a member come with the same CA text.
  const issuers = new Map<string, Promise<Issuer>>();

  function getIssuer(cluster: string, ca: CertificateOrder['ca']): Promise<Issuer> {
    // The key depends on the cluster's name too, because `adopt` accepts the ids that a host reports.
    const purpose = ['etcd ca', cluster, ca.kind, ca.id];
    const issuer =
      issuers.get(purpose.join()) ??
      Issuer.derive(secret.derive(...purpose), `${ca.kind} CA ${ca.id}`, cluster);
    issuers.set(purpose.join(), issuer);
    return issuer;
  }

  return {
    secret: secret.id,
    keyIdOf: deriveKeyId,
    async sign({ cluster, ca, ttlMs, ...subject }, now) {
      const issuer = await getIssuer(cluster, ca);
      return { certificate: await issuer.sign(subject, now, ttlMs), ca: issuer.certificate };
    },
    reveal: async (cluster, ca) => (await getIssuer(cluster, ca)).toPem(),
    encryptLogin: (cluster, login) => encryptLogin(secret, cluster, login),
    decryptLogin: (cluster, login) => decryptLogin(secret, cluster, login),
  };
}

/** The controller uses the server's secret only through this interface. The simulator has its own implementation. */
export interface Signer {
  /** The secret's id. */
  readonly secret: string;
  /** Returns the id that names a public key in the log, or undefined if the key cannot be certified. */
  keyIdOf(publicKey: string): string | undefined;
  sign(order: CertificateOrder, now: Date): Promise<Issued>;
  /** Returns one of a cluster's CAs with its private key. */
  reveal(cluster: string, ca: CertificateOrder['ca']): Promise<CaPem>;
  encryptLogin(cluster: string, login: Login): EncryptedLogin;
  /** Returns undefined unless the login was encrypted with this secret and for this cluster. */
  decryptLogin(cluster: string, login: EncryptedLogin): HeldLogin | undefined;
}
