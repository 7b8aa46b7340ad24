import * as z from 'zod';
import { urlAddress } from '../../contracts/address.ts';
import { FIRST_RELEASE_BACKDATED_MS } from '../../contracts/capabilities.ts';
import {
  type CertificateOrder,
  type CertifyRequest,
  HolderName,
  MEMBER_NAME,
  type Pki,
  PublicKey,
  ROOT_USER,
  TtlMs,
  YEAR_MS,
} from '../../contracts/certificates.ts';
import { commonFields } from '../../contracts/commands.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { Id } from '../../contracts/names.ts';
import { encodeNotice } from '../../contracts/predecessors.ts';
import type { DecisionContext } from '../../domain/engine/request.ts';
import { unknownCluster } from '../../domain/engine/unknown-names.ts';
import { isSameCertificate, listedCertificates } from '../../domain/model/certificates.ts';
import { endedIncarnations } from '../../domain/model/predecessors.ts';
import type { Cluster } from '../../domain/model/state.ts';
import { memberNotLogged, tooManyCertificates, unknownCertificate } from './reasons.ts';

const CertIssueBody = z.strictObject({
  ...commonFields,
  name: HolderName,
  publicKey: PublicKey,
  ttlMs: TtlMs.default(YEAR_MS),
  /** Whether `name` is also the certificate's common name, and so the etcd user that it acts as. */
  cn: z.boolean().default(true),
  transient: z.boolean().default(false),
});
type CertIssueBody = z.output<typeof CertIssueBody>;

const CertForgetBody = z.strictObject({ ...commonFields, name: HolderName, key: Id.optional() });
type CertForgetBody = z.output<typeof CertForgetBody>;

type Secured = { ok: true; cluster: Cluster; pki: Pki };

/** Returns the cluster, if this controller can sign for it. */
function checkCanSign(name: string, { input, secret }: DecisionContext): Secured | Refusal {
  const cluster = input.fleet.clusters.get(name);
  if (!cluster || cluster.destroyed) return unknownCluster(name, input);
  const { pki } = cluster.spec;
  if (!pki) {
    return refuse({
      code: 'tls-off',
      message: `${name} was formed with --tls off, so it has no certificates`,
      hint: 'Its endpoints are all that a client needs.',
    });
  }
  if (pki.secret === secret) return { ok: true, cluster, pki };
  return refuse({
    code: 'wrong-secret',
    message: `the CAs of ${name} come from the secret ${pki.secret}, and the server that answered has the secret ${secret}`,
    hint: 'Give every server the --secret-file that the cluster was formed under. No other can sign for it.',
  });
}

/**
 * Returns the certificates to sign for a member. A host gets them only for its own member, and only while the cluster
 * has it.
 */
export function memberOrders(
  host: string,
  { cluster: name, member: incarnation, publicKey, address, agent }: CertifyRequest,
  context: DecisionContext,
): { ok: true; orders: Record<'peer' | 'server' | 'admin', CertificateOrder> } | Refusal {
  const member = context.input.fleet.clusters
    .get(name)
    ?.members.find((it) => it.incarnation === incarnation && it.host === host);
  if (!member?.placement) return refuse(memberNotLogged(name, host));
  const secured = checkCanSign(name, context);
  if (!secured.ok) return secured;
  const { peerCa, clientCa, sans, ttlMs } = secured.pki;
  // While a host changes its address, its etcd is dialled at the old one as well.
  const addresses = [
    address,
    member.placement.address,
    ...(member.registeredUrl ? [urlAddress(member.registeredUrl)] : []),
  ];
  // An agent of the first release sends no id, and takes a certificate's age from the start of its validity. It would
  // find one that is valid from 2020 due at once, ask ever more rarely, and so let a short-lived one expire.
  const validFrom =
    agent === undefined ? new Date(context.input.wall.getTime() - FIRST_RELEASE_BACKDATED_MS) : undefined;
  const common = { cluster: name, publicKey, holder: host, ttlMs, validFrom };
  const client = { ...common, ca: { kind: 'client' as const, id: clientCa } };
  // A host of an earlier incarnation has the same client CA, and so can verify that it has been superseded.
  const notices = endedIncarnations(secured.cluster).map(encodeNotice);
  const names = [MEMBER_NAME, ...addresses, ...notices];
  return {
    ok: true,
    orders: {
      peer: { ...common, ca: { kind: 'peer', id: peerCa }, names, uses: ['server', 'client'] },
      // etcd's JSON gateway presents this certificate to etcd as a client, so it must not name a user.
      server: {
        ...client,
        names: [...names, 'localhost', '127.0.0.1', '::1', ...sans],
        uses: ['server', 'client'],
      },
      admin: { ...client, commonName: ROOT_USER, uses: ['client'] },
    },
  };
}

type Change = { ok: true; cluster: Cluster; events: ClusterEvent[]; order?: CertificateOrder } | Refusal;

/** Rounds a time down to whole seconds, as a certificate stores it. */
const toTheSecond = (ms: number): string => new Date(ms - (ms % 1000)).toISOString();

/** An application's certificate can only be a client's, so it can pose neither as a peer nor as a server. */
export function issueCertificate(
  target: string,
  { name, publicKey, cn, ttlMs, transient }: CertIssueBody,
  key: string,
  context: DecisionContext,
): Change {
  const secured = checkCanSign(target, context);
  if (!secured.ok) return secured;
  const { cluster, pki } = secured;
  const now = context.input.wall;
  const others = listedCertificates(cluster.certificates, now).filter(
    (it) => !it.transient && !isSameCertificate(it, { name, key }),
  );
  if (!transient && others.length >= LIMITS.certificates)
    return refuse(tooManyCertificates(target, others.length));
  const [issuedAt, expiresAt] = [toTheSecond(now.getTime()), toTheSecond(now.getTime() + ttlMs)];
  return {
    ok: true,
    cluster,
    events: [{ type: 'certificate.issued', name, key, issuedAt, expiresAt, transient }],
    order: {
      cluster: target,
      ca: { kind: 'client', id: pki.clientCa },
      publicKey,
      holder: name,
      commonName: cn ? name : undefined,
      uses: ['client'],
      ttlMs,
    },
  };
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
