// The flags with which a member of an imported cluster goes on looking the same to its clients and peers.

import { join } from 'node:path';
import {
  hostPort,
  memberClientUrl,
  memberPeerUrl,
  type Placement,
  urlAddress,
} from '../../../shared/contracts/address.ts';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import type { ClusterSpec } from '../../../shared/contracts/events.ts';
import {
  findHostSetup,
  findModelSetup,
  findOrigin,
  INHERITED_FILES,
  listInheritedFlags,
} from '../../../shared/contracts/import.ts';
import type { Settings } from '../../../shared/contracts/settings.ts';
import { memberTrust } from '../../../shared/domain/model/pki.ts';
import { inheritedLinkPath } from '../host/keyring.ts';

/** Moves a URL with its host to a new address, and gives it TLS once a cluster that had none has turned it on. */
function followPlacement(url: string, was: Placement, now: Placement): string {
  const moved = was.address !== now.address && urlAddress(url) === was.address;
  const here = moved ? url.replace(/\/\/.*:/, `//${hostPort(now.address, 0).slice(0, -1)}`) : url;
  return now.tls && !was.tls ? here.replace(/^http:/, 'https:') : here;
}

/** Returns the name and the URLs that differ from those of a member that Quorate has formed. */
export function buildInheritedFlags(assignment: Assignment, placement: Placement): Settings {
  const setup = findHostSetup(assignment.spec, assignment.host);
  const origin = findOrigin(assignment);
  if (!setup) return {};
  const was = setup.placement;
  // A later member listens where the first did only if it is on the same machine's address and ports.
  if (!origin && (was.address !== placement.address || was.clientPort !== placement.clientPort)) return {};
  const follow = (urls: string[]) => urls.map((url) => followPlacement(url, was, placement));
  return {
    'listen-client-urls': follow(setup.listenClientUrls).join(),
    'listen-peer-urls': follow(setup.listenPeerUrls).join(),
    // The agent reads a running etcd's address from the first of these.
    'advertise-client-urls': [...new Set([memberClientUrl(placement), ...follow(setup.clientUrls)])].join(),
    ...(origin && { name: origin.name, 'initial-cluster': `${origin.name}=${memberPeerUrl(placement)}` }),
  };
}

/** Returns the TLS flags of a member that serves certificates which Quorate did not issue. */
export function buildInheritedTlsFlags({ spec, host }: Assignment, folder: string): Settings {
  const { imported } = spec;
  if (!imported) return {};
  const files = listInheritedFlags(imported, host).map((flag) => [
    flag,
    join(inheritedLinkPath(folder), INHERITED_FILES[flag]),
  ]);
  return { ...Object.fromEntries(files), ...findModelSetup(imported, host)?.tlsChecks };
}

export const trustsOldPeerCa = ({ pki }: ClusterSpec): boolean =>
  pki !== undefined && memberTrust(pki).some(({ peerTrust }) => peerTrust);

/** Returns the flag, if the member had it, that lets a peer dial from an address that is not in its certificate. */
export function findSanCheck({ spec: { imported }, host }: Assignment): Settings {
  const checks = Object.entries((imported && findModelSetup(imported, host)?.tlsChecks) ?? {});
  return Object.fromEntries(checks.filter(([name]) => name.endsWith('skip-client-san-verification')));
}
