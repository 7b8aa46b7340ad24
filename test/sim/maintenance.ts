import type { ClusterView } from '../../shared/contracts/views.ts';
import { snapshotOf } from './fakes/data.ts';
import type { Dice } from './fakes/dice.ts';
import { NEW, OLD, REJECTED_FLAG } from './fakes/programs.ts';
import type { World } from './world.ts';

const RARE = {
  restart: 0.5,
  upgrade: 0.5,
  downgrade: 0.5,
  defrag: 0.5,
  'move-leader': 0.8,
  'snapshot-save': 0.5,
  'snapshot-schedule': 0.6,
  restore: 0.5,
  recover: 0.3,
  cancel: 1,
  release: 0.7,
  members: 0.7,
};

/** A run keeps to one subject, or few of its operations would get far enough for a fault to matter. */
export const THEMES = {
  rollout: { ...RARE, restart: 6, upgrade: 6, downgrade: 6, defrag: 4 },
  restore: { ...RARE, restore: 10, 'snapshot-save': 3 },
  recover: { ...RARE, recover: 6 },
  certificates: { ...RARE, 'cert-rotate-ca': 6, 'cert-revoke': 4, 'cert-issue': 4, tls: 4 },
  all: { ...RARE, restart: 2, upgrade: 2, defrag: 2, 'snapshot-save': 2, restore: 2, recover: 1, release: 3 },
};
export type Theme = keyof typeof THEMES;

export const anySchedule = (dice: Dice) => ({
  everyMs: dice.pick([1000, 2500]),
  keep: dice.pick([1, 2]),
  keepDaily: dice.pick([0, 1]),
});

/** Stores a snapshot of some cluster that Quorate never knew, and gives its id. */
export function importSnapshot({ storage, network, dice }: World, cluster: string) {
  const bytes = snapshotOf({ clusterId: dice.id(), revision: 500, alarms: [] }, network.snapshotPages);
  return storage.put(cluster, bytes, () => ({
    id: dice.id(),
    cause: 'upload',
    takenAt: '2030-01-01T00:00:00.000Z',
  })).id;
}

/** One random command of those that look after a running cluster, as its verb and body. */
export function maintenanceCommand(world: World, theme: Theme, view: ClusterView) {
  const { dice, storage, hosts } = world;
  const chosen = dice.weighted(THEMES[theme]);
  const verb = theme === 'certificates' && view.tls === 'off' && chosen.startsWith('cert-') ? 'tls' : chosen;
  const allowDowntime = dice.chance(view.members.length < 3 ? 0.8 : 0.1);
  const restoring = { confirm: view.incarnation, acceptRewind: dice.chance(0.2) };
  const bodies = {
    restart: () => ({
      allowDowntime,
      set: dice.pick([{}, { 'snapshot-count': dice.pick([100, 200]) }, { [REJECTED_FLAG]: 1 }]),
    }),
    members: () => {
      const wanted = dice.some([...hosts.keys()], dice.pick([1, 3, 3]));
      return { hosts: wanted, witnesses: wanted.slice(1, dice.pick([1, 2])), awaitHosts: true };
    },
    upgrade: () => ({ allowDowntime, to: dice.pick([NEW, '3.6']) }),
    downgrade: () => ({ allowDowntime, to: dice.pick([OLD, '3.5']) }),
    defrag: () => ({ allowDowntime, compact: dice.chance(0.5) }),
    'cert-rotate-ca': () => ({
      allowDowntime,
      force: dice.chance(0.2),
      ...(view.imported && { generateCa: true }),
    }),
    'cert-revoke': () => ({
      allowDowntime,
      name: dice.chance(0.7) ? 'app' : (dice.pick(view.members)?.host ?? 'app'),
    }),
    tls: () => ({ allowDowntime, tls: 'on', san: dice.chance(0.5) ? [`${dice.id()}.example`] : undefined }),
    'move-leader': () => ({ to: dice.pick(view.members)?.host }),
    'snapshot-schedule': () => (dice.chance(0.3) ? { everyMs: 0 } : anySchedule(dice)),
    restore: () => ({
      ...restoring,
      snapshot: dice.pick(storage.of(view.name))?.id ?? importSnapshot(world, view.name),
      hosts: dice.chance(0.25) ? dice.some([...hosts.keys()], dice.pick([1, 3])) : undefined,
    }),
    recover: () => ({ ...restoring, from: dice.chance(0.2) ? dice.pick(view.members)?.host : undefined }),
  };
  return { verb: verb === 'tls' ? 'restart' : verb, body: bodies[verb]?.() ?? {} };
}
