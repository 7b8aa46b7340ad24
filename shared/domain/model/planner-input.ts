import type { Placement } from '../../contracts/address.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { Report } from '../../contracts/report.ts';
import type { SnapshotStatus } from '../../contracts/snapshots.ts';
import { TIMING } from '../../contracts/timing.ts';
import type { Fleet } from './fleet.ts';

/** What has been heard from a host's agent. */
export type AgentStatus = {
  /** Other live agents that claim this host's name. */
  duplicateAgents: Report[];
  /** Why an agent under this name cannot start work, if one says so and none that can is there. */
  stranded?: Reason | undefined;
} & (
  | { presence: 'online'; report: Report; ageMs: number; clockOffsetMs: number }
  /** `unheard`: nothing yet, but the listener has not been listening long enough to call that silence. */
  | { presence: 'silent' | 'unheard' }
);

/** Everything that the pure core may look at, as of one instant. */
export interface PlannerInput {
  fleet: Fleet;
  /** On the observer's own steady clock. */
  now: number;
  wall: Date;
  host(name: string): AgentStatus;
  /** The reports of agents that cannot start work, registered or not. */
  stranded(): Report[];
  /** What the servers last said of a cluster's snapshots, if they have lately. */
  snapshotStatus(cluster: string): SnapshotStatus | undefined;
  /** What the servers cannot store, as on a full disk. While there is such a fault, operations may not go on. */
  serverFaults?: Reason[];
  /** What this controller has given out in decisions that are still on their way to the log. */
  promised?: Placement[];
}

/** Whether an agent's next report is not yet overdue. One that has just gone away counts as online for some seconds more. */
export const isReporting = ({ ageMs }: { ageMs: number }): boolean => ageMs < 1.5 * TIMING.heartbeatMs;

/** The versions of etcd that a host offers. Undefined if its agent does not report. */
export function offeredVersions(host: string, input: PlannerInput): string[] | undefined {
  const agentStatus = input.host(host);
  return agentStatus.presence === 'online' ? agentStatus.report.etcdVersions : undefined;
}
