import type { Reason } from '../../../../shared/contracts/errors.ts';
import type { ChangesState, Snapshot } from '../../../../shared/contracts/snapshots.ts';
import { type Base, findBases } from '../../../../shared/domain/model/restore-points.ts';
import { snapshotSchedule } from '../../../../shared/domain/model/snapshot-schedule.ts';
import type { Cluster } from '../../../../shared/domain/model/state.ts';
import { policyOf } from '../../../../shared/operations/autopilot/acts.ts';
import { changesNotSaved } from '../../../../shared/reasons/changes.ts';
import { childController } from '../../../../shared/runtime/abort.ts';
import { ignore } from '../../../../shared/runtime/ignore.ts';
import type { SnapshotDeps } from '../deps.ts';
import { ChangeRecorder } from './recorder.ts';

const MINUTE_MS = 60_000;
/** Each base in a row waits twice as long, so that bases cannot crowd the scheduled snapshots out of retention. */
const BASE_GAP = { firstMs: 1000, maxMs: 15 * MINUTE_MS, forgetMs: 60 * MINUTE_MS };
/** A base waits this long for an open operation, such as the one that forms the cluster. */
const MAX_DEFERRAL_MS = 10_000;
/** With the schedule off, a new base is taken once the changes take this much room, and more than the last base. */
const OUTGROWN_BYTES = 256 * 1024 ** 2;
/** A shorter interruption is a restart or an election, which is caught up from etcd's history. */
const WARN_AFTER_MS = 30_000;

/** Runs a cluster's recorder while its policy asks for one, and says when the changes need a new base snapshot. */
export class ContinuousBackup {
  recorder: ChangeRecorder | undefined;
  readonly #deps: SnapshotDeps;
  readonly #onChange: () => void;
  #ending: AbortController | undefined;
  #stopped: Promise<unknown> = Promise.resolve();
  #bases: Base[] = [];
  #wantedSince: number | undefined;
  #lastBase = { at: -Infinity, gapMs: 0 };

  constructor(deps: SnapshotDeps, onChange: () => void) {
    this.#deps = deps;
    this.#onChange = onChange;
  }

  /** Resolves once every recorder so far has ended. */
  get stopped(): Promise<unknown> {
    return this.#stopped;
  }

  noteSnapshots(snapshots: Snapshot[]): void {
    const before = this.#bases[0];
    this.#bases = findBases(snapshots);
    if (this.recorder && this.#bases[0]?.id !== before?.id) this.recorder.storedBytes = 0;
  }

  #newestBase = (incarnation: string): Base | undefined =>
    this.#bases.find((base) => base.incarnation === incarnation);

  /**
   * Whoever has turned the schedule off expects no snapshot, so saving then begins only with the first one that they
   * take. After a restore, a base of an earlier incarnation counts as that first one.
   */
  #isOn(cluster: Cluster): boolean {
    const isBegun = this.#bases.some(
      ({ incarnation }) => cluster.seed !== undefined || incarnation === cluster.incarnation,
    );
    const mayTakeBase = snapshotSchedule(cluster).everyMs > 0 || isBegun;
    return !cluster.destroyed && policyOf(cluster).continuousBackup && mayTakeBase;
  }

  review(cluster: Cluster): void {
    const wanted = this.#isOn(cluster) && cluster.bootstrap ? cluster.incarnation : undefined;
    if (wanted === this.recorder?.incarnation) this.recorder?.review(cluster);
    else this.#replaceRecorder(cluster, wanted);
  }

  #replaceRecorder(cluster: Cluster, wanted: string | undefined): void {
    this.#ending?.abort();
    this.#lastBase = { at: -Infinity, gapMs: 0 };
    this.recorder = undefined;
    if (wanted === undefined) return;
    this.#ending = childController(this.#deps.signal);
    const deps = { ...this.#deps, signal: this.#ending.signal };
    this.recorder = new ChangeRecorder(cluster, deps, () => this.#newestBase(wanted), this.#onChange);
    this.#stopped = Promise.all([this.#stopped, this.recorder.run()]).then(ignore);
  }

  #hasBase({ incarnation, start }: ChangeRecorder): boolean {
    return start !== undefined && (this.#newestBase(incarnation)?.lastRevision ?? -1) >= start;
  }

  /** Users and roles are only in snapshots, so a change of them needs a base too. */
  #needsBase(cluster: Cluster, recorder: ChangeRecorder): boolean {
    const base = this.#newestBase(cluster.incarnation);
    if (!base || !this.#hasBase(recorder)) return recorder.start !== undefined;
    const isOutgrown =
      snapshotSchedule(cluster).everyMs === 0 && recorder.storedBytes > Math.max(OUTGROWN_BYTES, base.bytes);
    return isOutgrown || (recorder.authRevision ?? 0) > (base.authRevision ?? 0);
  }

  /** Returns for how long the changes have needed a new base, if one may be taken now. */
  baseLateByMs(cluster: Cluster): number | undefined {
    const now = this.#deps.clock.now();
    this.#wantedSince =
      this.recorder && this.#needsBase(cluster, this.recorder) ? (this.#wantedSince ?? now) : undefined;
    if (this.#wantedSince === undefined || now < this.#lastBase.at + this.#lastBase.gapMs) return undefined;
    const lateMs = now - Math.max(this.#wantedSince, this.#lastBase.at);
    return cluster.open.length === 0 || now - this.#wantedSince >= MAX_DEFERRAL_MS ? lateMs : undefined;
  }

  noteBaseTaken(): void {
    const now = this.#deps.clock.now();
    const { at, gapMs } = this.#lastBase;
    const isInARow = now - at < BASE_GAP.forgetMs;
    this.#lastBase = { at: now, gapMs: isInARow ? Math.min(BASE_GAP.maxMs, 2 * gapMs) : BASE_GAP.firstMs };
  }

  state(cluster: Cluster): ChangesState {
    if (!this.#isOn(cluster)) return 'off';
    if (this.recorder && this.#hasBase(this.recorder) && !this.recorder.failure) return 'saving';
    return this.#newestBase(cluster.incarnation) ? 'interrupted' : 'starting';
  }

  /** A cluster with no voter to ask has no changes either, and its health already says so. */
  warnings({ name }: Cluster): Reason[] {
    const { reason, since = Infinity } = this.recorder?.failure ?? {};
    return reason && this.#deps.clock.now() - since >= WARN_AFTER_MS ? [changesNotSaved(name, reason)] : [];
  }
}
