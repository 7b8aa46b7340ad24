// The checks that decide whether a member's etcd may start.

import type { Assignment, JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { EtcdError, orError } from '../../../shared/etcd/client.ts';
import { peerEndpoints } from '../../../shared/execution/endpoints.ts';
import { list } from '../../../shared/runtime/words.ts';
import type { AgentDeps } from '../deps.ts';
import { nameUnresolved } from '../health/peer-prober.ts';
import type { Data, Machine } from '../ports.ts';
import type { SnapshotRestore } from '../snapshots/restore.ts';
import { isSeeded, type Seeded } from '../snapshots/restorer.ts';
import type { MemberCertificateManager } from './certificates.ts';
import type { MemberRecord } from './record.ts';

/** The components that fetch what a member needs before it can start. */
export interface StartDeps {
  certificates: MemberCertificateManager;
  restore: SnapshotRestore;
}

const REBUILT =
  'Quorate rebuilds the member under a new id once the others hold a quorum. What is left of its data is set aside.';

/** Returns why etcd must not start on the contents of its data folder. */
function checkData(
  data: Data,
  assignment: JoinedAssignment,
  record: MemberRecord,
  machine: Machine,
): Reason | undefined {
  const { host, cluster, identity, placement } = assignment;
  const folder = machine.dataFolder(assignment);
  if (data.kind === 'unreadable') {
    return {
      code: 'data-damaged',
      host,
      message: `the raft log of ${host} in ${folder} is damaged: ${data.why}`,
      hint: REBUILT,
    };
  }
  if (record.ranElsewhere !== undefined) {
    // Like an empty folder, an old copy lacks votes and entries that the member has acknowledged.
    const message = `the data of ${host} in ${folder} is an outdated copy: the member has since run at ${record.ranElsewhere}`;
    return { code: 'data-lost', host, message, hint: REBUILT };
  }
  if (data.kind === 'written') {
    if (data.clusterId === identity.clusterId && data.memberId === identity.memberId) return undefined;
    const owner = `member ${data.memberId} of cluster ${data.cluster ? `${data.cluster} (${data.clusterId})` : data.clusterId}`;
    return {
      code: 'foreign-data',
      host,
      message: `${folder} on ${host} holds the data of ${owner}, not of member ${identity.memberId} of ${cluster} (${identity.clusterId})`,
      hint: 'Quorate does not touch it. Put the right data back, or move this away and the member is rebuilt.',
    };
  }
  // A member that forgets its votes can help to elect two leaders. An empty folder is therefore accepted only if the
  // member has provably never run: not according to the log, not under this agent, and not on another machine.
  const mayHaveRun =
    identity.hasStarted ||
    record.hasStarted ||
    placement.agent !== machine.agent ||
    (record.launched && (data.kind === 'empty' || isSeeded(assignment)));
  if (mayHaveRun)
    return { code: 'data-lost', host, message: `the data of ${host} is gone from ${folder}`, hint: REBUILT };
  if (placement.address === machine.address) return undefined;
  return {
    code: 'address-changed',
    host,
    message: `${host} was to start on ${placement.address}, and now has the address ${machine.address}`,
    hint: 'Quorate adds it afresh at the new address once the others hold a quorum.',
  };
}

/** Returns why a joining member cannot reach the cluster. `listed` is whether every peer that answers knows of it. */
export async function probePeers(
  assignment: Assignment,
  { etcd }: AgentDeps,
): Promise<{ reason?: Reason; listed: boolean }> {
  const { host } = assignment;
  const peers = peerEndpoints(assignment).filter((peer) => peer.host !== host);
  const answers = await Promise.all(peers.map((peer) => orError(etcd.probePeer(peer))));
  const failed = peers.filter((_, index) => answers[index] instanceof EtcdError);
  const lists = answers.filter((answer) => Array.isArray(answer));
  const listed = lists.every((ids) => ids.includes(assignment.identity?.memberId ?? ''));

  const unresolvedPeer =
    peers[answers.findIndex((it) => it instanceof EtcdError && it.kind === 'unresolved')];
  if (unresolvedPeer) return { listed, reason: nameUnresolved(host, unresolvedPeer) };
  if (lists.length * 2 >= peers.length) return { listed };
  const reason: Reason = {
    code: 'peers-unreachable',
    host,
    message: `${host} cannot reach ${list(failed.map((peer) => `${peer.host} at ${peer.peerUrl}`))}`,
    hint: `This clears by itself once they answer. If they are up, check routes and firewalls from ${host} to their peer ports.`,
  };
  return { listed, reason };
}

/** Returns why a founder's data has not been restored yet. It starts the restore, and does not wait for it. */
async function checkSeed(
  assignment: Seeded,
  record: MemberRecord,
  restore: SnapshotRestore,
  machine: Machine,
): Promise<Reason | undefined> {
  // The folder is inspected only between attempts. Otherwise one that ended meanwhile would be repeated.
  if (restore.receivedBytes !== undefined) return restore.ensureStarted(assignment);
  const data = await machine.inspect(assignment);
  const refusal = checkData(data, assignment, record, machine);
  return refusal || data.kind === 'written' ? refusal : restore.ensureStarted(assignment);
}

/** Returns why a member that is waiting to be told to run is not ready. */
export async function checkReadiness(
  assignment: Assignment,
  record: MemberRecord,
  { certificates, restore }: StartDeps,
  deps: AgentDeps,
): Promise<Reason | undefined> {
  const { machine } = deps;
  // The member that it will replace still serves on its ports, and its own peers and CA do not exist yet.
  if (isSeeded(assignment))
    return (await machine.check(assignment, 'held')) ?? checkSeed(assignment, record, restore, machine);
  return (
    (await machine.check(assignment)) ??
    (await certificates.checkStart()) ??
    (await probePeers(assignment, deps)).reason
  );
}

/** Returns whether etcd may start on existing data, may start on an empty folder, or must wait, and if known why. */
export async function preflight(
  assignment: JoinedAssignment,
  record: MemberRecord,
  { certificates, restore }: StartDeps,
  deps: AgentDeps,
): Promise<'restart' | 'first-start' | 'not-yet' | Reason> {
  const { machine } = deps;
  // The host checks come first, so that an unmounted volume is not mistaken for lost data.
  const hostProblem = await machine.check(assignment);
  if (hostProblem) return hostProblem;
  if (isSeeded(assignment))
    return (
      (await checkSeed(assignment, record, restore, machine)) ??
      (await certificates.checkStart()) ??
      'restart'
    );
  const data = await machine.inspect(assignment);
  const refusal = checkData(data, assignment, record, machine) ?? (await certificates.checkStart());
  if (refusal) return refusal;
  if (data.kind === 'written') return 'restart';
  if (assignment.identity.founder) return 'first-start';
  // A joining etcd exits if the peer that it asks has not yet applied its addition.
  const { reason, listed } = await probePeers(assignment, deps);
  return reason ?? (listed ? 'first-start' : 'not-yet');
}
