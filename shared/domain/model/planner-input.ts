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
  /** Why an agent with this name cannot open its folder. It is set only if no working agent reports under the name. */
  stranded?: Reason | undefined;
  /** The name under which this host's agent was last started with its folder, and refused to run. */
  startedAs?: string | undefined;
} & (
  | { presence: 'online'; report: Report; ageMs: number; clockOffsetMs: number }
  /**
   * `unheard` means that no report has arrived, but the receiver has not listened long enough to call the agent silent.
   */
  | { presence: 'silent' | 'unheard' }
);

/** Everything that decisions, plans and views may read, as of one instant. */
export interface PlannerInput {
  fleet: Fleet;
  /** The time on the observer's monotonic clock. */
  now: number;
  wall: Date;
  host(name: string): AgentStatus;
  /** The reports of the agents that cannot open their folders, registered or not. */
  stranded(): Report[];
  /** The status that a server last published of a cluster's snapshots, if it is recent. */
  snapshotStatus(cluster: string): SnapshotStatus | undefined;
  /** Why the servers cannot store data, such as a full disk. Operations may stall while there is such a fault. */
  serverFaults?: Reason[];
  /** The ports that this controller has assigned in decisions that have yet to reach the log. */
  promised?: Placement[];
}

/** Whether an agent's next report is not overdue. This is stricter than `online`, which lasts some seconds longer. */
export const isReporting = ({ ageMs }: { ageMs: number }): boolean => ageMs < 1.5 * TIMING.heartbeatMs;

/** Returns the latest report from a host's agent, or undefined if that agent is not online. */
export function currentReport(host: string, input: PlannerInput): Report | undefined {
  const agentStatus = input.host(host);
  return agentStatus.presence === 'online' ? agentStatus.report : undefined;
}

/** Returns the versions of etcd that a host offers, or undefined if its agent does not report. */
export const offeredVersions = (host: string, input: PlannerInput): string[] | undefined =>
  currentReport(host, input)?.etcdVersions;
