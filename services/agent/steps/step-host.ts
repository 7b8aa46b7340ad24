import type { Reason } from '../../../shared/contracts/errors.ts';
import { isVersion, quotaOf } from '../../../shared/contracts/settings.ts';
import type { Action } from '../../../shared/contracts/steps.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Endpoint, EtcdError, orError } from '../../../shared/etcd/client.ts';
import { peerEndpoints } from '../../../shared/execution/endpoints.ts';
import { type Attempt, attempt, orOutcome } from '../../../shared/execution/guarded-call.ts';
import { VersionChange } from '../../../shared/operations/upgrade/prepare.ts';
import { BY_ITSELF, bytes } from '../../../shared/runtime/words.ts';
import type { AgentDeps } from '../deps.ts';
import type { HashChecker } from '../health/hash-checker.ts';
import type { HealthMonitor } from '../health/monitor.ts';
import type { Supervisor } from '../member/supervisor.ts';
import type { Job } from './executor.ts';

type ActionOf<Kind> = Extract<Action, { kind: Kind }>;

/** The share of its quota under which a database has room. Nearer to it, the next writes would raise the alarm again. */
const ROOM_AGAIN = 0.95;

const underWay = (host: string, what: string): Reason => ({
  code: 'step-running',
  host,
  message: `the agent on ${host} ${what}`,
  hint: BY_ITSELF,
});

/** Attempts the steps that a member's agent is given. Those of a rollout act on that member itself. */
export class Turns {
  readonly #supervisor: Supervisor;
  readonly #watch: HealthMonitor;
  readonly #hashChecker: HashChecker;
  readonly #deps: AgentDeps;
  readonly #versionChange: VersionChange;
  /** The step that has had its compaction. One that waits must not go on cutting off watchers. */
  #compacted: string | undefined;
  /** The step whose member has been defragmented, and has yet to be seen serving. */
  #defragmented: string | undefined;

  constructor(supervisor: Supervisor, watch: HealthMonitor, hashChecker: HashChecker, deps: AgentDeps) {
    this.#supervisor = supervisor;
    this.#watch = watch;
    this.#hashChecker = hashChecker;
    this.#deps = deps;
    this.#versionChange = new VersionChange(deps);
  }

