// What Quorate records of a cluster that it did not form, and takes over where it runs.

import * as z from 'zod';
import { Placement, urlAddress } from './address.ts';
import { Id, StoredName } from './names.ts';
import { Settings } from './settings.ts';

/** What started a member's etcd before the import, and starts it again if the member is handed back. */
export const OldSupervisor = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('systemd'), unit: z.string() }),
  z.object({ kind: z.literal('static-pod'), manifest: z.string() }),
  z.object({ kind: z.literal('none') }),
]);
export type OldSupervisor = z.infer<typeof OldSupervisor>;

export function describeSupervisor(supervisor: OldSupervisor): string {
  switch (supervisor.kind) {
    case 'systemd':
      return `the systemd unit ${supervisor.unit}`;
    case 'static-pod':
      return `the static pod ${supervisor.manifest}`;
    case 'none':
      return 'a process with no supervisor';
  }
}

/** The flags of etcd that name TLS files, and the names of an agent's copies of those files. */
export const INHERITED_FILES = {
  'cert-file': 'server.crt',
  'key-file': 'server.key',
  'trusted-ca-file': 'client-ca.crt',
  'peer-cert-file': 'peer.crt',
  'peer-key-file': 'peer.key',
  'peer-trusted-ca-file': 'peer-ca.crt',
} as const;
export type TlsFileFlag = keyof typeof INHERITED_FILES;
export const TLS_FILE_FLAGS = Object.keys(INHERITED_FILES) as TlsFileFlag[];

/** How etcd was set up on one host. Every later member on that host listens at the same URLs. */
export const HostSetup = z.object({
  /** The member's name in etcd, which need not be the host's. */
  name: z.string(),
  version: z.string(),
  supervisor: OldSupervisor,
  /** These folders stay where they are. The member's own folder links to them. */
  dataDir: z.string(),
  walDir: z.string(),
  /** The mount points of the volumes that hold them. */
  mounts: z.array(z.string()),
  placement: Placement,
  listenClientUrls: z.array(z.string()),
  listenPeerUrls: z.array(z.string()),
  clientUrls: z.array(z.string()),
  peerUrls: z.array(z.string()),
  /** Its settings. The log keeps here only those that the other members do not share, and the cluster's override them. */
  settings: Settings,
  /** The flags that say how TLS certificates are checked. */
  tlsChecks: Settings,
  /** The paths of its TLS files on the host, by flag. */
  tlsFiles: z.record(z.string(), z.string()),
  /** The names in its certificates. */
  names: z.array(z.string()),
  /** A digest of its configuration, which must still be the same when its turn comes. */
  digest: z.string(),
});
export type HostSetup = z.infer<typeof HostSetup>;

export const ImportedHost = HostSetup.extend({
  /** The incarnation of the member that was found there, and that has the data in `dataDir`. */
  member: Id,
  /** Its agent has reported that it runs that member. */
  taken: z.boolean(),
});
export type ImportedHost = z.infer<typeof ImportedHost>;

/**
 * The phases of an import.
 * - `observing`: Quorate changes nothing. After a takeover that failed, it runs those members that it has taken.
 * - `taking`: the members pass from their old supervisors to the agents, one at a time.
 * - `returning`: they pass back.
 * - `finished`: the cluster is like any other.
 */
export const ImportPhase = z.enum(['observing', 'taking', 'returning', 'finished']);
export type ImportPhase = z.infer<typeof ImportPhase>;

/** What a client port asks of a client: nothing, a certificate, or one whose name then counts as a user. */
export const ClientAuth = z.enum(['none', 'certificate', 'user']);

export const Imported = z.object({
  /** Names the folders in which the agents keep the cluster's own TLS files. */
  id: Id,
  phase: ImportPhase,
  /** The id of the takeover, or of the handing back, that is under way. */
  task: Id.optional(),
  allowDowntime: z.boolean(),
  /** Whether the URLs that the members advertised had TLS. */
  clientTls: z.boolean(),
  peerTls: z.boolean(),
  clientAuth: ClientAuth,
  /** The certificates with which an agent verifies members that serve their own certificates, in PEM. */
  serverTrust: z.string().optional(),
  hosts: z.record(StoredName, ImportedHost),
});
export type Imported = z.infer<typeof Imported>;

/**
 * Who runs an imported member's etcd, as its agent has stored it.
 * - `old`: its old supervisor.
 * - `stopping`: the old etcd is being stopped.
 * - `trial`: the agent, which hands the member back unless it serves.
 * - `agent`: the agent.
 * - `returning`: the old etcd is being started again.
 */
export const Custody = z.enum(['old', 'stopping', 'trial', 'agent', 'returning']);
export type Custody = z.infer<typeof Custody>;

interface Spec {
  imported?: Imported | undefined;
  pki?: unknown;
}

/** Whether a cluster's import is unfinished, so that Quorate changes nothing in it but who runs its members. */
export const isImporting = ({ imported }: Spec): boolean =>
  imported !== undefined && imported.phase !== 'finished';

/** Whether the members serve certificates that Quorate did not issue, and cannot renew. */
export const lacksCaKey = ({ imported, pki }: Spec): boolean =>
  !pki && Object.values(imported?.hosts ?? {}).some(({ tlsFiles }) => Object.keys(tlsFiles).length > 0);

export const findHostSetup = ({ imported }: Spec, host: string): ImportedHost | undefined =>
  imported && Object.hasOwn(imported.hosts, host) ? imported.hosts[host] : undefined;

/** Returns how a member was set up, if it was found running, and so has its data outside the agent's folders. */
export function findOrigin(assignment: {
  spec: Spec;
  host: string;
  member: string;
}): ImportedHost | undefined {
  const setup = findHostSetup(assignment.spec, assignment.host);
  return setup?.member === assignment.member ? setup : undefined;
}

/** The name of the folder, under `tls` in an agent's `--dir`, that holds a cluster's own TLS files. */
export const inheritedFolderName = (cluster: string, { id }: Imported): string =>
  `${cluster}.inherited-${id}`;

/** The names under which a host's member was dialled at the import, and which its certificates therefore keep. */
export function inheritedNames(spec: Spec, host: string): string[] {
  const setup = findHostSetup(spec, host);
  return setup
    ? [...new Set([...setup.names, ...[...setup.clientUrls, ...setup.peerUrls].map(urlAddress)])]
    : [];
}

/** Returns the setup that a host's TLS follows while the CA's key is missing. A new host follows the first. */
export const findModelSetup = (imported: Imported, host: string): ImportedHost | undefined =>
  findHostSetup({ imported }, host) ?? Object.values(imported.hosts)[0];

export function listInheritedFlags(imported: Imported, host: string): TlsFileFlag[] {
  const { tlsFiles = {} } = findModelSetup(imported, host) ?? {};
  return TLS_FILE_FLAGS.filter((flag) => flag in tlsFiles);
}
