import { type Bus, BusError } from '../../shared/bus/bus.ts';
import { refuse } from '../../shared/contracts/errors.ts';
import type { Entry } from '../../shared/contracts/log.ts';
import { StoredName } from '../../shared/contracts/names.ts';
import type { RedialPace, Report } from '../../shared/contracts/report.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { type Planner, plan } from '../../shared/domain/engine/plan.ts';
import { isRegistered, registerHost } from '../../shared/domain/hosts/register.ts';
import type { Change } from '../../shared/domain/model/fleet.ts';
import { redialSpreadMs } from '../../shared/domain/model/redial.ts';
import type { Signer } from '../../shared/pki/signer.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import { KeyedMutex } from '../../shared/runtime/keyed-mutex.ts';
import type { Runtime, Service } from '../../shared/runtime/runtime.ts';
import type { CheckpointStore } from '../../shared/state/checkpoints.ts';
import { StateCache } from '../../shared/state/state-cache.ts';
import { serveAgentRequests } from './agent-requests.ts';
import { DecisionWriter } from './decision-writer.ts';
import { Dispatcher } from './dispatcher.ts';
import { serveHostFiles } from './host-files/serve.ts';
import { Reconciler } from './reconciler.ts';
import { serveCommands } from './serve-commands.ts';
import { SnapshotScheduler } from './snapshots/scheduler.ts';
import type { SnapshotStore } from './snapshots/store.ts';

/** A sweep is spread over its interval in batches of this many clusters, so that other work can run in between. */
const SWEEP_BATCH = 25;

/** Starts a controller, which turns commands into decisions and decisions into assignments. Any number may run. */
export function startController(
  bus: Bus,
  runtime: Runtime,
  signer: Signer,
  store: SnapshotStore,
  { checkpoints, planner = plan }: { checkpoints?: CheckpointStore; planner?: Planner } = {},
): Service {
  const { clock, log, signal } = runtime;
  const state = new StateCache(bus, runtime, {
    checkpoints,
    prepare: () => bus.log.create(),
    onEntry,
    onReport,
    onSnapshotStatus,
  });
  const scheduler = new SnapshotScheduler({ ...runtime, bus, state, store });
  const writer = new DecisionWriter(bus, state, runtime.random, signer, store, scheduler.submit);
  const reconciler = new Reconciler(writer, new Dispatcher(bus), planner, log);
  const mutex = new KeyedMutex();
  const queued = new Map<string, () => Promise<void>>();

  /** Queues a task under a key. It replaces a task that still waits under that key, so many wake-ups cost one run. */
  function schedule(key: string, task: () => Promise<void>): void {
    const waiting = queued.has(key);
    queued.set(key, task);
    if (waiting) return;
    void mutex.run(key, async () => {
      const latest = queued.get(key);
      queued.delete(key);
      try {
        if (!signal.aborted) await latest?.();
      } catch (error) {
        // The next sweep tries again, and an error in one cluster does not affect the others.
        if (error instanceof BusError) log.warn({ lane: key }, `cannot use the event log: ${error.message}`);
        else log.error({ lane: key, err: error }, 'the controller met a bug');
      }
    });
  }

  const wake = (cluster: string) => schedule(cluster, () => reconciler.advance(cluster));
  const wakeClustersOn = (host: string) => {
    for (const { name } of state.fleet.clustersOn(host)) wake(name);
  };

  function onEntry(change: Change, { subject, seq }: Entry): void {
    // The name in such a subject need not be a cluster's, and a later release may add types there.
    if (subject.startsWith(subjects.auditEvent(''))) return;
    if (change.kind === 'host') wakeClustersOn(change.name);
    // Even an invalid entry wakes its cluster, since it may have caused a conditional append to fail.
    const cluster = subject.startsWith(subjects.hostEvent(''))
      ? undefined
      : StoredName.safeParse(subject.split('.')[3]).data;
    if (cluster) wake(cluster);
    const { orders, open } = state.fleet.clusters.get(cluster ?? '') ?? {};
    // The end of an operation may call for a base snapshot, and a change of health for another source of changes.
    if (orders?.length || open?.length === 0) scheduler.wake();
    if (change.kind !== 'junk') return;
    const message = `entry ${seq} of the event log is ignored: ${change.why}`;
    log.warn({ subject }, message);
    const hint = 'Only Quorate publishes events. Commands go to quorate.cmd.<cluster>.<verb>.';
    if (cluster)
      bus.publish(subjects.refused(cluster), {
        ...refuse({ code: 'invalid-event', message, hint }),
        subject,
      });
  }

  function onSnapshotStatus(cluster: string): void {
    if (state.fleet.clusters.get(cluster)?.orders.length) wake(cluster);
  }

  function onReport(report: Report, news: boolean): void {
    if (!isRegistered(report, state.fleet.hosts.get(report.host)))
      schedule(`agent ${report.boot}`, () => register(report));
    const pace: RedialPace = { redialSpreadMs: redialSpreadMs(state.fleet) };
    if ((report.redialSpreadMs ?? 0) !== pace.redialSpreadMs && state.current)
      bus.publish(subjects.pace(report.host, report.boot), pace);
    // A routine heartbeat does not wake a healthy, idle cluster. The next sweep is soon enough.
    for (const { name, open, health } of state.fleet.clustersOn(report.host))
      if (news || open.length > 0 || health !== 'healthy') wake(name);
  }

  async function register(report: Report): Promise<void> {
    await state.reach(0);
    const outcome = registerHost(report, writer.context());
    if (outcome && 'error' in outcome) {
      bus.publish(subjects.turnAway(report.host, report.boot), outcome.error);
    } else if (outcome && (await writer.append(subjects.hostEvent(report.host), outcome)) !== 'conflict') {
      log.info({ host: report.host }, `registered at ${report.address}`);
    }
  }

  async function sweep(): Promise<void> {
    while (await state.changed.until(() => state.current && !signal.aborted, Infinity, signal)) {
      const names = [...state.fleet.clusters.keys()];
      const startedAt = clock.now();
      const slices = Math.max(1, Math.ceil(names.length / SWEEP_BATCH));
      for (let slice = 1; slice <= slices; slice++) {
        for (const name of names.splice(0, SWEEP_BATCH)) wake(name);
        await sleep(clock, Math.max(0, startedAt + (slice * TIMING.sweepMs) / slices - clock.now()), signal);
      }
    }
  }

  const stopAgentRequests = serveAgentRequests(bus, writer, runtime);
  const stopCommands = serveCommands(bus, writer, mutex, runtime);
  const stopHostFiles = serveHostFiles({ ...runtime, bus, state });
  return {
    ready: state.changed.until(() => state.current, Infinity, signal),
    stopped: Promise.all([state.run(), sweep(), scheduler.run()])
      .finally(stopCommands)
      .finally(stopAgentRequests)
      .finally(stopHostFiles)
      .then(() => mutex.idle()),
  };
}
