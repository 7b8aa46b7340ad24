import * as z from 'zod';
import { Address } from './address.ts';
import { Count, Id, StoredName, Timestamp } from './names.ts';
import { type CaRef, Serial } from './pki.ts';

const DAY_MS = 24 * 60 * 60 * 1000;

export const YEAR_MS = 365 * DAY_MS;
export const MAX_TTL_MS = 10 * YEAR_MS;

/** Every certificate is valid from this date, so that one signed under a wrong clock is never "not yet valid". */
export const VALID_FROM = '2020-01-01T00:00:00.000Z';

/** Every member's certificates have this name, so that a client can verify them whatever address it dials. */
export const MEMBER_NAME = 'member.quorate.internal';

/** With etcd's auth on, a certificate acts as the user that it names, and only this user may administer etcd. */
export const ROOT_USER = 'root';

/** A certificate's lifetime. X.509 counts whole seconds and renewal is due after a third, hence the minimum. */
export const TtlMs = z
  .int()
  .min(5000, 'a certificate must last at least 5 s')
  .max(MAX_TTL_MS, 'a certificate may last at most ten years');

export const PublicKey = z
  .string()
  .max(4096)
  .regex(/^-----BEGIN PUBLIC KEY-----[\s\w+/=]+-----END PUBLIC KEY-----\s*$/, 'expected a public key in PEM');

/** An application's name. It is also the etcd user that its certificate acts as, so its case is kept. */
export const HolderName = z
  .string()
  .regex(
    /^\w[\w.@-]{0,63}$/,
    'expected 1 to 64 letters, digits, "_", ".", "@" or "-", starting with a letter or digit',
  );

/** A certificate with the intermediate CAs above it, and the CAs that its holder is to trust, in PEM. */
export const Issued = z.object({ certificate: z.string(), ca: z.string() });
export type Issued = z.infer<typeof Issued>;

/** The log's record of an application's certificate. A renewal has the same `name` and `key`, and replaces it. */
export const TrackedCertificate = z.object({
  name: z.string(),
  /** The start of the SHA-256 of its public key. */
  key: Id,
  issuedAt: Timestamp,
  expiresAt: Timestamp,
  /** The holder requests a new certificate for each use, so its expiry causes no warning. */
  transient: z.boolean(),
  /** Release 0.1.0 did not record this. */
  serial: Serial.optional(),
  /** Names the CAs that came with it, as `ca.trust` in the cluster's view does. */
  trust: z.string().optional(),
  /** The lifetime that was asked for, if the certificate got a shorter one. */
  askedTtlMs: Count.optional(),
  /** The holder has yet to confirm that it has stored the certificate. A CA rotation waits for that. */
  unconfirmed: z.literal(true).optional(),
});
export type TrackedCertificate = z.infer<typeof TrackedCertificate>;

/** The log's record of the three certificates that were signed for a member at one time. */
export const SignedSet = z.object({
  key: Id,
  /** A digest of the names, the CAs and the start of validity. */
  terms: Id,
  issuedAt: Timestamp,
  certificates: z.array(
    z.object({ use: z.enum(['peer', 'server', 'admin']), serial: Serial, ca: Id, expiresAt: Timestamp }),
  ),
});
export type SignedSet = z.infer<typeof SignedSet>;

/** An agent's request for the certificates of one of its members. The private key stays on the host. */
export const CertifyRequest = z.object({
  cluster: StoredName,
  member: Id,
  publicKey: PublicKey,
  /** The address of the requesting machine, which must be the one that is registered under the host's name. */
  address: Address,
  agent: Id.optional(),
  /** The decision and the revision of the member's assignment, so that a log that is behind gives out no old files. */
  held: z.object({ id: Id, generation: Count, revision: Count }).optional(),
});
export type CertifyRequest = z.infer<typeof CertifyRequest>;

export const MemberCertificates = z.object({
  ok: z.literal(true),
  /** The certificate for both ends of connections between members. */
  peer: Issued,
  /** The certificate for the client port. */
  server: Issued,
  /** The certificate for the agent's own calls to client ports. */
  admin: Issued,
  /** The time on the signer's clock. Release 0.1.0 leaves this out. */
  signedAt: Timestamp.optional(),
  /** The revision of the cluster's `Pki`, and its revocation list in base64 DER. Release 0.1.0 leaves these out. */
  revision: Count.optional(),
  revocationList: z.base64().optional(),
  /** The member is to go on presenting the peer certificate that it was imported with. */
  inheritsPeerCertificate: z.literal(true).optional(),
});
export type MemberCertificates = z.infer<typeof MemberCertificates>;

/** A certificate to be signed: by which CA, for whom, and for which uses. */
export interface CertificateOrder {
  cluster: string;
  ca: CaRef;
  serial: string;
  publicKey: string;
  holder: string;
  commonName?: string | undefined;
  names?: string[];
  uses: ('server' | 'client')[];
  expiresAt: string;
  /** The default is `VALID_FROM`. */
  validFrom?: Date | undefined;
}