  attempt(job: Job): Promise<Attempt> {
    const { action } = job.step;
    if (action.kind === 'restart') return this.#restart(action, job);
    if (action.kind !== 'defrag' && action.kind !== 'disarm' && action.kind !== 'cancel-downgrade')
      return attempt(action, job.assignment, this.#deps, job.stillOpen);
    const self = this.#watch.statusProber?.endpoint;
    if (!self) return Promise.resolve(this.#awaitEtcd(action));
    if (action.kind === 'defrag') return orOutcome(action, this.#defrag(action, self, job));
    if (action.kind === 'cancel-downgrade') return orOutcome(action, this.#cancelDowngrade(self));
    const corrupt = action.alarm === 'CORRUPT';
    return orOutcome(action, corrupt ? this.#hashChecker.disarm(self, job) : this.#disarm(self, job));
  }

  #awaitEtcd({ host }: Action): Attempt {
    return { state: 'waiting', reason: this.#supervisor.reason ?? underWay(host, 'is starting its etcd') };
  }

  /** This only stops etcd. Its supervisor then starts it as it would any member that is not running. */
  async #restart(action: ActionOf<'restart'>, job: Job): Promise<Attempt> {
    const { assignment, stillOpen } = job;
    const { clock } = this.#deps;
    const { launcher } = this.#supervisor;
    const { process } = launcher;
    if (!launcher.isBehind(assignment)) return { state: 'done' };
    if (!process) return this.#awaitEtcd(action);

    const failure = await launcher.checkLaunch(assignment);
    if (failure) return { state: 'blocked', reason: failure };
    const unfit = await this.#supervisor.checkRestart(assignment);
    if (unfit) return { state: 'outage', reason: unfit };
    const { statusProber: prober } = this.#watch;
    const running = process.version ?? prober?.status?.version ?? '';
    const { etcdVersion = running } = assignment.spec;
    if (prober && !isVersion(running, etcdVersion)) {
      const prepared = await orOutcome(
        action,
        this.#versionChange.prepare(prober.endpoint, etcdVersion, job),
      );
      if (prepared.state !== 'done') return prepared;
    }
    const spared = await attempt(action, assignment, this.#deps, stillOpen);
    if (spared.state !== 'done') return spared;

    const sparedAt = clock.now();
    await this.#supervisor.interrupt(
      process,
      () => stillOpen() && clock.now() - sparedAt < TIMING.probeTimeoutMs,
    );
    return { state: 'again' };
  }

  async #defrag(action: ActionOf<'defrag'>, self: Endpoint, job: Job): Promise<Attempt> {
    const { etcd, machine } = this.#deps;
    const { step, assignment, signal, stillOpen } = job;
    if (this.#defragmented === step.id) return this.#awaitQuorum(self);
    // It comes first, since it decides how much room is needed, and the member serves throughout.
    if (action.compact && this.#compacted !== step.id) {
      await etcd.read(self);
      const { revision } = await etcd.status(self);
      if (!stillOpen()) return { state: 'again' };
      if (revision) await etcd.compact(self, revision, signal);
      this.#compacted = step.id;
    }
    const cramped = await machine.checkDefrag(assignment, await etcd.status(self));
    if (cramped) return { state: 'outage', reason: cramped };
    const spared = await attempt(action, assignment, this.#deps, stillOpen);
    if (spared.state !== 'done') return spared;
    if (!stillOpen()) return { state: 'again' };

    job.onBegun();
    await etcd.defragment(self, signal);
    this.#defragmented = step.id;
    return this.#awaitQuorum(self);
  }

  /** A member keeps its claim to a quorum for seconds after it is cut off, so only a read made now ends its turn. */
  async #awaitQuorum(self: Endpoint): Promise<Attempt> {
    if ((await orError(this.#deps.etcd.read(self))) instanceof EtcdError) {
      const { host } = self;
      const message = `${host} has been defragmented, and its turn ends once it serves a read through the quorum`;
      const hint = `If this lasts, check that ${host} and the other members can reach each other.`;
      return { state: 'outage', reason: { code: 'step-running', host, message, hint } };
    }
    // The report that says so carries the new size.
    await this.#watch.probeStatus();
    return { state: 'done' };
  }

  async #cancelDowngrade(self: Endpoint): Promise<Attempt> {
    await this.#deps.etcd.cancelDowngrade(self);
    await this.#watch.probeStatus();
    return { state: 'done' };
  }

  /** It is never `done`: etcd may raise the alarm again, and the controller closes the step once it sees none. */
  async #disarm(self: Endpoint, { assignment, stillOpen }: Job): Promise<Attempt> {
    const { etcd } = this.#deps;
    await etcd.read(self);
    const alarms = (await etcd.status(self)).alarms.filter(({ kind }) => kind === 'NOSPACE');
    if (alarms.length === 0) {
      await this.#watch.probeStatus();
      return { state: 'outage', reason: underWay(self.host, 'has seen the NOSPACE alarm go') };
    }
    const sizes = await Promise.all(
      peerEndpoints(assignment).map(async (peer) => ({ ...peer, ...(await etcd.status(peer)) })),
    );
    const quota = quotaOf(assignment.spec.settings);
    const full = sizes.find(({ dbBytes }) => dbBytes > quota * ROOM_AGAIN);
    if (full) {
      const { cluster } = assignment;
      const message = `the NOSPACE alarm of ${cluster} stays, since the database on ${full.host} still takes ${bytes(full.dbBytes)} of its quota of ${bytes(quota)}`;
      const hint = `Delete keys, which works under the alarm, or raise the quota (quorate restart ${cluster} --set quota-backend-bytes=N). Then: quorate defrag ${cluster}`;
      return { state: 'blocked', reason: { code: 'still-full', host: full.host, message, hint } };
    }
    for (const { memberId } of alarms) if (stillOpen()) await etcd.disarm(self, memberId);
    return { state: 'again' };
  }
}
