import type { SecureContext } from 'node:tls';
import { memberClientUrl } from '../../../../shared/contracts/address.ts';
import { type Assignment, memberSettings } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import { findOrigin } from '../../../../shared/contracts/import.ts';
import type { EtcdStatus } from '../../../../shared/contracts/report.ts';
import { backendQuotaBytes } from '../../../../shared/contracts/settings.ts';
import { localDialUrl } from '../../etcd/local-url.ts';
import { runChecksOrSayWhy } from '../check-up.ts';
import type { CheckContext } from '../checks/check.ts';
import { readFreeSpace } from '../disk.ts';
import { dataRoot } from '../options.ts';
import { findCgroups } from '../process/cgroups.ts';
import { FsyncGauge } from './fsync.ts';
import { FillingGauge, GrowthGauge } from './growth.ts';
import {
  countOomKills,
  kernelTableWarnings,
  memoryWarning,
  openFilesWarning,
  tasksWarning,
} from './limits.ts';
import { RunningChecks } from './running-checks.ts';
import { agentRoomWarning, fragmentationWarning, inodeWarning, quotaWarning, roomWarning } from './space.ts';
import { ThrottlingGauge } from './throttling.ts';

/** What is known of a member's etcd. It has a `pid` while it runs, and a `status` while it answers. */
interface Running {
  pid: number | undefined;
  status: EtcdStatus | undefined;
  tls: SecureContext | undefined;
}

/** Measures everything that one member can run out of, or that can slow it down. */
export class MemberGauges {
  readonly #context: CheckContext;
  readonly #fsyncs = new FsyncGauge();
  readonly #growth = new GrowthGauge();
  readonly #filling = new FillingGauge();
  readonly #throttling = new ThrottlingGauge();
  readonly #checks = new RunningChecks();
  #oomKills: number | undefined;

  constructor(context: CheckContext) {
    this.#context = context;
  }

  /** Whether the kernel has killed a process for lack of memory since this member's etcd was last seen running. */
  hasOomKilled(): boolean {
    const before = this.#oomKills;
    this.#oomKills = countOomKills();
    return before !== undefined && this.#oomKills !== before;
  }

  async read(assignment: Assignment, { pid, status, tls }: Running): Promise<Reason[]> {
    const { options } = this.#context;
    const { host, address } = options;
    if (pid !== undefined) this.#oomKills = countOomKills();
    const url = localDialUrl(options)(memberClientUrl({ ...assignment.placement, address }));
    await this.#fsyncs.read(url, status?.raftIndex, performance.now(), tls);
    const slowDisk = this.#fsyncs.warning(host, findOrigin(assignment)?.walDir ?? options.etcdDir);
    const throttled = this.#throttling.read(host, pid ? findCgroups(pid, 'cpu') : [], performance.now());
    const warnings = [
      // etcd times an fsync by the clock, so a pause for lack of CPU makes a good disk look slow.
      throttled ?? slowDisk,
      ...(status ? this.#readDatabase(assignment, status) : []),
      ...(pid === undefined
        ? []
        : [
            ...this.#readChecks(assignment),
            ...(await this.#readDisks(assignment, status?.dbBytes ?? 0)),
            await openFilesWarning(host, pid),
            memoryWarning(assignment, findCgroups(pid, 'memory')),
            tasksWarning(host, findCgroups(pid, 'pids')),
            ...kernelTableWarnings(host),
          ]),
    ];
    return warnings.filter((warning) => warning !== undefined);
  }

  #readDatabase(assignment: Assignment, status: EtcdStatus): (Reason | undefined)[] {
    this.#growth.record(performance.now(), status.dbBytes);
    return [
      quotaWarning(assignment, status),
      this.#growth.warning(assignment, backendQuotaBytes(memberSettings(assignment))),
      fragmentationWarning(assignment, status),
    ];
  }

  #readChecks(assignment: Assignment): Reason[] {
    // An observed member is not the agent's to start.
    if (findOrigin(assignment)?.taken === false) return [];
    return this.#checks.read(performance.now(), () => runChecksOrSayWhy(this.#context, assignment));
  }

  async #readDisks(assignment: Assignment, dbBytes: number): Promise<(Reason | undefined)[]> {
    const { options } = this.#context;
    const { host, dir } = options;
    const root = dataRoot(options, assignment);
    const walDir = findOrigin(assignment)?.walDir ?? root;
    const [data, own] = await Promise.all([readFreeSpace(root), readFreeSpace(dir)]);
    const wal = walDir === root ? data : await readFreeSpace(walDir);
    const filling = this.#filling.read(host, root, data.bytes, performance.now());
    // The folders are often on one disk, which needs only one warning.
    return [
      roomWarning(host, root, data, dbBytes) ??
        filling ??
        roomWarning(host, walDir, wal, 0) ??
        agentRoomWarning(host, dir, own),
      inodeWarning(host, root, data) ?? inodeWarning(host, walDir, wal) ?? inodeWarning(host, dir, own),
    ];
  }
}
