import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { Rule } from '../../domain/engine/rule.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { freshObservation } from '../../domain/health/evidence.ts';
import { memberRef, quorumSize, type Successor } from '../../domain/model/state.ts';
import { list } from '../../runtime/words.ts';
import { checkSurvivor } from '../recover/plan.ts';
import { supersededByRestore } from './reasons.ts';
import { failRestore } from './successor.ts';

/** A founder's id is tied to one machine at one address, so these faults never clear. */
const NEVER_READY = new Set(['address-changed', 'data-lost']);

/**
 * Fails a restore that has lost its source, or that too few of its hosts can still prepare for. It would otherwise hold
 * up all other changes for ever.
 */
export const giveUpRestore: Rule = ({ cluster, input }) => {
  const { name, successor } = cluster;
  if (!successor) return [];
  const loss = checkSurvivor(cluster, input);
  if (loss) return failRestore(cluster, successor, loss);
  const { members, survivor } = successor;
  const changed = members
    .filter((member) => NEVER_READY.has(freshObservation(member, input)?.observation.reason?.code ?? ''))
    .map(({ host }) => host);
  if (members.length - changed.length >= quorumSize(members.length)) return [];
  const reason: Reason = {
    code: 'hosts-changed',
    host: changed[0],
    message: `the ${survivor ? 'recovery' : 'restore'} of ${name} is called off: it was planned for another machine or address than ${list(changed)} now ${changed.length === 1 ? 'has' : 'have'}`,
    hint: 'The old members and their data are as they were. Run it again.',
  };
  return failRestore(cluster, successor, reason);
};

/** A host that is silent, blocked or drained is not waited for, so long as a majority can start without it. */
function isPrepared({ members, bootstrap }: Successor, { input }: Assessment): boolean {
  const states = members.map((member) => {
    const own = freshObservation(member, input)?.observation;
    if (input.fleet.hosts.get(member.host)?.drained) return 'absent';
    if (own?.ready) return 'ready';
    return own?.stage === 'blocked' || input.host(member.host).presence === 'silent' ? 'absent' : 'busy';
  });
  const ready = states.filter((state) => state === 'ready').length;
  return bootstrap.seed !== undefined && ready >= quorumSize(members.length) && !states.includes('busy');
}

/** Ends the old cluster, once the hosts hold the new one's data. Up to here, a restore can be cancelled. */
export const cutOver: Rule = (assessment) => {
  const { name, successor, open } = assessment.cluster;
  if (!successor || !isPrepared(successor, assessment)) return [];
  const { incarnation } = successor;
  const reason = supersededByRestore(name);
  const others = open.filter(({ goals }) => !goals.some((it) => 'task' in it && it.task === incarnation));
  // A drain and a restore that were decided at the same moment have not seen each other.
  const drained = successor.members.filter(({ host }) => assessment.input.fleet.hosts.get(host)?.drained);
  return [
    { type: 'cluster.restored', incarnation },
    ...drained.flatMap((member): ClusterEvent[] => [
      { type: 'membership.drained', ...memberRef(member), allowDowntime: false },
      { type: 'membership.halted', ...memberRef(member) },
    ]),
    ...others.map(({ id }): ClusterEvent => ({ type: 'operation.superseded', operation: id, reason })),
    { type: 'cluster.health-changed', health: 'forming', summary: `${name} is starting from a snapshot.` },
  ];
};
