import { Counter, Gauge, Registry } from 'prom-client';
import { onOutage } from '../../../shared/bus/bus.ts';
import { AutomaticAct } from '../../../shared/contracts/autopilot.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { Health } from '../../../shared/contracts/events.ts';
import type { ClusterView, HostView } from '../../../shared/contracts/views.ts';
import type { Reader } from '../../../shared/domain/access/scope.ts';
import { isConfined } from '../../../shared/domain/access/scope.ts';
import type { LoggedAct } from '../../../shared/domain/model/state.ts';
import { AUTOPILOT } from '../../../shared/operations/autopilot/limits.ts';
import { allClusters, allHosts } from '../lists.ts';
import type { Projection } from '../projector.ts';
import { becomesCurrent } from './replies.ts';

/** Each gauge's labels and help text. An unknown value has no series, so that it is never taken for a good one. */
export const GAUGES = {
  quorate_cluster_health: [
    ['cluster', 'health'],
    '1 for the verdict on the cluster, 0 for each of the others.',
  ],
  quorate_cluster_available: [['cluster'], 'Whether writes work. Absent while health is unknown.'],
  quorate_cluster_failure_tolerance: [
    ['cluster'],
    'How many more voters may fail. Absent while health is unknown.',
  ],
  quorate_cluster_zone_tolerance: [
    ['cluster'],
    "How many whole zones may fail. Absent while health is unknown, and if no member's host has a zone.",
  ],
  quorate_cluster_usable_spares: [['cluster'], 'How many spares could take a member of the cluster now.'],
  quorate_cluster_replace_after_seconds: [
    ['cluster'],
    'How long a member is gone before a spare replaces it. Absent if that is off.',
  ],
  quorate_autopilot_recent_acts: [['cluster', 'act'], 'Automatic acts of this kind in the last 6 hours.'],
  quorate_autopilot_next_act_timestamp_seconds: [
    ['cluster', 'act'],
    'When the next automatic act of this kind is due. Absent if none is.',
  ],
  quorate_autopilot_held_acts: [
    ['cluster', 'act', 'code'],
    'How many automatic acts of this kind have a cause, and are held by a reason with this code.',
  ],
  quorate_cluster_settled: [
    ['cluster'],
    'Whether the membership is the wanted one and no operation is open.',
  ],
  quorate_cluster_paused: [['cluster'], 'Whether changes to the cluster are paused.'],
  quorate_cluster_warnings: [['cluster', 'code'], 'How many warnings the cluster has with this code.'],
  quorate_member_stage: [['cluster', 'host', 'stage'], '1 for the stage that the member is at.'],
  quorate_member_up: [['cluster', 'host'], 'Whether the member is up. Absent while that is unknown.'],
  quorate_member_leader: [['cluster', 'host'], 'Whether the member is known to lead.'],
  quorate_operation_age_seconds: [['cluster', 'kind'], 'Age of the oldest open operation of this kind.'],
  quorate_operation_blocked: [['cluster', 'kind'], 'Whether an open operation of this kind is blocked.'],
  quorate_member_certificate_expiry_timestamp_seconds: [
    ['cluster', 'host'],
    "When the member's certificates expire.",
  ],
  quorate_client_certificate_expiry_timestamp_seconds: [
    ['cluster', 'name', 'key'],
    "When an application's certificate expires.",
  ],
  quorate_snapshots: [['cluster'], 'How many snapshots are kept. Absent while no server has said.'],
  quorate_snapshot_age_seconds: [['cluster'], 'Age of the newest snapshot. Absent if none is known.'],
  quorate_snapshot_proven_age_seconds: [
    ['cluster'],
    'Age of the newest snapshot that is proven to restore. Absent if none is.',
  ],
  quorate_changes_saved: [
    ['cluster'],
    'Whether the changes between snapshots are being saved. Absent if that is off.',
  ],
  quorate_snapshot_interval_seconds: [
    ['cluster'],
    'Time between scheduled snapshots. Absent if they are off.',
  ],
  quorate_host_online: [['host'], "Whether the host's agent reports."],
  quorate_host_drained: [['host'], 'Whether the host is drained.'],
  quorate_host_spare: [['host'], 'Whether the host is offered as a spare, usable or not.'],
  quorate_host_zone: [['host', 'zone'], '1 for the zone that the host is in. Absent if it has none.'],
  quorate_host_warnings: [['host', 'code'], 'How many warnings the host has with this code.'],
  quorate_server_faults: [
    ['code'],
    'How many faults with this code keep a server from storing events or files.',
  ],
  quorate_projector_current: [
    [],
    'Whether the projector follows the log. At 0 there is no series about clusters or hosts.',
  ],
  quorate_projector_sequence: [[], 'The last entry of the log that the projector has read.'],
  quorate_projector_lag_entries: [
    [],
    'Entries of the log that the projector has yet to read. Absent while the log cannot be reached.',
  ],
  quorate_http_streams: [[], 'Open streams of server-sent events.'],
  quorate_http_connections: [[], 'Open HTTP connections.'],
  process_resident_memory_bytes: [[], "The server's resident memory."],
  process_start_time_seconds: [[], 'When the server started.'],
} as const;

