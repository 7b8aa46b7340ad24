// What Quorate records of a cluster that it did not form, and takes over where it runs.
import { z } from 'zod';
import { Placement } from './address.ts';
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
  placement: Placement,
  listenClientUrls: z.array(z.string()),
  listenPeerUrls: z.array(z.string()),
  clientUrls: z.array(z.string()),
  peerUrls: z.array(z.string()),
  /** All the settings that it had. */
  settings: Settings,
  /** The flags that say how TLS certificates are checked. */
  tlsChecks: Settings,
  /** The paths of its TLS files on the host, by flag. */
  tlsFiles: z.record(z.string(), z.string()),
  /** The names in the certificate of its client port. */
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

export const Imported = z.object({
  /** Names the folders in which the agents keep the cluster's own TLS files. */
  id: Id,
  phase: ImportPhase,
  /** The id of the takeover, or of the handing back, that is under way. */
  task: Id.optional(),
  allowDowntime: z.boolean(),
  /** Whether each port had TLS. */
  clientTls: z.boolean(),
  peerTls: z.boolean(),
  /** What the client ports asked of a client: nothing, a certificate, or one whose name then counts as a user. */
  clientAuth: z.enum(['none', 'certificate', 'user']),
  /** The certificates with which an agent verifies the client ports, in PEM. */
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
