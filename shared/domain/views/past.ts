import type { Health } from '../../contracts/events.ts';
import { type Entry, entryTime, flattenEntry } from '../../contracts/log.ts';
import type { PastClusterView } from '../../contracts/queries.ts';
import { assess } from '../health/assess.ts';
import { isSettled } from '../health/verdict.ts';
import { Fleet } from '../model/fleet.ts';
import type { PlannerInput } from '../model/planner-input.ts';
import { type Cluster, isWanted } from '../model/state.ts';
import { clusterView } from './cluster.ts';

const AVAILABLE: Record<Health, boolean | null> = {
  forming: false,
  healthy: true,
  degraded: true,
  unavailable: false,
  unknown: null,
};

/** Returns an input that has the logged cluster and no reports. */
function unobserved(cluster: Cluster, wall: Date): PlannerInput {
  const fleet = new Fleet();
  fleet.clusters.set(cluster.name, cluster);
  return {
    fleet,
    now: 0,
    wall,
    host: () => ({ presence: 'unheard', duplicateAgents: [] }),
    stranded: () => [],
    snapshotStatus: () => undefined,
  };
}

/** Whether a member that an operation affects had logged a reason why it could not go on. */
const isHeldUp = ({ members }: Cluster, id: string): boolean =>
  members.some((member) => member.operation === id && isWanted(member) && member.reason !== undefined);

function loggedVerdict({ name, health, destroyed, open }: Cluster, entry: Entry) {
  if (destroyed) {
    const summary = `${name} ${open.length > 0 ? 'is being' : 'has been'} destroyed.`;
    return { health: 'unavailable' as const, summary, at: null };
  }
  const logged = flattenEntry(entry).findLast((event) => event.type === 'cluster.health-changed');
  const summary = health === 'forming' ? `${name} is forming.` : `${name} has no verdict in the log yet.`;
  return { health, summary: logged?.summary ?? summary, at: logged?.at ?? null };
}

/** Returns the view of a cluster as `lastEntry` left it, with the health that `verdictEntry` logged. */
export function pastView(cluster: Cluster, lastEntry: Entry, verdictEntry: Entry): PastClusterView {
  const at = entryTime(lastEntry);
  const assessment = assess(cluster, unobserved(cluster, new Date(at)));
  const view = clusterView(assessment);
  const { health, summary, at: verdictAt } = loggedVerdict(cluster, verdictEntry);
  // Reasons that the live view infers from silence would be false here, so only a member's logged reason is shown.
  const members = view.members.map((member) => ({ ...member, reason: member.history.at(-1)?.reason }));
  const operations = view.operations.map((operation) => ({
    ...operation,
    state: isHeldUp(cluster, operation.id) ? ('blocked' as const) : ('running' as const),
    waitingFor: [],
  }));
  return {
    ...view,
    health,
    summary,
    available: AVAILABLE[health],
    failureTolerance: null,
    autopilot: undefined,
    settled: isSettled(assessment),
    members,
    operation: operations[0] ?? null,
    operations,
    warnings: [],
    past: { seq: cluster.seq, at, verdictAt },
  };
}
