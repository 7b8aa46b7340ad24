import { z } from 'zod';
import { Address } from './address.ts';
import { Count, Id, StoredName, Timestamp } from './names.ts';

const DAY_MS = 24 * 60 * 60 * 1000;

export const YEAR_MS = 365 * DAY_MS;

/** Every certificate is valid from then on, so that none that a wrong clock has signed is refused as not valid yet. */
export const VALID_FROM = '2020-01-01T00:00:00.000Z';

/** In every member's certificates, so that a client can check one whatever address it dials. */
export const MEMBER_NAME = 'member.quorate.internal';

/** With etcd's own auth on, a certificate acts as the user that it names, and only this one may administer. */
export const ROOT_USER = 'root';

/** What a cluster's certificates are made from. None of it is secret, and none of it is of use without the secret. */
export const Pki = z.object({
  /** The id of the server's secret. */
  secret: Id,
  /** With the secret and the cluster's name, each of these gives the key of one CA. */
  peerCa: Id,
  clientCa: Id,
  /** More names for the client port, such as a load balancer's. */
  sans: z.array(Address),
  /** How long a member's certificates last. */
  ttlMs: Count,
});
export type Pki = z.infer<typeof Pki>;

/** X.509 counts in whole seconds, and a certificate is renewed after a third of its life. */
export const TtlMs = z
  .int()
  .min(5000, 'a certificate must last at least 5 s')
  .max(10 * YEAR_MS, 'a certificate may last at most ten years');

export const PublicKey = z
  .string()
  .max(4096)
  .regex(/^-----BEGIN PUBLIC KEY-----[\s\w+/=]+-----END PUBLIC KEY-----\s*$/, 'expected a public key in PEM');

/** An application's name. It is also the etcd user that its certificate acts as, and so keeps its capitals. */
export const HolderName = z
  .string()
  .regex(
    /^\w[\w.@-]{0,63}$/,
    'expected 1 to 64 letters, digits, "_", ".", "@" or "-", starting with a letter or digit',
  );

/** A certificate and the CA that signed it, in PEM. */
export const Issued = z.object({ certificate: z.string(), ca: z.string() });
export type Issued = z.infer<typeof Issued>;

/** What the log keeps of an application's certificate. A renewal has the same `name` and `key`, and takes its place. */
export const TrackedCertificate = z.object({
  name: z.string(),
  /** The start of the SHA-256 of its public key. */
  key: Id,
  issuedAt: Timestamp,
  expiresAt: Timestamp,
  /** Its holder asks afresh at each use, so its expiry is no cause for a warning. */
  transient: z.boolean(),
});
export type TrackedCertificate = z.infer<typeof TrackedCertificate>;

/** An agent asks for one of its members' certificates. The private key stays on its host. */
export const CertifyRequest = z.object({
  cluster: StoredName,
  member: Id,
  publicKey: PublicKey,
  /** The machine that asks, which must be the one that is registered under the host's name. */
  address: Address,
  agent: Id.optional(),
});
export type CertifyRequest = z.infer<typeof CertifyRequest>;

export const MemberCertificates = z.object({
  ok: z.literal(true),
  /** For both ends of connections between members. */
  peer: Issued,
  /** For the client port. */
  server: Issued,
  /** For the agent's own calls to client ports. */
  admin: Issued,
  /** By the signer's clock. Absent from the answers of the first release. */
  signedAt: Timestamp.optional(),
});
export type MemberCertificates = z.infer<typeof MemberCertificates>;

/** One certificate to be signed: by which CA, for whom, and what it may be used as. */
export interface CertificateOrder {
  cluster: string;
  ca: { kind: 'peer' | 'client'; id: string };
  publicKey: string;
  holder: string;
  commonName?: string | undefined;
  names?: string[];
  uses: ('server' | 'client')[];
  ttlMs: number;
  /** Absent for `VALID_FROM`. */
  validFrom?: Date | undefined;
}
