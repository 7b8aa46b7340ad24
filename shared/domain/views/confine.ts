import type { Caller } from '../../contracts/access.ts';
import type { ClusterView, HostView } from '../../contracts/views.ts';
import { redact } from '../access/redact.ts';
import { isConfined, isInScope, type Reader, sharedPatterns } from '../access/scope.ts';

/** The warnings of a host that are about one of its members. A cluster's own view has them too. */
const MEMBER_WARNINGS = ['stand-down-pending', 'log-behind'];

/**
 * Returns what an app needs of a cluster: how to reach it, and its own certificates. Each field is named here, so that
 * a new one does not reach apps by accident. The others have the values that stand for "unknown" or "none".
 */
function appView(view: ClusterView, app: Caller): ClusterView {
  const { name, incarnation, clusterId, endpoints, serving, stopping, movingLeader, tls, san, ca } = view;
  return {
    name,
    incarnation,
    clusterId,
    endpoints,
    serving,
    stopping,
    movingLeader,
    tls,
    san,
    ca,
    certificates: view.certificates.filter((it) => it.name === app.name),
    seq: 0,
    health: 'unknown',
    summary: `the app ${app.name} sees only the endpoints of ${name}, and its own certificates`,
    available: null,
    failureTolerance: null,
    settled: false,
    paused: false,
    leader: null,
    certTtlMs: null,
    settings: {},
    etcdVersion: null,
    metricsPort: null,
    snapshots: { schedule: { everyMs: 0, keep: 0, keepDaily: 0 }, count: null, latest: null, latestAt: null },
    hosts: [],
    witnesses: [],
    members: [],
    operation: null,
    operations: [],
    warnings: [],
  };
}

/** Returns the view of one of a reader's own clusters, as that reader may see it. */
export const confineCluster = (reader: Reader, view: ClusterView): ClusterView =>
  reader?.role === 'app' ? appView(view, reader) : redact(reader, view);

/** A confined caller sees every host, since it may choose any for a member, but not the others' members there. */
export function confineHost(reader: Reader, view: HostView): HostView {
  if (!isConfined(reader)) return view;
  const spareFor = sharedPatterns(reader, view.spareFor ?? []);
  return redact(reader, {
    ...view,
    spare: spareFor.length > 0,
    spareFor,
    clusters: view.clusters.filter((cluster) => isInScope(reader, cluster)),
    warnings: view.warnings.filter(({ code }) => !MEMBER_WARNINGS.includes(code)),
  });
}
