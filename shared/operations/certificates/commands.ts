import * as z from 'zod';
import {
  type CertificateOrder,
  HolderName,
  PublicKey,
  TtlMs,
  YEAR_MS,
} from '../../contracts/certificates.ts';
import { commonFields } from '../../contracts/commands.ts';
import type { Reason } from '../../contracts/errors.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { Id } from '../../contracts/names.ts';
import { PKI_LIMITS, Serial } from '../../contracts/pki.ts';
import type { DecisionContext } from '../../domain/engine/request.ts';
import { unknownCluster } from '../../domain/engine/unknown-names.ts';
import { isSameCertificate, listedCertificates } from '../../domain/model/certificates.ts';
import { isValidAt } from '../../domain/model/issued.ts';
import {
  applicationDeadlineMs,
  applicationTrust,
  leafExpiry,
  toTheSecond,
  trustName,
} from '../../domain/model/pki.ts';
import type { Cluster } from '../../domain/model/state.ts';
import { caTooOld, tooManyCertificates, tooManyValid, unknownCertificate } from './reasons.ts';
import { checkCanSign, checkKey } from './signing.ts';

const CertIssueBody = z.strictObject({
  ...commonFields,
  name: HolderName,
  publicKey: PublicKey,
  ttlMs: TtlMs.default(YEAR_MS),
  /** Whether `name` is also the certificate's common name, and so the etcd user that it acts as. */
  cn: z.boolean().default(true),
  transient: z.boolean().default(false),
  /** The caller sends `cert-confirm` once it has stored the answer. A CA rotation then does not count on it any earlier. */
  willConfirm: z.boolean().optional(),
});
type CertIssueBody = z.output<typeof CertIssueBody>;

const CertConfirmBody = z.strictObject({ ...commonFields, name: HolderName, serial: Serial });
type CertConfirmBody = z.output<typeof CertConfirmBody>;

const CertForgetBody = z.strictObject({ ...commonFields, name: HolderName, key: Id.optional() });
type CertForgetBody = z.output<typeof CertForgetBody>;

type Change = { ok: true; cluster: Cluster; events: ClusterEvent[]; order?: CertificateOrder } | Refusal;

/** Returns why a cluster cannot track one more certificate of a holder. */
function checkRoom(
  { name, transient }: CertIssueBody,
  key: string,
  by: string,
  cluster: Cluster,
  now: Date,
): Reason | undefined {
  const others = listedCertificates(cluster.certificates, now).filter(
    (it) => !it.transient && !isSameCertificate(it, { name, key }),
  );
  if (!transient && others.length >= LIMITS.certificates)
    return tooManyCertificates(cluster.name, others.length);
  // Past the limit the oldest would lose its record. An application must not be able to make one irrevocable that way.
  const own = cluster.issued.filter((it) => by === name && it.by === by && isValidAt(it, now));
  return own.length >= PKI_LIMITS.ofCaller ? tooManyValid(cluster.name, name, own.length) : undefined;
}

export interface Requester {
  by: string;
  /** A certificate must not outlive the grant of the caller that gets it. */
  longestTtlMs?: number;
}

/** An application's certificate can only be a client's, so it can pose neither as a peer nor as a server. */
export function issueCertificate(
  target: string,
  body: CertIssueBody,
  { key, serial, by, longestTtlMs = Infinity }: Requester & { key: string; serial: string },
  context: DecisionContext,
): Change {
  const secured = checkCanSign(target, context);
  if (!secured.ok) return secured;
  const { cluster, pki } = secured;
  const { name, publicKey, cn, ttlMs, transient, willConfirm } = body;
  const now = context.input.wall;
  const [authorities] = applicationTrust(pki);
  const ca = { kind: 'client', of: authorities } as const;
  const expiresAt = leafExpiry(
    ca,
    now,
    Math.min(ttlMs, longestTtlMs, applicationDeadlineMs(authorities) - now.getTime()),
  );
  const objection =
    checkKey(key, cluster) ??
    (isValidAt({ expiresAt }, now) ? checkRoom(body, key, by, cluster, now) : caTooOld(target));
  if (objection) return refuse(objection);
  const issuedAt = toTheSecond(now.getTime());
  const unconfirmed =
    (willConfirm && pki.rotation?.phase === 'applications' && authorities.clientCa !== pki.clientCa) ||
    undefined;
  const trust = trustName(pki);
  const askedTtlMs = expiresAt < toTheSecond(now.getTime() + ttlMs) ? ttlMs : undefined;
  return {
    ok: true,
    cluster,
    events: [
      {
        type: 'certificate.issued',
        name,
        key,
        issuedAt,
        expiresAt,
        transient,
        serial,
        trust,
        askedTtlMs,
        unconfirmed,
      },
    ],
    order: {
      cluster: target,
      ca,
      serial,
      publicKey,
      holder: name,
      commonName: cn ? name : undefined,
      uses: ['client'],
      expiresAt,
    },
  };
}

export function confirmCertificate(
  target: string,
  { name, serial }: CertConfirmBody,
  { input }: DecisionContext,
): Change {
  const cluster = input.fleet.clusters.get(target);
  if (!cluster || cluster.destroyed) return unknownCluster(target, input);
  const isAwaited = cluster.certificates.some(
    (it) => it.name === name && it.serial === serial && it.unconfirmed,
  );
  return { ok: true, cluster, events: isAwaited ? [{ type: 'certificate.confirmed', serial }] : [] };
}

export function forgetCertificate(
  target: string,
  { name, key }: CertForgetBody,
  { input }: DecisionContext,
): Change {
  const cluster = input.fleet.clusters.get(target);
  if (!cluster || cluster.destroyed) return unknownCluster(target, input);
  const meant = cluster.certificates.filter((it) => it.name === name && (key ?? it.key) === it.key);
  if (meant.length > 0)
    return {
      ok: true,
      cluster,
      events: meant.map((it) => ({ type: 'certificate.forgotten', name, key: it.key })),
    };
  const names = [...new Set(cluster.certificates.map((it) => it.name))];
  return refuse(unknownCertificate(target, name, key, names));
}

export const certForgetCommand = {
  summary: 'Stop tracking a client’s certificate',
  body: CertForgetBody,
};

export const certIssueCommand = {
  summary: 'Sign a client’s certificate',
  body: CertIssueBody,
};

export const certConfirmCommand = {
  summary: 'Say that a client has stored its new certificate',
  body: CertConfirmBody,
};
