// Turns what was read of an old etcd's process into all that the controller needs to know of that member.

import {
  Address,
  etcdUrl,
  isWildcard,
  memberClientUrl,
  type Placement,
} from '../../../shared/contracts/address.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { HostSetup } from '../../../shared/contracts/import.ts';
import { quote } from '../../../shared/contracts/parse.ts';
import type { Settings } from '../../../shared/contracts/settings.ts';
import type { FoundEtcd, ListedEtcd, SurveyRequest } from '../../../shared/contracts/survey.ts';
import { portNumbers } from '../../../shared/domain/model/ports.ts';
import { minorVersion } from '../../../shared/etcd/version.ts';
import { otherClusterOnHost } from '../../../shared/operations/import/reasons.ts';
import {
  memberUnhealthy,
  noClientCertificate,
  portsOutOfRange,
  urlNotKept,
  versionTooOld,
  volumeDiffers,
} from '../../../shared/reasons/import-survey.ts';
import { readVersion } from '../etcd/binaries/installed.ts';
import { isSecure, parseHostPort } from '../etcd/https.ts';
import { findVolume, readVolumes } from '../host/mounts/mountinfo.ts';
import { followLinks } from '../host/mounts/paths.ts';
import { type AgentOptions, agentPaths } from '../host/options.ts';
import { examine, fetchMembers } from './examine.ts';
import { readImportClient, toPems } from './inherited-files.ts';
import {
  buildInheritedCredentials,
  chooseClientPair,
  describeTls,
  type InheritedPems,
  listNames,
  peerPair,
  serverPair,
} from './inherited-tls.ts';
import type { OldEtcd } from './old-etcd.ts';
import { resolveRevocationLists } from './revocation-lists.ts';
import { digestConfiguration, sortSettings } from './settings.ts';

/** These are etcd's own defaults. */
const DEFAULTS = {
  name: 'default',
  'listen-client-urls': 'http://localhost:2379',
  'listen-peer-urls': 'http://localhost:2380',
};

const splitUrls = (text = ''): string[] =>
  text
    .split(',')
    .map((url) => url.trim())
    .filter(Boolean);
const isHttp = (url: string): boolean => /^https?:\/\//.test(url) && URL.canParse(url);
const isLoopback = (address: string): boolean => /^(localhost|127\..*|::1)$/.test(address);

/** The URLs at which this host may reach the peer port. A peer port accepts only callers at an address in their certificate. */
function listOwnPeerUrls(flags: Settings, { ports }: OldEtcd, address: string): string[] {
  const urls = [
    ...splitUrls(flags['initial-advertise-peer-urls']),
    ...splitUrls(flags['listen-peer-urls']),
  ].filter(isHttp);
  const listened = urls
    .map((url) => ({ ...parseHostPort(url), tls: isSecure(url) }))
    .filter(({ port }) => ports.includes(port));
  return [
    ...new Set(listened.map(({ host, port, tls }) => etcdUrl(isWildcard(host) ? address : host, port, tls))),
  ];
}

/** A member publishes its name and its client URLs at each start. */
function findSelf(members: ListedEtcd[], flags: Settings): ListedEtcd | undefined {
  const named = members.filter(({ name }) => name === flags.name);
  const advertised = splitUrls(flags['advertise-client-urls']);
  return named.length === 1
    ? named[0]
    : named.find(({ clientUrls }) => clientUrls.some((url) => advertised.includes(url)));
}

/** Of a member's client URLs, Quorate shows and dials the one that other hosts are the most likely to reach safely. */
function chooseClientUrl(urls: string[], { address, ports }: AgentOptions): string | undefined {
  // A rank has one digit for each flaw, with the worst flaw first.
  const rank = (url: string) => {
    const { host, port } = parseHostPort(url);
    const flaws = [
      port < ports.first || port > ports.last,
      isLoopback(host) || isWildcard(host),
      !isSecure(url),
      host !== address,
    ];
    return flaws.map(Number).join('');
  };
  return urls.filter(isHttp).toSorted((a, b) => rank(a).localeCompare(rank(b)))[0];
}

function buildPlacement(
  clientUrl: string,
  peerUrl: string,
  { address }: AgentOptions,
  agent: string,
): Placement {
  const [client, peer] = [parseHostPort(clientUrl), parseHostPort(peerUrl)];
  const unlessOwn = (host: string) =>
    host === address || isWildcard(host) ? undefined : Address.parse(host);
  return {
    agent,
    address,
    clientPort: client.port,
    peerPort: peer.port,
    tls: isSecure(clientUrl) || undefined,
    clientAddress: unlessOwn(client.host),
    peerAddress: unlessOwn(peer.host),
    peerTls: isSecure(peerUrl) === isSecure(clientUrl) ? undefined : isSecure(peerUrl),
  };
}

function checkUrls(
  { placement, listenClientUrls, listenPeerUrls }: HostSetup,
  isAlone: boolean,
  { host, address, ports }: AgentOptions,
): Reason[] {
  const outside = portNumbers(placement).filter((port) => port < ports.first || port > ports.last);
  const sockets = [...listenClientUrls, ...listenPeerUrls].filter((url) => !isHttp(url));
  const isHidden =
    !isAlone &&
    isLoopback(placement.clientAddress ?? address) &&
    !isLoopback(placement.peerAddress ?? address);
  return [
    ...(outside.length > 0 ? [portsOutOfRange(host, outside)] : []),
    ...sockets.map((url) =>
      urlNotKept(host, `it listens on ${url}, and Quorate keeps only URLs with http or https`),
    ),
    ...(isHidden
      ? [
          urlNotKept(
            host,
            `it advertises only ${memberClientUrl(placement)}, at which the other hosts' agents cannot reach it`,
          ),
        ]
      : []),
  ];
}

