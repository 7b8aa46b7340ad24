import type { ClusterView } from '../../../shared/contracts/views.ts';
import type { Existing } from '../existing.ts';
import type { OldSupervisor } from '../fakes/old-supervisor.ts';
import type { Damage } from '../faults.ts';
import type { Command, Operator } from '../operator.ts';
import type { World } from '../world.ts';
import { momentsSince, onLog } from './truth.ts';

/** Checks that a member keeps its folder to itself, its id and its writes, whoever runs it. */
function judgeData(world: World, { group, supervisors }: Existing) {
  const ids = new Map(supervisors.map((it) => [it.host.name, it.folder.wal.memberId]));
  const imported = new Set<string>();
  const revisions = new Map<string, number>();
  onLog(world, ({ events = [] }) => {
    for (const { member, host, id } of events.find(({ type }) => type === 'import.surveyed')?.members ?? []) {
      imported.add(member);
      if (id !== ids.get(host)) world.violate('a member keeps its id', `${host} is recorded as ${id}`);
    }
  });
  world.watchers.push({
    launching({ name, volume, running }, { member }) {
      const folder = volume.get(member);
      if (folder && [...running.keys()].some((other) => volume.get(other) === folder))
        world.violate('one etcd runs on a data folder', `${name} starts a second`);
    },
    exited: (_, { node }) => node && revisions.set(node.id, node.copy.revision),
    serving({ name }, { node, assignment }) {
      if (imported.has(assignment.member) && (node.id !== ids.get(name) || node.group !== group))
        world.violate('a member keeps its id', `${name} runs as ${node.id}`);
      if (node.copy.revision < revisions.get(node.id))
        world.violate('no acknowledged write is lost', `${name} goes back to revision ${node.copy.revision}`);
    },
  });
}

/** Checks that Quorate stops members only in a takeover, one at a time, and changes nothing else before its end. */
function judgeRestraint(world: World, { group }: Existing, damage: Damage) {
  let phase: 'observed' | 'changing hands' | 'managed' = 'observed';
  let wasEverAsked = false;
  onLog(world, ({ events = [] }) => {
    for (const { type, outcome, spec } of events) {
      if (type === 'import.started' || type === 'import.cancelled')
        [phase, wasEverAsked] = ['changing hands', true];
      if (type === 'import.ended') phase = outcome === 'done' ? 'managed' : 'observed';
      if (type === 'cluster.adopted' && spec.imported?.phase === 'finished') phase = 'managed';
    }
  });
  const rule = 'an observed cluster is left alone';
  /** When each member was last stopped by choice. */
  const stoppedAt = new Map<string, number>();
  const isBack = (id: string, since: number) =>
    momentsSince(group, since).some(({ at, inTouch }) => at > since && inTouch.includes(id));
  world.watchers.push({
    calling(host, { kind, clusterId }) {
      // An agent may still act on a decision that the log has lost.
      const isExcused = wasEverAsked && damage.logLostAt !== undefined;
      if (clusterId === group.clusterId && phase !== 'managed' && !isExcused)
        world.violate(rule, `${host} sends ${kind}`);
    },
    stopping({ name, old }, { node, stopping }) {
      if (node?.group !== group || phase === 'managed' || stopping) return;
      if (wasEverAsked && damage.logLostAt !== undefined) return;
      if (phase === 'observed') world.violate(rule, `${name} stops its etcd`);
      const away = [...stoppedAt].find(([id, at]) => id !== node.id && !isBack(id, at));
      // A cancel does not wait for a member that a fault keeps down, so only the quorum limits the handing back.
      if (away && group.inTouch(node) && node === old.etcd?.node)
        world.violate('one member changes hands at a time', `${name} follows ${away[0]}, which is not back`);
      stoppedAt.set(node.id, world.time.now);
    },
  });
}

/** Checks that an import or a cancel is called done only once every member has changed hands. */
function judgeDone(world: World, operator: Operator, { supervisors }: Existing) {
  const servedUnder = new Map<string, string>();
  world.watchers.push({
    serving: ({ name, old }, etcd) => servedUnder.set(name, etcd === old?.etcd ? 'old' : 'agent'),
  });
  const commands = new Map<string, Command>();
  operator.watchers.push({ sending: (command) => commands.set(command.by, command) });
  const isTaken = (it: OldSupervisor) => it.hasLetGo && !it.etcd && servedUnder.get(it.host.name) === 'agent';
  const isBack = (it: OldSupervisor) => !it.hasLetGo && servedUnder.get(it.host.name) !== 'agent';
  const promises = new Map<string, (supervisor: OldSupervisor) => boolean>();
  onLog(world, ({ by, events = [] }) => {
    const { verb, body } = commands.get(by) ?? {};
    for (const { type, operation, goals } of events) {
      if (type === 'operation.opened' && verb === 'import' && !body.observe) promises.set(operation, isTaken);
      if (type === 'operation.opened' && goals.some(({ until }) => until === 'handed-back'))
        promises.set(operation, isBack);
      const holds = type === 'operation.done' && promises.get(operation);
      const late = holds && supervisors.find((it) => !holds(it));
      if (late) world.violate('done means done', `${late.host.name} has yet to change hands`);
    }
  });
}

export function judgeImport(world: World, operator: Operator, damage: Damage, existing: Existing) {
  judgeData(world, existing);
  judgeRestraint(world, existing, damage);
  judgeDone(world, operator, existing);
}

/** Checks, once all is calm, that each member is run by exactly one supervisor, and that the view names that one. */
export function judgeSupervisors(world: World, { supervisors }: Existing, view: ClusterView | null) {
  for (const { host, hasLetGo, dataOwner, etcd, successors } of supervisors) {
    const named = view?.imported.taken.includes(host.name) ? 'agent' : 'old';
    const facts = {
      'is run by': [...(etcd ? ['old'] : []), ...successors.map(() => 'agent')].join(' and ') || 'nobody',
      'is started at boot by': hasLetGo ? 'agent' : 'old',
      'has data that belongs to': dataOwner,
    };
    for (const [what, who] of Object.entries(facts))
      if (who !== named)
        world.violate(
          'one supervisor runs each member',
          `${host.name} ${what} ${who}, and the view says ${named}`,
        );
  }
}
