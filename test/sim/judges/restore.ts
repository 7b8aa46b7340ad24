import { parseSnapshot } from '../fakes/data.ts';
import type { Group } from '../fakes/raft.ts';
import type { Damage } from '../faults.ts';
import type { Command, Operator } from '../operator.ts';
import type { World } from '../world.ts';
import { findGroup, isResponsive, majority, onLog } from './truth.ts';

/** The time needed to probe a member, to report it, and for the controller to act. */
const NOTICED_MS = 2500;
const SAMPLE_MS = 250;

interface Restore {
  old: Group | undefined;
  oldIncarnation: string;
  founders: { member: string; host: string }[];
  command: Command | undefined;
  /** For a recovery, the latest revision that the participating hosts had on disk when it was requested. */
  owed: number | undefined;
  rewinds: boolean;
  swapped?: boolean;
}

/** Returns a function that says for how long a cluster has had a quorum that every controller could know of. */
function watchVisibleQuorums(world: World) {
  const since = new Map<Group, number>();
  const sample = () => {
    const listening = [...world.processes.keys()].every(
      (name) => !name.startsWith('controller') || isResponsive(world, name),
    );
    for (const group of world.network.groups.values()) {
      const { inTouch = [], at } = group.history.at(-1) ?? {};
      const witness = group.voters.some(({ id, name }) => inTouch.includes(id) && isResponsive(world, name));
      const blinked = at > world.time.now - SAMPLE_MS;
      if (!listening || !witness || blinked) since.delete(group);
      else if (!since.has(group)) since.set(group, world.time.now);
    }
    world.time.after(SAMPLE_MS, sample);
  };
  sample();
  // The quorum may have been lost since the last sample.
  return (group: Group) =>
    group.history.at(-1)?.inTouch.length ? world.time.now - (since.get(group) ?? Infinity) : 0;
}

/**
 * Checks that a restore touches nothing old until its data is in place, loses no more than it must, and creates a
 * separate cluster.
 */
