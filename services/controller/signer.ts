import type { Issued } from '../../shared/contracts/certificates.ts';
import type { Order } from '../../shared/domain/decide/certificate.ts';

/** What the controller needs of the server's secret. A simulator supplies its own. */
export interface Signer {
  /** The secret's id. */
  readonly secret: string;
  /** What names a public key in the log. Undefined if the text is no key that can be certified. */
  keyIdOf(publicKey: string): string | undefined;
  sign(order: Order, now: Date): Promise<Issued>;
}
