import { type Bus, BusError } from '../../shared/bus/bus.ts';
import { Mirror } from '../../shared/bus/mirror.ts';
import { refuse } from '../../shared/contracts/errors.ts';
import type { Entry } from '../../shared/contracts/log.ts';
import { StoredName } from '../../shared/contracts/names.ts';
import type { Report } from '../../shared/contracts/report.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { register } from '../../shared/domain/decide/host.ts';
import type { Change } from '../../shared/domain/fleet.ts';
import { type Planner, plan } from '../../shared/domain/plan/index.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import { Lanes } from '../../shared/runtime/lanes.ts';
import type { Runtime, Service } from '../../shared/runtime/runtime.ts';
import { certify } from './certificates.ts';
import { openDesk, QUEUE } from './desk.ts';
import { Dispatcher } from './dispatcher.ts';
import { Journal } from './journal.ts';
import { Reconciler } from './reconciler.ts';
import type { Signer } from './signer.ts';
import { Keeper } from './snapshots/keeper.ts';
import type { SnapshotStore } from './snapshots/store.ts';

/** Decides: turns commands into decisions, and decisions into assignments. Any number may run. */
export function startController(
  bus: Bus,
  runtime: Runtime,
  signer: Signer,
  store: SnapshotStore,
  planner: Planner = plan,
): Service {
  const { clock, log, signal } = runtime;
  const mirror = new Mirror(bus, runtime, { prepare: () => bus.log.create(), onEntry, onReport, onShelf });
  const journal = new Journal(bus, mirror, runtime.random, signer, store);
  const reconciler = new Reconciler(journal, new Dispatcher(bus), planner, log);
  const keeper = new Keeper({ ...runtime, bus, mirror, store });
  const lanes = new Lanes();
  const queued = new Map<string, () => Promise<void>>();

  /** Runs a task in its lane. One that is still waiting there is replaced, so a flood of wake-ups costs one run. */
  function schedule(lane: string, task: () => Promise<void>): void {
    const waiting = queued.has(lane);
    queued.set(lane, task);
    if (waiting) return;
    void lanes.run(lane, async () => {
      const latest = queued.get(lane);
      queued.delete(lane);
      try {
        if (!signal.aborted) await latest?.();
      } catch (error) {
        // The next sweep tries again, and trouble with one cluster leaves the others alone.
        if (error instanceof BusError) log.warn({ lane }, `cannot use the event log: ${error.message}`);
        else log.error({ lane, err: error }, 'the controller met a bug');
      }
    });
  }

  const wake = (cluster: string) => schedule(cluster, () => reconciler.advance(cluster));
  const wakeClustersOn = (host: string) => {
    for (const { name } of mirror.fleet.clustersOn(host)) wake(name);
  };

  function onEntry(change: Change, { subject, seq }: Entry): void {
    if (change.kind === 'host') wakeClustersOn(change.name);
    // Even junk wakes its cluster, since it may have made an append lose its race.
    const cluster = subject.startsWith(subjects.hostEvent(''))
      ? undefined
      : StoredName.safeParse(subject.split('.')[3]).data;
    if (cluster) wake(cluster);
    if (cluster && mirror.fleet.clusters.get(cluster)?.orders.length) keeper.wake();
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

  function onShelf(cluster: string): void {
    if (mirror.fleet.clusters.get(cluster)?.orders.length) wake(cluster);
  }

  function onReport(report: Report): void {
    schedule(`agent ${report.boot}`, async () => {
      await mirror.reach(0);
      const outcome = register(report, journal.context());
      if (outcome && 'error' in outcome) {
        bus.publish(subjects.turnAway(report.host, report.boot), outcome.error);
      } else if (outcome && (await journal.append(subjects.hostEvent(report.host), outcome)) !== 'conflict') {
        log.info({ host: report.host }, `registered at ${report.address}`);
      }
    });
    wakeClustersOn(report.host);
  }

  async function sweep(): Promise<void> {
    while (await mirror.changed.until(() => mirror.current && !signal.aborted, Infinity, signal)) {
      for (const name of mirror.fleet.clusters.keys()) wake(name);
      await sleep(clock, TIMING.sweepMs, signal);
    }
  }

  const stopCertifying = bus.subscribe(
    subjects.certify('*'),
    (message) =>
      certify(journal, message).then(message.reply, (error) =>
        log.error({ err: error }, 'certifying met a bug'),
      ),
    QUEUE,
  );
  const closeDesk = openDesk(bus, journal, lanes, runtime);
  return {
    ready: mirror.changed.until(() => mirror.current, Infinity, signal),
    stopped: Promise.all([mirror.run(), sweep(), keeper.run()])
      .finally(closeDesk)
      .finally(stopCertifying)
      .then(() => lanes.idle()),
  };
}
