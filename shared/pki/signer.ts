import type { CertificateOrder, Issued } from '../contracts/certificates.ts';
import type { Handover } from '../contracts/handover.ts';
import type { EncryptedLogin, HeldLogin, Login } from '../contracts/login.ts';
import { Authority } from './authority.ts';
import { keyIdOf } from './keys.ts';
import { decryptLogin, encryptLogin } from './login.ts';
import type { Secret } from './secret.ts';

/** Signs with CAs whose keys are derived when first needed, and which the server never writes anywhere. */
export function signerOf(secret: Secret): Signer {
  const authorities = new Map<string, Authority>();

  function authorityOf(cluster: string, ca: CertificateOrder['ca']): Authority {
    // The cluster's name is part of it because `adopt` takes the ids on a host's word.
    const purpose = ['etcd ca', cluster, ca.kind, ca.id];
    const authority =
      authorities.get(purpose.join()) ??
      new Authority(secret.derive(...purpose), `${ca.kind} CA ${ca.id}`, cluster);
    authorities.set(purpose.join(), authority);
    return authority;
  }

  return {
    secret: secret.id,
    keyIdOf,
    async sign({ cluster, ca, ttlMs, ...subject }, now) {
      const authority = authorityOf(cluster, ca);
      return { certificate: authority.sign(subject, now, ttlMs), ca: authority.certificate };
    },
    reveal: (cluster, ca) => authorityOf(cluster, ca).export(),
    encryptLogin: (cluster, login) => encryptLogin(secret, cluster, login),
    decryptLogin: (cluster, login) => decryptLogin(secret, cluster, login),
  };
}

/** What the controller needs of the server's secret. A simulator supplies its own. */
export interface Signer {
  /** The secret's id. */
  readonly secret: string;
  /** What names a public key in the log. Undefined if the text is no key that can be certified. */
  keyIdOf(publicKey: string): string | undefined;
  sign(order: CertificateOrder, now: Date): Promise<Issued>;
  /** One of a cluster's CAs, private key and all. */
  reveal(cluster: string, ca: CertificateOrder['ca']): NonNullable<Handover['authorities']>['peer'];
  encryptLogin(cluster: string, login: Login): EncryptedLogin;
  /** Undefined unless it was encrypted with this secret, and for this cluster. */
  decryptLogin(cluster: string, login: EncryptedLogin): HeldLogin | undefined;
}
