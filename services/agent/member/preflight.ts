import type { Assignment, Enlisted } from '../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { EtcdError, orError } from '../../../shared/etcd/client.ts';
import { peerEndpoints } from '../../../shared/execution/endpoints.ts';
import { list } from '../../../shared/runtime/words.ts';
import type { Surroundings } from '../deps.ts';
import { unresolved } from '../health/peer-prober.ts';
import type { Data, Machine } from '../ports.ts';
import type { Seeder } from '../snapshots/restore.ts';
import { isSeeded, type Seeded } from '../snapshots/restorer.ts';
import type { Certifier } from './certificates.ts';
import type { MemberRecord } from './record.ts';

/** Those that get a member what it needs from elsewhere. */
export interface Provisions {
  certifier: Certifier;
  seeder: Seeder;
}

const REBUILT =
  'Quorate rebuilds the member under a new id once the others hold a quorum. What is left of its data is set aside.';

/** Why etcd must not start on what is in its data folder. */
function objectionToData(
  data: Data,
  assignment: Enlisted,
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
export async function greetPeers(
  assignment: Assignment,
  { etcd }: Surroundings,
): Promise<{ reason?: Reason; listed: boolean }> {
  const { host } = assignment;
  const peers = peerEndpoints(assignment).filter((peer) => peer.host !== host);
  const answers = await Promise.all(peers.map((peer) => orError(etcd.greet(peer))));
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
  const reason = {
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
  seeder: Seeder,
  machine: Machine,
): Promise<Reason | undefined> {
  // The folder is looked at only between attempts, since one that ended meanwhile would be made a second time.
  if (seeder.receivedBytes !== undefined) return seeder.sow(assignment);
  const data = await machine.inspect(assignment);
  const objection = objectionToData(data, assignment, record, machine);
  return objection || data.kind === 'written' ? objection : seeder.sow(assignment);
}

/** Why a member that waits for its turn to run is not ready for it. */
export async function objectionToReadiness(
  assignment: Assignment,
  record: MemberRecord,
  { certifier, seeder }: Provisions,
  around: Surroundings,
): Promise<Reason | undefined> {
  const { machine } = around;
  // The member that it is to succeed still serves on its ports, and its own peers and CA have yet to come.
  if (isSeeded(assignment))
    return (await machine.check(assignment, 'held')) ?? objectionToSeed(assignment, record, seeder, machine);
  return (
    (await machine.check(assignment)) ??
    (await certifier.objection()) ??
    (await greetPeers(assignment, around)).reason
  );
}

/** Whether a member's etcd may start now, and if so whether on an empty folder. A reason says why not. */
export async function clearanceFor(
  assignment: Enlisted,
  record: MemberRecord,
  { certifier, seeder }: Provisions,
  around: Surroundings,
): Promise<'restart' | 'first-start' | 'not-yet' | Reason> {
  const { machine } = around;
  // The host checks come first, so that a volume that is not mounted is not taken for lost data.
  const unfit = await machine.check(assignment);
  if (unfit) return unfit;
  if (isSeeded(assignment))
    return (
      (await objectionToSeed(assignment, record, seeder, machine)) ??
      (await certifier.objection()) ??
      'restart'
    );
  const data = await machine.inspect(assignment);
  const objection = objectionToData(data, assignment, record, machine) ?? (await certifier.objection());
  if (objection) return objection;
  if (data.kind === 'written') return 'restart';
  if (assignment.identity.founder) return 'first-start';
  // A joiner exits if the peer that it asks has not yet applied its add.
  const { reason, listed } = await greetPeers(assignment, around);
  return reason ?? (listed ? 'first-start' : 'not-yet');
}
