import type { ClusterEvent } from '../../../contracts/events.ts';
import { isImporting, lacksCaKey } from '../../../contracts/import.ts';
import { PKI_LIMITS, type Pki } from '../../../contracts/pki.ts';
import { isSameCertificate, withIssued } from '../certificates.ts';
import { withSigned, withUnlisted } from '../issued.ts';
import { applicationTrust, trustName } from '../pki.ts';
import type { Cluster, Download, IssuedCertificate } from '../state.ts';
import { type EventAbout, type EventContext, withMember } from './members.ts';
import { withPki } from './pki.ts';

/** How many callers' downloads a cluster remembers. The log has all of them. */
const DOWNLOADS_KEPT = 256;

export function withDownload(
  cluster: Cluster,
  what: Download['what'],
  { by, seq }: EventContext,
  cas: string[] = [],
): Cluster {
  const others = cluster.downloads.filter(
    (it) => it.what !== what || it.by !== by || `${it.cas}` !== `${cas}`,
  );
  // Snapshots are forgotten first, because only a key is still a danger.
  const kept = [...others, { what, by, seq, cas }].sort((a, b) => a.cas.length - b.cas.length);
  return { ...cluster, downloads: kept.slice(-DOWNLOADS_KEPT) };
}

/** Notes who has supplied a CA's key, or CAs to trust, in an event that is about to be applied. */
export function withGivenCas(cluster: Cluster, event: ClusterEvent, context: EventContext): Cluster {
  const { pki } = cluster.spec;
  const isRotation = event.type === 'ca.rotation-started';
  const given = isRotation ? event.next : event.type === 'cluster.requested' && pki;
  if (!given) return cluster;
  const isNewKey = given.supplied && !(isRotation && given.clientCa === pki?.clientCa);
  const next = isNewKey ? withDownload(cluster, 'ca-keys', context, [given.clientCa]) : cluster;
  const pem = given.clientTrust;
  if (!pem || (isRotation && !event.trustGiven)) return next;
  const current = cluster.trustGiven.filter((it) => it.pem === pki?.clientTrust && it.pem !== pem);
  return { ...next, trustGiven: [...current, { pem, by: context.by, seq: context.seq }] };
}

function afterIssue(
  cluster: Cluster,
  pki: Pki,
  { type: _, ...tracked }: EventAbout<'certificate'> & { type: 'certificate.issued' },
  { by, seq, at }: EventContext,
): Cluster {
  const { serial, name, key, issuedAt, expiresAt, transient, trust = trustName(pki) } = tracked;
  const next = {
    ...cluster,
    certificates: withIssued(cluster.certificates, { ...tracked, trust }),
    renewedAt: transient ? cluster.renewedAt : at,
  };
  const record = { ca: applicationTrust(pki)[0].clientCa, name, by, seq, expiresAt };
  if (serial === undefined) return withUnlisted(next, [record]);
  return withSigned(
    next,
    [{ ...record, serial, key, issuedAt, use: transient ? 'transient' : 'application' }],
    at,
  );
}

function afterRevocation(
  cluster: Cluster,
  pki: Pki,
  { certificates, disconnect }: EventAbout<'certificate'> & { type: 'certificate.revoked' },
  context: EventContext,
): Cluster {
  const stays = ({ serial }: { serial?: string | undefined }) =>
    !certificates.some((it) => it.serial === serial);
  // The decision has made sure that those which fall off a full list have expired.
  const revoked = [
    ...(pki.revoked ?? []).filter(stays),
    ...certificates.map((it) => ({ ...it, revision: context.generation })),
  ]
    .sort((a, b) => a.expiresAt.localeCompare(b.expiresAt))
    .slice(-PKI_LIMITS.revoked);
  const next = {
    ...cluster,
    issued: cluster.issued.filter(stays),
    revokedKeys: [
      ...new Set([...cluster.revokedKeys, ...certificates.flatMap(({ key }) => key ?? [])]),
    ].slice(-PKI_LIMITS.revoked),
    certificates: cluster.certificates.filter((tracked) =>
      tracked.serial === undefined ? !certificates.some(({ key }) => key === tracked.key) : stays(tracked),
    ),
  };
  return withPki(
    next,
    { ...pki, revoked, restartAt: disconnect ? context.generation : pki.restartAt },
    context,
  );
}

const withExpiry = (
  cluster: Cluster,
  { member, expiresAt }: { member: string; expiresAt: string },
): Cluster => withMember(cluster, member, () => ({ certificateExpiresAt: expiresAt }));

export function evolveCertificates(
  cluster: Cluster,
  event: EventAbout<'certificate'>,
  context: EventContext,
): Cluster {
  const { pki } = cluster.spec;
  const { seq, at } = context;
  // An imported member's own certificates expire too, although Quorate has not issued them.
  if (event.type === 'certificate.installed' && (lacksCaKey(cluster.spec) || isImporting(cluster.spec)))
    return withExpiry(cluster, event);
  if (!pki) return cluster;
  switch (event.type) {
    case 'certificate.installed': {
      const { member, host: name, expiresAt } = event;
      const next = withExpiry(cluster, event);
      // Release 0.1.0 logged nothing when it signed for a member.
      const isListed = [...cluster.issued, ...(pki.revoked ?? [])].some(
        (it) => it.name === name && it.expiresAt === expiresAt,
      );
      return isListed ? next : withUnlisted(next, [{ ca: pki.clientCa, name, member, seq, expiresAt }]);
    }
    case 'certificate.signed': {
      const { member, host: name, key, terms, issuedAt } = event;
      const signed = event.certificates.map(
        (it): IssuedCertificate => ({ ...it, member, name, key, terms, issuedAt, seq }),
      );
      return withSigned(cluster, signed, at);
    }
    case 'certificate.issued':
      return afterIssue(cluster, pki, event, context);
    case 'certificate.confirmed': {
      const certificates = cluster.certificates.map((it) =>
        it.serial === event.serial ? { ...it, unconfirmed: undefined } : it,
      );
      return { ...cluster, certificates, renewedAt: at };
    }
    case 'certificate.forgotten':
      return { ...cluster, certificates: cluster.certificates.filter((it) => !isSameCertificate(it, event)) };
    case 'certificate.revoked':
      return afterRevocation(cluster, pki, event, context);
  }
}
