// Decides which certificates a member gets.

import { urlAddress } from '../../contracts/address.ts';
import { FIRST_RELEASE_BACKDATED_MS } from '../../contracts/capabilities.ts';
import {
  type CertificateOrder,
  type CertifyRequest,
  MEMBER_NAME,
  ROOT_USER,
  type SignedSet,
} from '../../contracts/certificates.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { inheritedNames } from '../../contracts/import.ts';
import { caId, PKI_LIMITS, type Pki } from '../../contracts/pki.ts';
import { encodeNotice } from '../../contracts/predecessors.ts';
import type { DecisionContext } from '../../domain/engine/request.ts';
import { logHasDecision } from '../../domain/health/halt.ts';
import { isValidAt } from '../../domain/model/issued.ts';
import { leafExpiry, toTheSecond } from '../../domain/model/pki.ts';
import { endedIncarnations } from '../../domain/model/predecessors.ts';
import { type Cluster, type Member, memberRef } from '../../domain/model/state.ts';
import { logBehind } from '../../reasons/log.ts';
import { computeDigest } from '../../runtime/digest.ts';
import { caTooOld, memberNotLogged, tooManyValid } from './reasons.ts';
import { checkCanSign, checkKey } from './signing.ts';

type Use = SignedSet['certificates'][number]['use'];
type Subject = Pick<CertificateOrder, 'ca' | 'names' | 'commonName' | 'uses'>;
const LOOPBACK = ['localhost', '127.0.0.1', '::1'];
const USES: Use[] = ['peer', 'server', 'admin'];

function describeSubjects(member: Member, address: string, cluster: Cluster, pki: Pki): Record<Use, Subject> {
  // While a host changes its address, its etcd is dialled at the old one as well.
  const addresses = [
    address,
    member.placement?.address,
    member.registeredUrl && urlAddress(member.registeredUrl),
    ...inheritedNames(cluster.spec, member.host),
  ];
  // A host of an earlier incarnation has the same client CA, and so can verify that it has been superseded.
  const notices = endedIncarnations(cluster).map(encodeNotice);
  const names = [...new Set([MEMBER_NAME, ...addresses.flatMap((it) => it ?? []), ...notices])];
  const client = { kind: 'client', of: pki } as const;
  return {
    // An imported cluster may check where a peer dials from, and a peer on the same machine dials from loopback.
    peer: {
      ca: { kind: 'peer', of: pki },
      names: cluster.spec.imported ? [...names, ...LOOPBACK] : names,
      uses: ['server', 'client'],
    },
    // etcd's JSON gateway presents this certificate to etcd as a client, so it must not name a user.
    server: {
      ca: client,
      names: [...names, ...LOOPBACK, ...pki.sans],
      uses: ['server', 'client'],
    },
    admin: { ca: client, commonName: ROOT_USER, uses: ['client'] },
  };
}

/**
 * Returns the certificates that were lately signed on the same terms. They are signed again as they were, so that an
 * agent that asks often, as for each new revocation list, adds nothing to the log.
 */
function findRecentSet(
  { issued }: Cluster,
  member: string,
  key: string,
  terms: string,
  now: Date,
): SignedSet | undefined {
  const isFresh = (issuedAt: string, expiresAt: string) => {
    const ageMs = now.getTime() - Date.parse(issuedAt);
    return ageMs >= 0 && ageMs < (Date.parse(expiresAt) - Date.parse(issuedAt)) / 6;
  };
  const alike = issued.filter((it) => it.member === member && it.key === key && it.terms === terms);
  const latest = alike.findLast(({ issuedAt, expiresAt }) => isFresh(issuedAt, expiresAt));
  const certificates = USES.flatMap((use) =>
    alike
      .filter((it) => it.seq === latest?.seq && it.use === use)
      .map(({ serial, ca, expiresAt }) => ({ use, serial, ca, expiresAt })),
  );
  return latest && certificates.length === USES.length
    ? { key, terms, issuedAt: latest.issuedAt, certificates }
    : undefined;
}

interface MemberOrders {
  ok: true;
  cluster: Cluster;
  pki: Pki;
  /** These must be in the log before anything is signed. */
  events: ClusterEvent[];
  /** The certificates for the peer port, for the client port and for the agent, in that order. */
  orders: CertificateOrder[];
}

/** A host gets certificates only for its own member, and only while the cluster has that member. */
export function orderMemberCertificates(
  host: string,
  { cluster: name, member: incarnation, publicKey, address, agent, held }: CertifyRequest,
  { key, newSerial }: { key: string; newSerial(): string },
  context: DecisionContext,
): MemberOrders | Refusal {
  const { fleet, wall: now } = context.input;
  const member = fleet.clusters
    .get(name)
    ?.members.find((it) => it.incarnation === incarnation && it.host === host);
  if (!member?.placement) return refuse(memberNotLogged(name, host));
  const secured = checkCanSign(name, context);
  if (!secured.ok) return secured;
  const { cluster, pki } = secured;
  // The part of the log that was lost has revoked a certificate or replaced a CA, and must not be undone.
  if (
    held &&
    held.revision !== (pki.revision ?? 0) &&
    !logHasDecision(cluster, { member: incarnation, decision: held })
  )
    return refuse(logBehind(name, host, held));
  const revoked = checkKey(key, cluster);
  if (revoked) return refuse(revoked);

  const subjects = describeSubjects(member, address, cluster, pki);
  const terms = computeDigest([
    subjects.server.names,
    pki.peerCa,
    pki.clientCa,
    pki.supplied?.expiresAt,
    agent === undefined,
  ]);
  const recent = findRecentSet(cluster, incarnation, key, terms, now);
  const valid = cluster.issued.filter((it) => it.member === incarnation && isValidAt(it, now));
  if (!recent && valid.length >= PKI_LIMITS.ofMember) return refuse(tooManyValid(name, host, valid.length));
  const set = recent ?? {
    key,
    terms,
    issuedAt: toTheSecond(now.getTime()),
    certificates: USES.map((use) => {
      const { ca } = subjects[use];
      return { use, serial: newSerial(), ca: caId(ca), expiresAt: leafExpiry(ca, now, pki.ttlMs) };
    }),
  };
  if (!set.certificates.every((it) => isValidAt(it, now))) return refuse(caTooOld(name));
  // An agent of the first release sends no id, and takes a certificate's age from the start of its validity. It would
  // find one that is valid from 2020 due at once, ask ever more rarely, and so let a short-lived one expire.
  const validFrom =
    agent === undefined ? new Date(Date.parse(set.issuedAt) - FIRST_RELEASE_BACKDATED_MS) : undefined;
  const common = { cluster: name, publicKey, holder: host, validFrom };
  return {
    ...secured,
    events: recent ? [] : [{ type: 'certificate.signed', ...memberRef(member), ...set }],
    orders: set.certificates.map(({ use, serial, expiresAt }) => ({
      ...common,
      ...subjects[use],
      serial,
      expiresAt,
    })),
  };
}
