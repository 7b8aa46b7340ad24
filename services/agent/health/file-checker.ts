import { errorMessage } from '../../../shared/contracts/errors.ts';
import type { Observation } from '../../../shared/contracts/report.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import type { AgentDeps } from '../deps.ts';
import type { HostCoordinator } from '../host-coordinator.ts';
import type { MemberRecord } from '../member/record.ts';
import type { EtcdProcess } from '../ports.ts';

/** The pause before a check, which lets a deletion finish or etcd put back a file that it is swapping. */
const SETTLING_MS = 100;
/** How many checks in a row must miss a file. etcd opens a received database only after moving it into place. */
const CHECKS_FOR_DELETED = 3;

/** Detects files that are deleted under a running etcd, which keeps serving from them until it stops. */
export class FileChecker {
  readonly #deps: AgentDeps;
  readonly #record: () => MemberRecord;
  readonly #serving: () => EtcdProcess | undefined;
  readonly #coordinator: HostCoordinator;
  readonly #wake: Notifier;
  #found: { process: EtcdProcess; checks: number; deleted: Observation['deletedFiles'] } | undefined;

  /** `serving` returns the member's etcd once it has answered, by which time it has created its files. */
  constructor(
    deps: AgentDeps,
    record: () => MemberRecord,
    serving: () => EtcdProcess | undefined,
    coordinator: HostCoordinator,
  ) {
    this.#deps = deps;
    this.#record = record;
    this.#serving = serving;
    this.#coordinator = coordinator;
    this.#wake = new Notifier(deps.clock);
  }

  get deletedFiles(): Observation['deletedFiles'] {
    const found = this.#found;
    return found && found.process === this.#serving() && found.checks >= CHECKS_FOR_DELETED
      ? found.deleted
      : undefined;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, machine, log } = this.#deps;
    let watched: { process: EtcdProcess; stop: () => void } | undefined;
    while (!signal.aborted) {
      const next = this.#wake.listen();
      const { assignment } = this.#record();
      const process = assignment.intent === 'run' ? this.#serving() : undefined;
      try {
        if (process) await this.#check(process);
        if (process !== watched?.process) {
          watched?.stop();
          watched = process && { process, stop: machine.watchData(assignment, () => this.#wake.notify()) };
        }
      } catch (error) {
        log.warn(
          { cluster: assignment.cluster },
          `cannot inspect the member's files: ${errorMessage(error)}`,
        );
      }
      const isUnsure = this.#found && this.#found.process === process && !this.deletedFiles;
      await next(isUnsure ? SETTLING_MS : TIMING.heartbeatMs * this.#coordinator.slowdown(), signal);
      await sleep(clock, SETTLING_MS, signal);
    }
    watched?.stop();
  }

  async #check(process: EtcdProcess): Promise<void> {
    const { machine, log } = this.#deps;
    const { assignment } = this.#record();
    const { cluster } = assignment;
    const reason = await machine.checkFiles(assignment, process.pid);
    const before = this.#found?.process === process ? this.#found : undefined;
    const checks = (before?.checks ?? 0) + 1;
    // The report triggers a snapshot, which needs this link. The report is sent even if linking fails.
    if (reason && checks >= CHECKS_FOR_DELETED)
      await machine
        .linkDatabase(assignment)
        .catch((error) => log.warn({ cluster }, `cannot link the member's database: ${errorMessage(error)}`));
    const generation = before?.deleted?.generation ?? assignment.decision.generation;
    this.#found = reason && { process, checks, deleted: { reason, generation } };
    if (reason && checks === CHECKS_FOR_DELETED) log.error({ cluster, code: reason.code }, reason.message);
    if (reason || before) this.#coordinator.report();
  }
}
