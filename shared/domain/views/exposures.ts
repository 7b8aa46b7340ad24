// What former callers and members still hold of a cluster. Each entry stays until somebody has dealt with it.

import type { Pki } from '../../contracts/pki.ts';
import type { Exposure } from '../../contracts/views.ts';
import { checkOwnList } from '../../operations/revoke/command.ts';
import {
  caKeysExposed,
  certificateLeftBehind,
  certificatesUnlisted,
  memberOfRevokedHost,
  revocationUnchecked,
  snapshotDownloaded,
} from '../../operations/revoke/reasons.ts';
import { validCertificates } from '../../operations/revoke/revocation.ts';
import type { Assessment } from '../health/assessment.ts';
import { isOfRevokedCaller, isValidAt } from '../model/issued.ts';
import { isTrusted } from '../model/pki.ts';
import { isWanted } from '../model/state.ts';

/** A certificate stops counting once a caller with access has renewed it, and so has vouched for its key. */
function leftCertificates(pki: Pki, assessment: Assessment): Exposure[] {
  const { cluster, input } = assessment;
  const { revocations } = input.fleet;
  const valid = validCertificates(assessment, pki).filter(
    (it) => it.member === undefined && isTrusted(pki, it.ca),
  );
  const left = valid.filter((it) => isOfRevokedCaller(it, revocations));
  const vouched = new Set(valid.filter((it) => !left.includes(it)).map(({ name, key }) => `${name} ${key}`));
  const latest = new Map(left.map((it) => [`${it.name} ${it.key}`, it]));
  return [...latest].flatMap(([holder, it]) =>
    vouched.has(holder) ? [] : { ...certificateLeftBehind(cluster.name, it), name: it.by },
  );
}

function unlistedCertificates(pki: Pki, { cluster, input }: Assessment): Exposure[] {
  return cluster.unlisted.flatMap((it): Exposure[] => {
    const { name = '', by, member, expiresAt } = it;
    if (!isValidAt(it, input.wall) || !isTrusted(pki, it.ca)) return [];
    if (isOfRevokedCaller(it, input.fleet.revocations)) {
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
  return cluster.downloads
    .filter((it) => isOfRevokedCaller(it, input.fleet.revocations))
    .flatMap(({ what, by, cas }): Exposure[] => {
      if (what === 'snapshot') return [{ ...snapshotDownloaded(cluster.name, by), name: by }];
      return pki && cas.some((ca) => isTrusted(pki, ca))
        ? [{ ...caKeysExposed(cluster.name, by), name: by }]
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
  const ofRevokedHosts = members.filter(
    (it) =>
      isWanted(it) &&
      it.presence !== 'online' &&
      (it.history.at(-1)?.seq ?? 0) < (input.fleet.revocations.get(it.host) ?? 0),
  );
  return [
    ...ofRevokedHosts.map(({ host }) => ({ ...memberOfRevokedHost(cluster.name, host), name: host })),
    ...(pki
      ? [
          ...leftCertificates(pki, assessment),
          ...unlistedCertificates(pki, assessment),
          ...uncheckedRevocations(pki, assessment),
        ]
      : []),
    ...downloads(assessment),
  ];
}