type GaugeName = keyof typeof GAUGES;
type Labels<N extends GaugeName> = Record<(typeof GAUGES)[N][0][number], string>;
type Put = <N extends GaugeName>(name: N, labels: Labels<N>, value: number | boolean | null) => void;

const epochSeconds = (timestamp: string): number => Date.parse(timestamp) / 1000;

const countsByCode = (warnings: Reason[]): Map<string, number> =>
  new Map(warnings.map(({ code }) => [code, warnings.filter((it) => it.code === code).length]));

function putOperations(put: Put, { name: cluster, operations }: ClusterView, wall: Date): void {
  for (const kind of new Set(operations.map((operation) => operation.kind))) {
    const open = operations.filter((operation) => operation.kind === kind);
    const ages = open.map(({ startedAt }) => (wall.getTime() - Date.parse(startedAt)) / 1000);
    put('quorate_operation_age_seconds', { cluster, kind }, Math.max(0, ...ages));
    put(
      'quorate_operation_blocked',
      { cluster, kind },
      open.some(({ state }) => state === 'blocked'),
    );
  }
}

function putCluster(put: Put, view: ClusterView, wall: Date): void {
  const { name: cluster, snapshots } = view;
  for (const health of Health.options)
    put('quorate_cluster_health', { cluster, health }, health === view.health);
  put('quorate_cluster_available', { cluster }, view.available);
  put('quorate_cluster_failure_tolerance', { cluster }, view.failureTolerance);
  put('quorate_cluster_zone_tolerance', { cluster }, view.zoneTolerance ?? null);
  put('quorate_cluster_settled', { cluster }, view.settled);
  put('quorate_cluster_paused', { cluster }, view.paused);
  for (const [code, count] of countsByCode(view.warnings))
    put('quorate_cluster_warnings', { cluster, code }, count);

  for (const { host, stage, health, certificateExpiresAt } of view.members) {
    put('quorate_member_stage', { cluster, host, stage }, 1);
    put('quorate_member_up', { cluster, host }, health === 'unknown' ? null : health === 'up');
    put('quorate_member_leader', { cluster, host }, host === view.leader);
    if (certificateExpiresAt)
      put(
        'quorate_member_certificate_expiry_timestamp_seconds',
        { cluster, host },
        epochSeconds(certificateExpiresAt),
      );
  }
  for (const { name, key, expiresAt } of view.certificates.filter(({ transient }) => !transient))
    put(
      'quorate_client_certificate_expiry_timestamp_seconds',
      { cluster, name, key },
      epochSeconds(expiresAt),
    );

  const ageSeconds = (time?: string | null) =>
    time ? Math.max(0, wall.getTime() - Date.parse(time)) / 1000 : null;
  const { changes = 'off' } = snapshots;
  put('quorate_snapshots', { cluster }, snapshots.count);
  put('quorate_snapshot_age_seconds', { cluster }, ageSeconds(snapshots.latestAt));
  put('quorate_snapshot_proven_age_seconds', { cluster }, ageSeconds(snapshots.proven?.takenAt));
  put('quorate_changes_saved', { cluster }, changes === 'off' ? null : changes === 'saving');
  put('quorate_snapshot_interval_seconds', { cluster }, snapshots.schedule.everyMs / 1000 || null);
}

