import type { Assignment, JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { backoffMs } from '../../../shared/runtime/random.ts';
import type { AgentDeps } from '../deps.ts';
import type { EtcdProcess, Exit } from '../ports.ts';

interface Run {
  process: EtcdProcess;
  startedAt: number;
  isStopping?: boolean;
  exit?: Exit;
}

/** Tracks a member's etcd process, and backs off its restarts after crashes. */
export class MemberProcess {
  readonly #deps: AgentDeps;
  readonly #onExit: () => void;
  #run: Run | undefined;
  #crashes = 0;
  #needsMinUptime = false;
  #restartAt = 0;

  constructor(deps: AgentDeps, onExit: () => void) {
    this.#deps = deps;
    this.#onExit = onExit;
  }

  get process(): EtcdProcess | undefined {
    return this.#run?.exit ? undefined : this.#run?.process;
  }

  /** Whether etcd has been told to stop, and has yet to exit. */
  get isStopping(): boolean {
    return this.#run?.isStopping ?? false;
  }

  /** How etcd exited, if it exited unexpectedly and {@link countCrash} has not been called since. */
  get exit(): Exit | undefined {
    return this.#run?.exit;
  }

  /** How much longer the next start has to wait. */
  get backoffMs(): number {
    return Math.max(0, this.#restartAt - this.#deps.clock.now());
  }

  /** How much longer etcd has to run to rule out a crash loop. */
  get unstableMs(): number {
    return Math.max(0, TIMING.stableMs - (this.#deps.clock.now() - (this.#run?.startedAt ?? 0)));
  }

  /** How much longer etcd must run before its start counts. This applies after a crash that is likely to repeat. */
  get minUptimeLeftMs(): number {
    return this.#needsMinUptime ? this.unstableMs : 0;
  }

  /** Tracks the etcd that an earlier run of the agent left running, or that of the old supervisor, if there is one. */
  async find(assignment: Assignment, whose: 'own' | 'old'): Promise<EtcdProcess | undefined> {
    const { machine } = this.#deps;
    const process = await (whose === 'own' ? machine.find(assignment) : machine.imports.findOld(assignment));
    if (process) this.#track(process);
    return process;
  }

  async start(assignment: JoinedAssignment): Promise<void> {
    this.#track(await this.#deps.machine.start(assignment));
  }

  async stop(graceMs: number): Promise<void> {
    if (this.#run) this.#run.isStopping = true;
    await this.process?.stop(graceMs);
    this.#run = undefined;
    this.forgetCrashes();
  }

  forgetCrashes(): void {
    this.#crashes = 0;
    this.#needsMinUptime = false;
    this.#restartAt = 0;
  }

  countCrash(): void {
    const { clock, random } = this.#deps;
    const run = this.#run;
    if (!run) return;
    this.#run = undefined;
    this.#crashes = clock.now() - run.startedAt < TIMING.stableMs ? this.#crashes + 1 : 1;
    // A signal came from outside, but whatever made etcd exit by itself is probably still there.
    this.#needsMinUptime = this.#crashes > 1 || run.exit?.code !== undefined;
    this.#restartAt = clock.now() + backoffMs(TIMING.restartBackoff, this.#crashes, random);
  }

  #track(process: EtcdProcess): void {
    const run: Run = { process, startedAt: this.#deps.clock.now() };
    this.#run = run;
    void process.exited.then((exit) => {
      run.exit = exit;
      if (this.#run === run) this.#onExit();
    });
  }
}