async function listMounts({ dataDir, walDir }: OldEtcd): Promise<string[]> {
  const volumes = (await readVolumes()) ?? [];
  return [...new Set([dataDir, walDir].flatMap((path) => findVolume(path, volumes)?.point ?? []))];
}

/** A member that is rebuilt or restored gets its data under `--etcd-dir`, and would leave a disk of its own unnoticed. */
async function checkSameVolume({ dataDir }: OldEtcd, { host, etcdDir }: AgentOptions): Promise<Reason[]> {
  const volumes = (await readVolumes()) ?? [];
  const own = findVolume(dataDir, volumes);
  return own && own !== findVolume(await followLinks(etcdDir), volumes)
    ? [volumeDiffers(host, own.point, etcdDir)]
    : [];
}

/** etcd reads no TLS file of a port that has no URL with TLS. */
function pickUsedFiles({ tlsFiles }: OldEtcd, flags: Settings): OldEtcd['tlsFiles'] {
  const isUsed = (flag: string) =>
    splitUrls(flags[flag.startsWith('peer-') ? 'listen-peer-urls' : 'listen-client-urls']).some(isSecure);
  return Object.fromEntries(Object.entries(tlsFiles).filter(([flag]) => isUsed(flag)));
}

function findClientAuth(pems: InheritedPems, tlsChecks: Settings): FoundEtcd['clientAuth'] {
  if (!pems['cert-file']) return 'none';
  if (tlsChecks['client-cert-auth'] === 'true') return 'user';
  // With a CA to trust, etcd asks every client for a certificate, whatever `client-cert-auth` says.
  return pems['trusted-ca-file'] ? 'certificate' : 'none';
}

export async function surveyEtcd(
  old: OldEtcd,
  request: SurveyRequest,
  options: AgentOptions,
  agent: string,
): Promise<FoundEtcd | Reason> {
  const { host } = options;
  const version = await readVersion(old.program);
  if (minorVersion(version) < 4) return versionTooOld(host, version);
  const revocations = await resolveRevocationLists(old, request.ca !== undefined);
  const sorted = await sortSettings(host, revocations.old, version, request);
  const flags = { ...DEFAULTS, ...sorted.flags };
  const files = pickUsedFiles(old, flags);
  const pems = toPems(files);
  const listing = await fetchMembers(listOwnPeerUrls(flags, old, options.address), peerPair(pems));
  if (typeof listing === 'string') return memberUnhealthy(host, listing);
  if (request.clusterId !== undefined && request.clusterId !== listing.clusterId)
    return otherClusterOnHost(host, [listing.clusterId], request.clusterId);
  const self = findSelf(listing.members, flags);
  const clientUrl = chooseClientUrl(self?.clientUrls ?? [], options);
  const peerUrl = self?.peerUrls[0];
  if (!self || !clientUrl || !peerUrl || !isHttp(peerUrl))
    return memberUnhealthy(
      host,
      `its member list has no member named ${quote(flags.name)} with URLs to dial`,
    );

  const setup: HostSetup = {
    name: self.name,
    version,
    supervisor: old.supervisor,
    dataDir: old.dataDir,
    walDir: old.walDir,
    mounts: await listMounts(old),
    placement: buildPlacement(clientUrl, peerUrl, options, agent),
    listenClientUrls: splitUrls(flags['listen-client-urls']),
    listenPeerUrls: splitUrls(flags['listen-peer-urls']),
    clientUrls: self.clientUrls,
    peerUrls: self.peerUrls,
    settings: sorted.settings,
    tlsChecks: sorted.tlsChecks,
    tlsFiles: Object.fromEntries(Object.entries(files).map(([flag, { path }]) => [flag, path])),
    names: listNames(pems),
    digest: digestConfiguration(old, version),
  };
  const tls = describeTls(host, pems, setup.tlsFiles, request);
  const clientAuth = findClientAuth(pems, sorted.tlsChecks);
  const issued = request.ca && { cert: request.ca.certificate, key: request.ca.key };
  const client = chooseClientPair([issued, await readImportClient(agentPaths(options))], pems);
  const endpoint = {
    host,
    id: self.id,
    clusterId: listing.clusterId,
    clientUrl: memberClientUrl(setup.placement),
    peerUrl,
    caller: '',
  };
  const context = isSecure(clientUrl)
    ? buildInheritedCredentials(pems, client, tls.serverTrust.join('')).client
    : undefined;
  const { leads, obstacle } =
    isSecure(clientUrl) && clientAuth !== 'none' && !client
      ? { leads: false, obstacle: noClientCertificate(host, agentPaths(options).importClient) }
      : await examine(endpoint, self.learner, context, request);
  // etcd makes the certificates of `auto-tls` itself, so no agent could verify them.
  const lacksFiles = (isSecure(clientUrl) && !serverPair(pems)) || (isSecure(peerUrl) && !peerPair(pems));
  return {
    clusterId: listing.clusterId,
    memberId: self.id,
    members: listing.members,
    leads,
    setup,
    clientAuth,
    tls,
    obstacles: lacksFiles
      ? [urlNotKept(host, 'it has TLS from auto-tls or peer-auto-tls, and no certificate files')]
      : [...checkUrls(setup, listing.members.length === 1, options), ...(obstacle ? [obstacle] : [])],
    takeoverObstacles: [...old.obstacles, ...sorted.obstacles],
    revocationLists: revocations.lists,
    warnings: [...sorted.warnings, ...(await checkSameVolume(old, options))],
  };
}
