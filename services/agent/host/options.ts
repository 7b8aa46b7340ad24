import { join } from 'node:path';
import type { PortRange } from '../../../shared/contracts/address.ts';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import {
  findOrigin,
  type Imported,
  inheritedFolderName,
  lacksCaKey,
} from '../../../shared/contracts/import.ts';

/** The options that an agent runs with. All paths are absolute. */
export interface AgentOptions {
  host: string;
  dir: string;
  etcdDir: string;
  /** The address that peers and clients dial. */
  address: string;
  /** The address that etcd binds, if it differs from `address`. */
  listenAddress?: string;
  ports: PortRange;
  zone?: string;
  /** The clusters that this host is a spare for. */
  spareFor?: string[];
  etcdBins: string[];
  /** The folders to search for `etcdutl` and `etcdctl`, besides those of `etcdBins`. */
  toolDirs?: string[];
  /** A mount point without which no member starts. */
  requireMount?: string;
  /** The folder of the control group that members are moved to. */
  etcdCgroup?: string;
}

export type MemberRef = Pick<Assignment, 'cluster' | 'member'>;

/** The name includes the member's incarnation, so no member can be started on the files of another. */
const memberFileName = ({ cluster, member }: MemberRef): string => `${cluster}.${member}`;

/** Returns the path of everything under `--dir` and `--etcd-dir`. */
export const agentPaths = ({ dir, etcdDir }: Pick<AgentOptions, 'dir' | 'etcdDir'>) => ({
  identity: join(dir, 'agent.json'),
  volume: join(dir, 'volume.json'),
  joinRecord: join(dir, 'join.json'),
  joinedCredentials: join(dir, 'host.json'),
  records: join(dir, 'members'),
  record: (member: MemberRef) => join(dir, 'members', `${memberFileName(member)}.json`),
  interimRecord: (member: MemberRef) => join(dir, 'members', `${memberFileName(member)}.json.interim`),
  tls: (member: MemberRef) => join(dir, 'tls', memberFileName(member)),
  inheritedTls: (cluster: string, imported: Imported) =>
    join(dir, 'tls', inheritedFolderName(cluster, imported)),
  /** An operator may put a client certificate and its key here, for clusters whose own certificates are of no use to a client. */
  importClient: { cert: join(dir, 'import', 'client.crt'), key: join(dir, 'import', 'client.key') },
  programs: join(dir, 'bin'),
  pin: (member: MemberRef) => join(dir, 'bin', `${memberFileName(member)}.json`),
  logs: join(dir, 'logs'),
  log: (member: MemberRef) => join(dir, 'logs', `${memberFileName(member)}.log`),
  data: (member: MemberRef) => join(etcdDir, memberFileName(member)),
  setAside: (member: MemberRef) => join(etcdDir, 'set-aside', memberFileName(member)),
});

/** Returns the folder whose file system holds a member's database. An imported member's stays where it was. */
export const dataRoot = (
  { etcdDir }: Pick<AgentOptions, 'etcdDir'>,
  assignment: Assignment | undefined,
): string => (assignment && findOrigin(assignment)?.dataDir) ?? etcdDir;

/** Lists the folders outside its own that a member of an imported cluster cannot run without, if there are any. */
export function listLinkedFolders(options: AgentOptions, assignment: Assignment): string[] | undefined {
  const { cluster, spec } = assignment;
  const origin = findOrigin(assignment);
  const folders = [
    ...(origin ? [origin.dataDir, origin.walDir] : []),
    ...(spec.imported && lacksCaKey(spec) ? [agentPaths(options).inheritedTls(cluster, spec.imported)] : []),
  ];
  return folders.length > 0 ? folders : undefined;
}
