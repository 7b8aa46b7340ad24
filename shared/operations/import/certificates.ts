// Decides what becomes of an imported cluster's TLS.

import { Address, urlAddress } from '../../contracts/address.ts';
import { YEAR_MS } from '../../contracts/certificates.ts';
import type { Reason } from '../../contracts/errors.ts';
import {
  findHostSetup,
  type HostSetup,
  type Imported,
  inheritedFolderName,
  lacksCaKey,
} from '../../contracts/import.ts';
import { LIMITS } from '../../contracts/limits.ts';
import type { Pki } from '../../contracts/pki.ts';
import type { FoundTls } from '../../contracts/survey.ts';
import type { DecisionContext } from '../../domain/engine/request.ts';
import { isRevoked } from '../../domain/model/pki.ts';
import { currentReport, type PlannerInput } from '../../domain/model/planner-input.ts';
import type { Cluster } from '../../domain/model/state.ts';
import { settingNotKept } from '../../reasons/import-survey.ts';
import { newAuthorities } from '../rotate-ca/authorities.ts';
import { memberNeedsCertificates, peerCaShared, suitesNeedRsa } from './reasons.ts';

export const joinPems = (lists: string[][]): string | undefined =>
  [...new Set(lists.flat())].sort().join('') || undefined;

/** Returns the names that all members' certificates share, such as a load balancer's. A new member gets them too. */
function findSharedNames(setups: HostSetup[]): string[] {
  const own = setups.flatMap(({ clientUrls, peerUrls }) => [...clientUrls, ...peerUrls].map(urlAddress));
  const shared = (setups[0]?.names ?? []).filter((name) => setups.every(({ names }) => names.includes(name)));
  return shared
    .flatMap((name) => Address.safeParse(name).data ?? [])
    .filter((name) => ![...own, 'localhost', '127.0.0.1', '::1'].includes(name))
    .sort()
    .slice(0, LIMITS.sans);
}

/**
 * Returns the `Pki` under which Quorate issues from the cluster's own CA, unless it has no key or has that `Pki` already.
 * The members go on accepting all that they accepted.
 */
export function choosePki(
  imported: Imported,
  found: FoundTls[],
  current: Pki | undefined,
  context: DecisionContext,
): Pki | undefined {
  const supplied = context.cas?.supplied;
  const kept = !supplied || supplied.chain === current?.supplied?.chain ? current : undefined;
  const base = kept ?? (supplied && { ...newAuthorities({ supplied }, undefined, context), ttlMs: YEAR_MS });
  if (!base) return undefined;
  const inherited = {
    clientTrust: joinPems(found.map(({ clientTrust }) => clientTrust)),
    peerTrust: joinPems(found.map(({ peerTrust }) => peerTrust)),
    sans: findSharedNames(Object.values(imported.hosts)),
  };
  const newlyRevoked = (context.revokedSerials ?? [])
    .filter((serial) => !current || !isRevoked(current, serial))
    .map((serial) => ({ serial, name: 'unknown', expiresAt: base.supplied?.expiresAt ?? '' }));
  const revoked = [...(current?.revoked ?? []), ...newlyRevoked];
  const isSame =
    kept &&
    newlyRevoked.length === 0 &&
    kept.clientTrust === inherited.clientTrust &&
    kept.peerTrust === inherited.peerTrust &&
    `${kept.sans}` === `${inherited.sans}`;
  return isSame
    ? undefined
    : {
        ...base,
        ...inherited,
        ...(revoked.length > 0 && { revoked }),
        inheritsPeerCertificates: imported.peerTls || undefined,
      };
}

/** Without its CA's key, a cluster can have a member only on a host that has been given certificates. */
export function checkHasCertificates(
  host: string,
  cluster: Cluster,
  input: PlannerInput,
): Reason | undefined {
  const { name, spec } = cluster;
  if (!spec.imported || !lacksCaKey(spec) || findHostSetup(spec, host)) return undefined;
  const folder = inheritedFolderName(name, spec.imported);
  if (currentReport(host, input)?.inheritedFolders?.includes(folder)) return undefined;
  return memberNeedsCertificates(name, host, spec.imported, `tls/${folder} in the agent's --dir`);
}

/**
 * Returns the settings of a member that would lock somebody out, or be lost, once it serves Quorate's certificates.
 * Those have ECDSA keys, and names of Quorate's choice.
 */
export function checkCanIssue(
  host: string,
  { settings, tlsChecks }: Pick<HostSetup, 'settings' | 'tlsChecks'>,
  unset: string[] = [],
): Reason[] {
  const suites = settings['cipher-suites'];
  const named = Object.entries(tlsChecks).filter(
    ([name]) => name.includes('-allowed-') && !unset.includes(name),
  );
  return [
    ...(suites?.includes('_RSA_') && !suites.includes('_ECDSA_') ? [suitesNeedRsa(host, suites)] : []),
    ...named.map(([name, value]) =>
      settingNotKept(host, {
        name,
        value,
        why: 'the certificates that Quorate issues would not have that name',
      }),
    ),
  ];
}

/** A CA that signs for applications opens the peer ports to them for as long as those trust it. */
export const sharedCaWarnings = (cluster: string, pki: Pki | undefined): Reason[] =>
  pki?.supplied && pki.peerTrust?.split(/(?=-----BEGIN)/).some((ca) => pki.supplied?.chain.includes(ca))
    ? [peerCaShared(cluster)]
    : [];
