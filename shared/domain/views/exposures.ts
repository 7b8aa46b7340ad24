// What former callers and members still hold of a cluster. Each entry stays until somebody has dealt with it.

import { hasExpired } from '../../contracts/grant-limits.ts';
import type { Pki } from '../../contracts/pki.ts';
import type { Exposure } from '../../contracts/views.ts';
import { checkOwnList } from '../../operations/revoke/command.ts';
import { findCause } from '../../operations/revoke/plan.ts';
import {
  caKeysExposed,
  certificateLeftBehind,
  certificatesUnlisted,
  credentialsLeftBehind,
  memberOfRevokedHost,
  revocationOwed,
  revocationUnchecked,
  snapshotDownloaded,
  trustLeftBehind,
} from '../../operations/revoke/reasons.ts';
import { validCertificates } from '../../operations/revoke/revocation.ts';
import { tokenLeftBehind } from '../../reasons/join.ts';
import { hasClustersWithin, type Reader } from '../access/scope.ts';
import type { Assessment } from '../health/assessment.ts';
import type { Fleet } from '../model/fleet.ts';
import { isOfRevokedCaller, isValidAt } from '../model/issued.ts';
import { isTrusted } from '../model/pki.ts';
import { isWanted } from '../model/state.ts';

/** The caller may have kept the key, so a renewal does not help. The certificate counts until it is revoked or expires. */
function leftCertificates(pki: Pki, assessment: Assessment): Exposure[] {
  const { cluster, input } = assessment;
  const left = validCertificates(assessment, pki).flatMap((it) => {
    const holder = it.member === undefined && isTrusted(pki, it.ca) && input.fleet.files.findRevoked(it);
    return holder && !findCause(it, pki, assessment) ? { ...it, holder } : [];
  });
  const latest = new Map(left.map((it) => [`${it.name} ${it.key}`, it]));
  return [...latest.values()].map((it) => ({ ...certificateLeftBehind(cluster.name, it), name: it.holder }));
}

function trustedCas(pki: Pki, { cluster, input }: Assessment): Exposure[] {
  const inUse = cluster.trustGiven.filter(({ pem }) =>
    [pki, pki.rotation?.other].some((it) => it?.clientTrust === pem),
  );
  return inUse.flatMap((it) => {
    const name = input.fleet.files.findRevoked(it);
    return name ? { ...trustLeftBehind(cluster.name, name), name } : [];
  });
}

/** These last only a moment, unless no controller runs, the cluster is halted or its revocation list is full. */
function owedRevocations(pki: Pki, assessment: Assessment): Exposure[] {
  const owed = validCertificates(assessment, pki).filter(
    (it) => findCause(it, pki, assessment) === 'access-revoked',
  );
  const callers = new Set(owed.map(({ by, name }) => by ?? name));
  return [...callers].map((name) => ({ ...revocationOwed(assessment.cluster.name, name), name }));
}

function unlistedCertificates(pki: Pki, { cluster, input }: Assessment): Exposure[] {
  return cluster.unlisted.flatMap((it): Exposure[] => {
    const { name = '', by, member, expiresAt } = it;
    if (!isValidAt(it, input.wall) || !isTrusted(pki, it.ca)) return [];
    if (isOfRevokedCaller(it, input.fleet.files.revocations)) {
      const whose = member ? `the host ${name}` : `${name}, issued by ${by},`;
      return [{ ...certificatesUnlisted(cluster.name, whose, expiresAt), name: member ? name : by }];
    }
    const hasLeft =
      member !== undefined && !cluster.members.some(({ incarnation }) => incarnation === member);
    return hasLeft ? [certificatesUnlisted(cluster.name, `a former member on ${name}`, expiresAt)] : [];
  });
}

function downloads({ cluster, input }: Assessment): Exposure[] {
  const { pki } = cluster.spec;
  return cluster.downloads.flatMap((it): Exposure[] => {
    const name = input.fleet.files.findRevoked(it);
    if (!name) return [];
    if (it.what === 'snapshot') return [{ ...snapshotDownloaded(cluster.name, name), name }];
    return pki && it.cas.some((ca) => isTrusted(pki, ca))
      ? [{ ...caKeysExposed(cluster.name, name), name }]
      : [];
  });
}

function uncheckedRevocations(pki: Pki, { cluster, members, input }: Assessment): Exposure[] {
  if (!pki.revoked?.some((it) => isValidAt(it, input.wall))) return [];
  const hosts = members
    .filter(({ own }) => own?.process && own.tls?.started === undefined)
    .map(({ host }) => host);
  return [
    checkOwnList(cluster) ?? [],
    hosts.length > 0 ? revocationUnchecked(cluster.name, hosts) : [],
  ].flat();
}

export function findExposures(assessment: Assessment): Exposure[] {
  const { cluster, members, input } = assessment;
  const { pki } = cluster.spec;
  if (cluster.destroyed) return [];
  const ofRevokedHosts = members.filter((it) => isWanted(it) && input.fleet.files.isRevoked(it.host));
  return [
    ...ofRevokedHosts.map(({ host }) => ({ ...memberOfRevokedHost(cluster.name, host), name: host })),
    ...(pki
      ? [owedRevocations, leftCertificates, trustedCas, unlistedCertificates, uncheckedRevocations].flatMap(
          (find) => find(pki, assessment),
        )
      : []),
    ...downloads(assessment),
  ];
}

/** Returns the credentials files that work, and that a revoked caller has granted or downloaded. */
export function findExposedGrants(fleet: Fleet, reader: Reader, now: Date): Exposure[] {
  const visible = fleet.files
    .exposedFiles()
    .filter((it) => hasClustersWithin(reader, it) && !hasExpired(it, now.getTime()));
  return visible.map(({ holder, role, name }) => ({
    ...(role === 'token' ? tokenLeftBehind(holder, name) : credentialsLeftBehind(holder, role, name)),
    name: holder,
  }));
}