/** `acts` is all that the cluster remembers, since its view has only the last few. */
function putAutopilot(
  put: Put,
  { name: cluster, autopilot }: ClusterView,
  acts: LoggedAct[],
  wall: Date,
): void {
  if (!autopilot) return;
  put('quorate_cluster_usable_spares', { cluster }, autopilot.spares.length);
  put('quorate_cluster_replace_after_seconds', { cluster }, autopilot.policy.replaceAfterMs / 1000 || null);
  const recent = acts.filter(({ at }) => Math.abs(wall.getTime() - Date.parse(at)) < AUTOPILOT.memoryMs);
  for (const act of AutomaticAct.shape.act.options) {
    put('quorate_autopilot_recent_acts', { cluster, act }, recent.filter((it) => it.act === act).length);
    const next = autopilot.next.filter((it) => it.act === act);
    const times = next.flatMap(({ at }) => (at === null ? [] : epochSeconds(at)));
    if (times.length > 0)
      put('quorate_autopilot_next_act_timestamp_seconds', { cluster, act }, Math.min(...times));
    for (const [code, count] of countsByCode(next.flatMap(({ heldBy }) => heldBy ?? [])))
      put('quorate_autopilot_held_acts', { cluster, act, code }, count);
  }
}

function putHost(put: Put, { name: host, online, drained, spare = false, zone, warnings }: HostView): void {
  put('quorate_host_online', { host }, online);
  put('quorate_host_drained', { host }, drained);
  put('quorate_host_spare', { host }, spare);
  if (zone) put('quorate_host_zone', { host, zone }, 1);
  for (const [code, count] of countsByCode(warnings)) put('quorate_host_warnings', { host, code }, count);
}

/** Registers each gauge only with its first value, because a gauge without labels would otherwise show 0. */
function createGaugeWriter(registry: Registry): Put {
  const gauges = new Map<GaugeName, Gauge>();
  return (name, labels, value) => {
    if (value === null) return;
    const [labelNames, help] = GAUGES[name];
    const gauge = gauges.get(name) ?? new Gauge<string>({ name, help, labelNames, registers: [registry] });
    gauges.set(name, gauge);
    gauge.set(labels, Number(value));
  };
}

/** Collects the metrics. Each scrape gets a new registry, so that no series outlives what it describes. */
export async function scrape(
  { state, history }: Projection,
  reader: Reader,
  open: { streams: number; connections: number },
): Promise<Registry> {
  const lag = await history.lag().catch(onOutage(() => null));
  const current = await becomesCurrent(state);
  const input = state.input();
  const registry = new Registry();
  const put = createGaugeWriter(registry);
  if (current) {
    for (const view of allClusters(input, reader)) {
      putOperations(put, view, input.wall);
      // A cluster that is being destroyed is unavailable, and that must not raise an alert.
      const cluster = input.fleet.clusters.get(view.name);
      if (cluster?.destroyed) continue;
      putCluster(put, view, input.wall);
      putAutopilot(put, view, cluster?.autopilot.acts ?? [], input.wall);
    }
    for (const view of allHosts(input, reader)) putHost(put, view);
  }
  for (const [code, count] of countsByCode(input.serverFaults ?? []))
    put('quorate_server_faults', { code }, count);
  put('quorate_projector_current', {}, current);
  // The rest measures the work of the whole fleet.
  if (isConfined(reader)) return registry;
  put('quorate_projector_sequence', {}, input.fleet.seq);
  put('quorate_projector_lag_entries', {}, lag);
  put('quorate_http_streams', {}, open.streams);
  put('quorate_http_connections', {}, open.connections);
  put('process_resident_memory_bytes', {}, process.memoryUsage.rss());
  put('process_start_time_seconds', {}, Math.round(performance.timeOrigin / 1000));
  const { user, system } = process.cpuUsage();
  const cpu = { name: 'process_cpu_seconds_total', help: 'CPU time that the server has used.' };
  new Counter({ ...cpu, registers: [registry] }).inc((user + system) / 1e6);
  return registry;
}
