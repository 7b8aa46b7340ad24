import { isJoined, type JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { errorMessage, hasCode, QuorateError } from '../../../shared/contracts/errors.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { ownEndpoint, peerEndpoints } from '../../../shared/execution/endpoints.ts';
import { transferLeadership } from '../../../shared/execution/leader-transfer.ts';
import { lockFolder, readLockHolder } from '../../../shared/runtime/lock.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { EtcdClient } from '../etcd/client.ts';
import { findEtcd } from '../etcd/process.ts';
import { isReleased, type MemberRecord, stageEvent } from '../member/record.ts';
import type { EtcdProcess } from '../ports.ts';
import type { AgentIdentity } from './agent-folder.ts';
import { FileKeyring } from './keyring.ts';
import { agentPaths } from './options.ts';
import { Records, readMembers } from './records.ts';

export interface StoppedMember {
  cluster: string;
  etcdPid: number;
  /** The host that took over as leader, if this member was the leader. */
  successor: string | null;
  /** Why leadership could not be transferred, if the member may have been the leader. */
  handoverError?: string;
  /** Why the stop could not be stored. The next agent will then mistake it for a crash. */
  unrecorded?: string;
}

type Handover = Pick<StoppedMember, 'successor' | 'handoverError'>;

/** On a starved machine the first calls run out of time, since they also have to connect. */
const HANDOVER_ATTEMPTS = 5;

/** Turns an error into a result, because the member must be stopped even if the transfer fails. */
const failed = (error: unknown): Handover => ({ successor: null, handoverError: errorMessage(error) });

/**
 * Moves leadership away. etcd also does so on SIGTERM, but only after seconds on its watches, and may pick a witness.
 */
async function handOverLeadership(
  assignment: JoinedAssignment,
  { address }: EtcdProcess,
  keyring: FileKeyring,
  login: MemberRecord['login'],
): Promise<Handover> {
  await Promise.all([keyring.load(assignment), keyring.loadInherited(assignment)]);
  const self = ownEndpoint(assignment, address);
  const etcd = new EtcdClient(keyring.credentials);
  etcd.useLogin(assignment.member, () => ({ assignment, login }));
  const others = peerEndpoints(assignment).filter(({ id }) => id !== self.id);
  const moved = async (): Promise<Handover> => {
    if (others.length === 0 || (await etcd.status(self)).leader !== self.id) return { successor: null };
    const successor = await transferLeadership(etcd, self, others);
    return successor
      ? { successor: successor.host }
      : { successor: null, handoverError: 'no other voter answers' };
  };
  try {
    for (let attempt = 1; ; attempt++) {
      const outcome = await moved().catch(failed);
      if (!outcome.handoverError || attempt === HANDOVER_ATTEMPTS) return outcome;
    }
  } finally {
    etcd.close();
  }
}

/** Marks a record as stopped, so that the next agent publishes the event and does not diagnose a crash. */
function asStopped(record: MemberRecord, agent: string): MemberRecord {
  const event = stageEvent('stopped', record.assignment, { id: systemRandom.id(), agent, at: new Date() });
  return { ...record, stage: 'stopped', reason: undefined, outbox: [...record.outbox, event] };
}

/** Locks the folder. If that fails and no agent holds it, as on a full disk, the members are stopped without a lock. */
async function tryLock(dir: string): Promise<(() => Promise<void>) | undefined> {
  try {
    return await lockFolder(dir);
  } catch (error) {
    const holder = await readLockHolder(dir);
    if (holder === undefined && !hasCode(error, 'folder-in-use')) return undefined;
    throw new QuorateError({
      code: 'folder-in-use',
      message: `the agent in ${dir} still runs (pid ${holder}), and would start its members again`,
      hint: 'Stop it first. Under systemd, "systemctl stop quorate-members" does both.',
    });
  }
}

/**
 * Stops the members of an agent that has exited, on a host that is shutting down. The host goes down regardless, so no
 * quorum is checked. The assignments still apply, and the next agent starts the members again.
 */
export async function stopMembers(dir: string, { agent, etcdDir }: AgentIdentity): Promise<StoppedMember[]> {
  const unlock = await tryLock(dir);
  const paths = agentPaths({ dir, etcdDir });
  const [keyring, records] = [new FileKeyring(paths), new Records(dir)];
  try {
    // Loading finds the unreadable records, so that they are not overwritten.
    await records.load(() => undefined);
    const stops = (await readMembers(dir)).map(async ({ record, ...ref }): Promise<StoppedMember[]> => {
      if (record && isReleased(record)) return [];
      const etcd = await findEtcd(paths.data(ref));
      if (!etcd) return [];
      const assignment = record?.assignment;
      const handover =
        assignment && isJoined(assignment)
          ? await handOverLeadership(assignment, etcd, keyring, record?.login).catch(failed)
          : { successor: null };
      await etcd.stop(TIMING.stopGraceMs);
      const stopped = { cluster: ref.cluster, etcdPid: etcd.pid, ...handover };
      try {
        if (record) await records.save(asStopped(record, agent));
        return [stopped];
      } catch (error) {
        return [{ ...stopped, unrecorded: errorMessage(error) }];
      }
    });
    // One failure must not end the process while other members are still stopping.
    await Promise.allSettled(stops);
    return (await Promise.all(stops)).flat();
  } finally {
    await unlock?.();
  }
}
