import type { Issued } from '../../shared/contracts/certificates.ts';
import type { Handover } from '../../shared/contracts/handover.ts';
import type { EncryptedLogin, HeldLogin, Login } from '../../shared/contracts/login.ts';
import type { Order } from '../../shared/domain/decide/certificate.ts';

/** What the controller needs of the server's secret. A simulator supplies its own. */
export interface Signer {
  /** The secret's id. */
  readonly secret: string;
  /** What names a public key in the log. Undefined if the text is no key that can be certified. */
  keyIdOf(publicKey: string): string | undefined;
  sign(order: Order, now: Date): Promise<Issued>;
  /** One of a cluster's CAs, private key and all. */
  reveal(cluster: string, ca: Order['ca']): NonNullable<Handover['authorities']>['peer'];
  encryptLogin(cluster: string, login: Login): EncryptedLogin;
  /** Undefined unless it was encrypted with this secret, and for this cluster. */
  decryptLogin(cluster: string, login: EncryptedLogin): HeldLogin | undefined;
}
