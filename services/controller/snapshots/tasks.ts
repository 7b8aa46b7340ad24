import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import { isProven, type Snapshot, unknownSnapshot } from '../../../shared/contracts/snapshots.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { TRANSFER } from '../../../shared/contracts/transfer.ts';
import { seedsInUse } from '../../../shared/domain/access/seeds.ts';
import {
  findBases,
  findLostRevisions,
  findStranded,
  selectUnreachable,
} from '../../../shared/domain/model/restore-points.ts';
import { chooseSnapshot, newestFirst } from '../../../shared/domain/model/snapshot-order.ts';
import { sendingSnapshot } from '../../../shared/reasons/bucket.ts';
import { changesMissing, rangeDeleted } from '../../../shared/reasons/changes.ts';
import { lastProvenDeleted, snapshotInUse } from '../../../shared/reasons/snapshots.ts';
import { sleep, within } from '../../../shared/runtime/clock.ts';
import { ignore } from '../../../shared/runtime/ignore.ts';
import { type JobContext, Jobs } from '../../../shared/runtime/jobs.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { recordAccess } from '../record-access.ts';
import { retryOnConflict } from '../settle.ts';
import { buildSnapshot } from './changes/build.ts';
import { surveyBackups } from './changes/find-point.ts';
import type { ClusterSnapshots } from './cluster-snapshots.ts';
import type { SnapshotDeps } from './deps.ts';
import type { Task } from './task.ts';
import { TestRestore } from './verify.ts';

/** A list of ranges waits this long for a slow bucket, and then shows what the server's own folder gives. */
const RANGES_PATIENCE_MS = 8000;

const PENDING_POLL_MS = 1000;

type TaskOf<V> = Extract<Task, { verb: V }>;

interface Result {
  data: unknown;
  warnings: Reason[];
}

/** Carries out tasks. Each may take long, so its sender repeats it until the answer has a result. */
export class Tasks {
  readonly #deps: SnapshotDeps;
  readonly #scheduler: string;
  readonly #findOwned: (cluster: string) => ClusterSnapshots | undefined;
  readonly #jobs: Jobs<Result>;
  readonly #mutex = new KeyedMutex();

  constructor(
    deps: SnapshotDeps,
    scheduler: string,
    findOwned: (cluster: string) => ClusterSnapshots | undefined,
  ) {
    this.#deps = deps;
    this.#scheduler = scheduler;
    this.#findOwned = findOwned;
    this.#jobs = new Jobs(deps, { holdMs: TIMING.sweepMs, expiryMs: TRANSFER.patienceMs });
  }

  async poll(task: Task) {
    const polled = await this.#jobs.pollOnce(JSON.stringify(task), (job) => this.#run(task, job));
    return polled.done
      ? { ok: true, ...polled.result }
      : { ok: true, warnings: [], progress: polled.progress };
  }

  close = (): Promise<void> => this.#jobs.close();

  /** Each kind of task runs one at a time for a cluster. A restore therefore never waits for a verification. */
  #run(task: Task, job: JobContext): Promise<Result> {
    return this.#mutex.run(`${task.cluster} ${task.verb}`, async () => {
      job.signal.throwIfAborted();
      switch (task.verb) {
        case 'ranges':
          return this.#listRanges(task);
        case 'build':
          return this.#build(task, job);
        case 'verify':
          return this.#verify(task, job).finally(() => this.#findOwned(task.cluster)?.list());
        case 'delete':
          return this.#delete(task).finally(() => this.#findOwned(task.cluster)?.list());
      }
    });
  }

  async #listRanges({ cluster }: TaskOf<'ranges'>): Promise<Result> {
    const recorder = this.#findOwned(cluster)?.continuous.recorder;
    await recorder?.catchUp();
    const survey = (complete: boolean) => surveyBackups(this.#deps, cluster, recorder, { complete });
    // The second look says why the bucket is left out, or else throws what is wrong.
    const whole = await within(this.#deps.clock, RANGES_PATIENCE_MS, survey(true).catch(ignore));
    const { ranges, segments, outage } = whole?.value ?? (await survey(false));
    const stranded = ranges[0] && findStranded(segments, ranges[0]);
    const warning = outage ?? (stranded && changesMissing(cluster, stranded));
    return { data: ranges, warnings: warning ? [warning] : [] };
  }

  async #build(
    { cluster: name, storeAs = name, request, by }: TaskOf<'build'>,
    job: JobContext,
  ): Promise<Result> {
    const recorder = this.#findOwned(name)?.continuous.recorder;
    const built = await buildSnapshot(this.#deps, { name, storeAs, request }, recorder, job);
    if (request.dryRun) return built;
    // Whoever may use the copy can read the data, so the original's history shows it as a download.
    if (storeAs !== name)
      await this.#record(name, { type: 'snapshot.downloaded', snapshot: built.data.id }, by);
    await this.#findOwned(storeAs)?.list();
    return built;
  }

  async #require(cluster: string, id: string | undefined): Promise<{ snapshot: Snapshot; all: Snapshot[] }> {
    const all = newestFirst(await this.#deps.store.list(cluster, { complete: true }));
    const snapshot = chooseSnapshot(all, id);
    if (!snapshot) throw new QuorateError(unknownSnapshot(cluster, id));
    return { snapshot, all };
  }

  async #verify({ cluster, request }: TaskOf<'verify'>, job: JobContext): Promise<Result> {
    let { snapshot } = await this.#require(cluster, request.id);
    while (snapshot.pending) {
      job.report(this.#deps.store.remote?.outage(cluster) ?? sendingSnapshot(snapshot.id));
      await sleep(this.#deps.clock, PENDING_POLL_MS, job.signal);
      job.signal.throwIfAborted();
      ({ snapshot } = await this.#require(cluster, snapshot.id));
    }
    const inUse = this.#findOwned(cluster)?.inUse.add(snapshot.id);
    const restoring = new TestRestore(this.#deps, this.#scheduler, cluster, snapshot, job).run(request.host);
    const verification = await restoring.finally(() => inUse?.delete(snapshot.id));
    if (verification.failure) throw new QuorateError(verification.failure);
    return { data: { ...snapshot, verification }, warnings: [] };
  }

  async #delete({ cluster: name, request: { id, dryRun }, by }: TaskOf<'delete'>): Promise<Result> {
    const { state, store } = this.#deps;
    const { snapshot, all } = await this.#require(name, id);
    await state.catchUp();
    const cluster = state.fleet.clusters.get(name);
    if (seedsInUse(cluster).some((seed) => seed.id === id)) throw new QuorateError(snapshotInUse(name, id));
    const others = all.filter((other) => other !== snapshot);
    const segments = await store.changes.list(name);
    const lost = findLostRevisions(snapshot, others, segments);
    const warnings = [
      ...(isProven(snapshot) && !others.some(isProven) ? [lastProvenDeleted(name)] : []),
      ...(lost ? [rangeDeleted(name, lost)] : []),
    ];
    if (dryRun) return { data: snapshot, warnings };

    await this.#record(name, { type: 'snapshot.deleted', snapshot: id }, by);
    await store.remove(name, id, { evenIfHeld: true });
    const current = cluster && !cluster.destroyed ? cluster.incarnation : undefined;
    await store.changes.remove(name, selectUnreachable(segments, findBases(others), current));
    return { data: snapshot, warnings };
  }

  #record(cluster: string, event: Parameters<typeof recordAccess>[2], by: string): Promise<number> {
    return retryOnConflict(async () => {
      await this.#deps.state.catchUp();
      return recordAccess(this.#deps, cluster, event, by);
    });
  }
}
