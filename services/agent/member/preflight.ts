import type { Assignment, JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { EtcdError, orError } from '../../../shared/etcd/client.ts';
import { peerEndpoints } from '../../../shared/execution/endpoints.ts';
import { list } from '../../../shared/runtime/words.ts';
import type { AgentDeps } from '../deps.ts';
import { unresolved } from '../health/peer-prober.ts';
import type { Data, Machine } from '../ports.ts';
import type { SnapshotRestore } from '../snapshots/restore.ts';
import { isSeeded, type Seeded } from '../snapshots/restorer.ts';
import type { MemberCertificateManager } from './certificates.ts';
import type { MemberRecord } from './record.ts';

/** Those that get a member what it needs from elsewhere. */
export interface StartDeps {
  certificates: MemberCertificateManager;
  restore: SnapshotRestore;
}

const REBUILT =
  'Quorate rebuilds the member under a new id once the others hold a quorum. What is left of its data is set aside.';

/** Why etcd must not start on what is in its data folder. */
function objectionToData(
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
    // Like an empty folder, an old copy lacks votes and entries that the member has given its word on.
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
  // An id that has voted and then forgets its votes can elect two leaders. So an empty folder will do only for
  // a member that has provably never run: not by the log, not by this agent, and not on some other machine.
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

/** Why a member that is about to join could not talk to the cluster. `listed`: every peer that answers knows of it. */
export async function probePeers(
  assignment: Assignment,
  { etcd }: AgentDeps,
): Promise<{ reason?: Reason; listed: boolean }> {
  const { host } = assignment;
  const peers = peerEndpoints(assignment).filter((peer) => peer.host !== host);
  const answers = await Promise.all(peers.map((peer) => orError(etcd.probePeer(peer))));
  const failed = (kind?: EtcdError['kind']) =>
    peers.filter(
      (_, index) =>
        answers[index] instanceof EtcdError && (kind ?? answers[index].kind) === answers[index].kind,
    );
  const lists = answers.filter((answer) => Array.isArray(answer));
  const listed = lists.every((ids) => ids.includes(assignment.identity?.memberId ?? ''));

  const [nameless] = failed('unresolved');
  if (nameless) return { listed, reason: unresolved(host, nameless) };
  if (lists.length * 2 >= peers.length) return { listed };
  const reason: Reason = {
    code: 'peers-unreachable',
    host,
    message: `${host} cannot reach ${list(failed().map((peer) => `${peer.host} at ${peer.peerUrl}`))}`,
    hint: `This clears by itself once they answer. If they are up, check routes and firewalls from ${host} to their peer ports.`,
  };
  return { listed, reason };
}

/** What keeps a founder from having its seed as its data. This sets the restore going, and does not wait for it. */
async function objectionToSeed(
  assignment: Seeded,
  record: MemberRecord,
  restore: SnapshotRestore,
  machine: Machine,
): Promise<Reason | undefined> {
  // The folder is looked at only between attempts, since one that ended meanwhile would be made a second time.
  if (restore.receivedBytes !== undefined) return restore.ensureStarted(assignment);
  const data = await machine.inspect(assignment);
  const objection = objectionToData(data, assignment, record, machine);
  return objection || data.kind === 'written' ? objection : restore.ensureStarted(assignment);
}

/** Why a member that waits for its turn to run is not ready for it. */
export async function checkReadiness(
  assignment: Assignment,
  record: MemberRecord,
  { certificates, restore }: StartDeps,
  deps: AgentDeps,
): Promise<Reason | undefined> {
  const { machine } = deps;
  // The member that it is to succeed still serves on its ports, and its own peers and CA have yet to come.
  if (isSeeded(assignment))
    return (await machine.check(assignment, 'held')) ?? objectionToSeed(assignment, record, restore, machine);
  return (
    (await machine.check(assignment)) ??
    (await certificates.objection()) ??
    (await probePeers(assignment, deps)).reason
  );
}

/** Whether a member's etcd may start now, and if so whether on an empty folder. A reason says why not. */
export async function preflight(
  assignment: JoinedAssignment,
  record: MemberRecord,
  { certificates, restore }: StartDeps,
  deps: AgentDeps,
): Promise<'restart' | 'first-start' | 'not-yet' | Reason> {
  const { machine } = deps;
  // The host checks come first, so that a volume that is not mounted is not taken for lost data.
  const unfit = await machine.check(assignment);
  if (unfit) return unfit;
  if (isSeeded(assignment))
    return (
      (await objectionToSeed(assignment, record, restore, machine)) ??
      (await certificates.objection()) ??
      'restart'
    );
  const data = await machine.inspect(assignment);
  const objection = objectionToData(data, assignment, record, machine) ?? (await certificates.objection());
  if (objection) return objection;
  if (data.kind === 'written') return 'restart';
  if (assignment.identity.founder) return 'first-start';
  // A joiner exits if the peer that it asks has not yet applied its add.
  const { reason, listed } = await probePeers(assignment, deps);
  return reason ?? (listed ? 'first-start' : 'not-yet');
}
