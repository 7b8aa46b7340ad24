import { isJoined, type JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { isRunningStage, type MemberEvent, type Stage } from '../../../shared/contracts/events.ts';
import { EtcdError, orError } from '../../../shared/etcd/client.ts';
import { ownEndpoint } from '../../../shared/execution/endpoints.ts';
import { readLockHolder } from '../../../shared/runtime/lock.ts';
import { diagnose } from '../etcd/diagnosis.ts';
import { isSecure } from '../etcd/https.ts';
import { readLastRun } from '../etcd/log.ts';
import { findEtcd } from '../etcd/process.ts';
import { isReleased } from '../member/record.ts';
import type { EtcdProcess } from '../ports.ts';
import { requireIdentity } from './agent-folder.ts';
import { FileKeyring } from './keyring.ts';
import { agentPaths } from './options.ts';
import { readMembers, type StoredMember } from './records.ts';

export interface MemberStatus {
  cluster: string;
  id: string | null;
  /** The last stage that the agent stored. It may be out of date if no agent is running. */
  stage: Stage;
  retired: boolean;
  /** The pid of the member's etcd, if it is running. */
  etcdPid: number | null;
  reason: Reason | undefined;
  dataFolder: string | null;
  log: string;
  /** Events that the log has not yet acknowledged. */
  undelivered: MemberEvent[];
}

export interface LocalStatus {
  host: string;
  dir: string;
  running: boolean;
  pid: number | null;
  members: MemberStatus[];
}

/** Probes a running etcd for faults. The agent keeps those only in memory, so they cannot be read from disk. */
async function probeForFault(
  assignment: JoinedAssignment,
  { pid, address }: EtcdProcess,
  keyring: FileKeyring,
): Promise<Reason | undefined> {
  const { host, identity } = assignment;
  const self = ownEndpoint(assignment, address);
  // Without a certificate, a failed call would say nothing about etcd.
  if (!(await keyring.load(assignment)) && isSecure(self.peerUrl)) return undefined;
  // The other commands of the CLI do without the gRPC libraries.
  const { EtcdClient } = await import('../etcd/client.ts');
  const etcd = new EtcdClient(keyring.credentials);
  const peerAnswer = await orError(etcd.probePeer(self));
  const read = peerAnswer instanceof EtcdError ? peerAnswer : await orError(etcd.read(self));
  etcd.close();
  if (peerAnswer instanceof EtcdError) {
    const message = `etcd on ${host} (pid ${pid}) runs, but does not answer on ${self.peerUrl}`;
    return {
      code: 'etcd-unresponsive',
      host,
      message,
      hint: 'Look for a stopped process, a stalled disk or a lack of memory.',
    };
  }
  if (identity.learner || !(read instanceof EtcdError)) return undefined;
  const hint = 'Check that a majority of the members runs, and that this host reaches their peer ports.';
  return {
    code: 'member-cut-off',
    host,
    message: `etcd on ${host} runs, but is not in touch with a quorum`,
    hint,
  };
}

async function memberStatus(
  { record, unreadable, ...ref }: StoredMember,
  paths: ReturnType<typeof agentPaths>,
  agentRuns: boolean,
): Promise<MemberStatus> {
  const [folder, log] = [paths.data(ref), paths.log(ref)];
  const etcd = record?.retired && !isReleased(record) ? undefined : await findEtcd(folder);
  const found = { cluster: ref.cluster, etcdPid: etcd?.pid ?? null, dataFolder: folder, log };
  if (!record)
    return { ...found, id: null, stage: 'blocked', retired: false, reason: unreadable, undelivered: [] };
  const { assignment, stage, retired, outbox } = record;
  const withheld = etcd || retired ? undefined : record.withheld;
  const reason = withheld ?? record.reason;
  // If etcd has exited since the agent last checked, the record has no reason for that.
  const unnoticed =
    !etcd && !withheld && isRunningStage(stage) && diagnose(assignment.host, await readLastRun(log), {}, log);
  const fault =
    etcd && !retired && isJoined(assignment)
      ? await probeForFault(assignment, etcd, new FileKeyring(paths))
      : undefined;
  const hint = `Start the agent, which looks after it. Its log is ${log}`;
  return {
    ...found,
    id: assignment.identity?.memberId ?? assignment.memberId ?? null,
    stage: withheld ? 'blocked' : stage,
    retired: retired !== undefined,
    reason: unnoticed ? { ...unnoticed, ...(agentRuns ? {} : { hint }) } : (reason ?? fault ?? unreadable),
    dataFolder: retired && !isReleased(record) ? (retired.setAside ?? null) : folder,
    undelivered: outbox,
  };
}

/** Reads an agent's status from its folder and the host's processes. It needs neither the bus nor a running agent. */
export async function readAgentStatus(dir: string, requireMount?: string): Promise<LocalStatus> {
  const identity = await requireIdentity(dir, requireMount);
  const [pid, stored] = await Promise.all([readLockHolder(dir), readMembers(dir)]);
  const paths = agentPaths({ dir, etcdDir: identity.etcdDir });
  const running = pid !== undefined;
  const members = await Promise.all(stored.map((member) => memberStatus(member, paths, running)));
  return { host: identity.host, dir, running, pid: pid ?? null, members };
}