export function judgeRestores(world: World, operator: Operator, damage: Damage) {
  const visibleForMs = watchVisibleQuorums(world);
  /** The restores, by their new incarnation. */
  const restores = new Map<string, Restore>();
  const seededIncarnations = new Set<string>();
  const seeded = new Set<string>();
  const served = new Set<string>();
  /** The incarnations that a person has ended in some other way. */
  const ended = new Set<string>();
  const commands = new Map<string, { command: Command; disks: Map<string, number> }>();

  const copiesOf = (clusterId: string | undefined) =>
    [...world.hosts.values()].flatMap(({ name, volume, mounted }) =>
      [...volume.values()].flatMap(({ wal, copy }) =>
        mounted && wal && wal.clusterId === clusterId ? { host: name, memberId: wal.memberId, ...copy } : [],
      ),
    );
  operator.watchers.push({
    sending(command) {
      const copies = copiesOf(findGroup(world, command.body.confirm as string)?.clusterId);
      commands.set(command.by, {
        command,
        disks: new Map(copies.map(({ host, revision }) => [host, revision])),
      });
    },
  });

  function judgeVisibleQuorum(old: Group | undefined, what: string) {
    if (old && visibleForMs(old) > NOTICED_MS && damage.logLostAt === undefined)
      world.violate('recovery never overrides a quorum that it can see', what);
  }

  onLog(world, ({ cluster, incarnation, by, events = [] }) => {
    for (const event of events) {
      if (event.type === 'cluster.requested' && event.seed) seededIncarnations.add(incarnation);
      if (event.type === 'cluster.destroyed') ended.add(incarnation);
      if (event.type === 'restore.requested') {
        const { command, disks } = commands.get(by) ?? {};
        const old = findGroup(world, incarnation);
        const there = copiesOf(old?.clusterId).filter(
          ({ host, memberId }) =>
            old.entryOf(memberId)?.learner === false &&
            event.founders.some((it) => it.host === host) &&
            host === (command?.body.from ?? host),
        );
        const owed = event.survivor && Math.max(0, ...there.map(({ host }) => disks?.get(host) ?? 0));
        restores.set(event.incarnation, { ...event, old, oldIncarnation: incarnation, command, owed });
        seededIncarnations.add(event.incarnation);
        if (event.survivor) judgeVisibleQuorum(old, `a recovery of ${cluster} begins`);
        if (world.network.groups.has(event.clusterId))
          world.violate('incarnations never mix', `${cluster} is restored under an id that it has had`);
      }
      // A person who names the restored cluster in an adoption swaps by hand.
      const isKept = event.type === 'cluster.adopted' && commands.get(by)?.command.body.keep !== undefined;
      if (isKept && restores.has(event.incarnation)) restores.get(event.incarnation).swapped = true;
      if (event.type !== 'cluster.restored') continue;
      const restore = Object.assign(restores.get(event.incarnation), { swapped: true });
      if (restore.owed !== undefined)
        judgeVisibleQuorum(restore.old, `a recovery of ${cluster} ends the old members`);
      const ready = restore.founders.filter(({ member }) => seeded.has(member));
      if (ready.length < majority(restore.founders.length))
        world.violate(
          'nothing old is touched before the snapshot is verified',
          `${cluster} is swapped with ${ready.length} of ${restore.founders.length} founders restored`,
        );
    }
  });

  function judgeRetirement(host: string, { member, incarnation }, listed: boolean) {
    const own = [...restores.values()].filter(({ oldIncarnation }) => oldIncarnation === incarnation);
    const isOver =
      own.some(({ swapped }) => swapped) || ended.has(incarnation) || damage.logLostAt !== undefined;
    if (own.length > 0 && listed && !isOver)
      world.violate('nothing old is touched before the snapshot is verified', `${member} on ${host}`);
  }

  world.watchers.push({
    seeded({ name, volume }, { member, incarnation }, contents) {
      if (served.has(member))
        world.violate(
          'an empty disk never starts under an old identity',
          `${name} is restored a second time`,
        );
      seeded.add(member);
      const { old, owed, command, rewinds } = restores.get(incarnation) ?? {};
      if (contents.revision < owed)
        world.violate(
          'recovery starts from the most advanced survivor',
          `${name} restores revision ${contents.revision}, and a host that answered had ${owed}`,
        );
      const named =
        command?.body.snapshot && world.storage.find(command.target, command.body.snapshot as string);
      const wanted = named && parseSnapshot(named.bytes);
      if (wanted && (wanted.revision !== contents.revision || wanted.clusterId !== contents.clusterId))
        world.violate('done means done', `${name} restores another snapshot than the one that was named`);
      const { revision } = volume.get(member).copy;
      if (old && revision <= old.data.revision && !(rewinds && command?.body.acceptRewind))
        world.violate(
          'a revision never goes back unasked',
          `${name} restores ${revision} over ${old.data.revision}`,
        );
    },
    launching({ name, volume }, { member, incarnation, identity }) {
      if (identity.founder && seededIncarnations.has(incarnation) && !volume.get(member)?.wal)
        world.violate('a seeded founder never starts empty', name);
      if (restores.get(incarnation)?.swapped === undefined && restores.has(incarnation))
        world.violate('incarnations never mix', `${name} starts before the swap`);
    },
    serving({ name }, { node, assignment: { member, identity } }) {
      served.add(member);
      if (node.group.clusterId !== identity.clusterId)
        world.violate('incarnations never mix', `${name} has joined ${node.group.clusterId}`);
    },
    stopping({ name, records }, { node, assignment }) {
      if (records.get(assignment.member).assignment.intent === 'retire')
        judgeRetirement(name, assignment, node?.group.entryOf(node.id)?.learner === false);
    },
    settingAside({ name }, assignment, { wal }) {
      const entry = wal && world.network.groups.get(wal.clusterId).entryOf(wal.memberId);
      judgeRetirement(name, assignment, entry?.learner === false);
    },
  });
}
