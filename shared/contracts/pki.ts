// A cluster's certificate authorities (CAs), its revoked certificates, and the changes to them that are under way.

import * as z from 'zod';
import { Address } from './address.ts';
import { Count, Id, Timestamp } from './names.ts';

export const PKI_LIMITS = {
  /** Revoked certificates of one cluster. Every assignment lists them, and etcd reads the list for each connection. */
  revoked: 1000,
  /** Certificates that have not expired, of one member and of one caller. Each must stay known, to be revocable. */
  ofMember: 3 * 64,
  ofCaller: 500,
  /** Characters of a file of CA certificates, and of a CA's key. */
  pemChars: 16 * 1024,
} as const;

/** A certificate's serial number, in lower-case hex with no leading zero byte. */
export const Serial = z.string().regex(/^([0-9a-f]{2}){1,32}$/, 'expected a serial number in hex');

/** A CA that an operator has supplied. */
export const SuppliedCa = z.object({
  /** The CA's certificate, followed by those of its issuers, in PEM. */
  chain: z.string(),
  expiresAt: Timestamp,
  /** The CA's private key. Only the server's secret decrypts it. */
  encryptedKey: z.string(),
});
export type SuppliedCa = z.infer<typeof SuppliedCa>;

/** A cluster's two CAs. None of this is secret, and it is useless without the secret. */
export const Authorities = z.object({
  /** The id of the server's secret. */
  secret: Id,
  /** The key of each CA is derived from its id here, the secret and the cluster's name. */
  peerCa: Id,
  /** With `supplied`, this is instead the start of the SHA-256 of that CA's public key. */
  clientCa: Id,
  /** When the derived CAs expire. Those of release 0.1.0 never do. */
  caExpiresAt: Timestamp.optional(),
  /** How long the derived CAs last in all. The next ones last as long. */
  caTtlMs: Count.optional(),
  /** This takes the place of the derived client CA. The peer CA is always derived, so that it signs only for members. */
  supplied: SuppliedCa.optional(),
  /** More CAs whose certificates the client port accepts, in PEM. */
  clientTrust: z.string().optional(),
  /** The CAs that the peer ports of an imported cluster accepted, in PEM. The next rotation drops them. */
  peerTrust: z.string().optional(),
});
export type Authorities = z.infer<typeof Authorities>;

/**
 * The phases of a CA rotation, in order.
 * - `trust`: each member is restarted with a new key, and trusts the old CAs and the new ones.
 * - `applications`: an application that renews gets a certificate from the new CA, and trusts both.
 * - `members`: the members get certificates from the new CAs.
 * - `drop`: each member is restarted again, and trusts only the new CAs.
 */
export const RotationPhase = z.enum(['trust', 'applications', 'members', 'drop']);
export type RotationPhase = z.infer<typeof RotationPhase>;

export const RotationOptions = z.object({
  /** Quorate began it, and so must lock nobody out. */
  automatic: z.boolean(),
  /** It waits for no application and no absent host. */
  force: z.boolean(),
  allowDowntime: z.boolean(),
});
export type RotationOptions = z.infer<typeof RotationOptions>;

const Rotation = RotationOptions.extend({
  id: Id,
  phase: RotationPhase,
  /** The revision at which it began. */
  since: Count,
  /** The CAs that do not sign for members: first the new ones, and from the phase `members` on the old ones. */
  other: Authorities,
});
export type Rotation = z.infer<typeof Rotation>;

/**
 * A running cluster is turning TLS on. In the phase `dial` each member is restarted with certificates, so that it can
 * dial a peer over TLS. In the phase `listen` each is restarted again, and listens with TLS.
 */
const TlsSwitch = z.object({ id: Id, phase: z.enum(['dial', 'listen']), allowDowntime: z.boolean() });

export const RevokedCertificate = z.object({
  serial: Serial,
  name: z.string(),
  expiresAt: Timestamp,
  /** The ids of its CA and of its key. They are unknown for a certificate that the log has no record of. */
  ca: Id.optional(),
  key: Id.optional(),
  /** The revision that revoked it. An event leaves this out. */
  revision: Count.optional(),
});
export type RevokedCertificate = z.infer<typeof RevokedCertificate>;

/** All that a cluster's certificates follow from. The `Authorities` at its top level sign for the members. */
export const Pki = Authorities.extend({
  /** More names for the client port, such as a load balancer's. */
  sans: z.array(Address),
  /** How long a member's certificates last. */
  ttlMs: Count,
  revoked: z.array(RevokedCertificate).optional(),
  rotation: Rotation.optional(),
  tlsSwitch: TlsSwitch.optional(),
  /** The members of an imported cluster keep their old peer certificates until all of them trust the peer CA. */
  inheritsPeerCertificates: z.literal(true).optional(),
  /** The generation of the last decision that changed any of this. An agent fetches its TLS files again for each. */
  revision: Count.optional(),
  /** An etcd that was started with the files of an earlier revision than this has to be restarted. */
  restartAt: Count.optional(),
  /** A member's key that was made at an earlier revision than this has to be replaced. */
  newKeysAt: Count.optional(),
});
export type Pki = z.infer<typeof Pki>;

/** The revisions of the `Pki` that a member has, as its agent reports them. */
export const TlsRevisions = z.object({
  /** The revision of its files. */
  installed: Count,
  /** The revision at which its key was made, and that key's id. */
  key: Count,
  keyId: Id.optional(),
  /** The revision of the files with which its etcd was started. Without this, that etcd checks no revocation list. */
  started: Count.optional(),
});
export type TlsRevisions = z.infer<typeof TlsRevisions>;

/** One of a cluster's CAs. */
export interface CaRef {
  kind: 'peer' | 'client';
  of: Authorities;
}

export const caId = ({ kind, of }: CaRef): string => (kind === 'peer' ? of.peerCa : of.clientCa);

/** Returns when a CA expires, or undefined if it never does. */
export const caExpiry = ({ kind, of }: CaRef): string | undefined =>
  (kind === 'client' && of.supplied?.expiresAt) || of.caExpiresAt;

const Pem = z.string().max(PKI_LIMITS.pemChars, `it has more than ${PKI_LIMITS.pemChars} characters`);

/** The fields with which `form` and `cert-rotate-ca` choose a cluster's CAs. */
export const caFields = {
  /** The certificate of a CA that is to sign for the client port, and those of its issuers, in PEM. */
  caCert: Pem.optional(),
  /** That CA's private key, in PEM. */
  caKey: Pem.optional(),
  /** More CAs whose certificates the client port is to accept, in PEM. */
  trustCa: Pem.optional(),
  /** How long the CAs that Quorate makes last. The default is ten years. */
  caTtlMs: z
    .int()
    .min(60_000, 'a CA must last at least a minute')
    .max(100 * 365 * 24 * 60 * 60_000, 'a CA may last at most 100 years')
    .optional(),
};
export type CaChoice = z.output<z.ZodObject<typeof caFields>> & { keepCa?: boolean };

/** The CAs that a command has supplied, once the server has checked them and encrypted the key. */
export interface AdmittedCas {
  supplied?: (SuppliedCa & { id: string; hasRoot: boolean }) | undefined;
  clientTrust?: string | undefined;
}
