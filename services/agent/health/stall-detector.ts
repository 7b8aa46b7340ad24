import type { Assignment } from '../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { shellQuote } from '../../../shared/terminal/print.ts';
import type { ProcessSample } from '../ports.ts';

export interface DiskStall {
  /** One wait has lasted for `TIMING.diskWaits.hungMs`, and goes on. */
  isHung: boolean;
  /** Where etcd's thread waits. */
  where: string;
}

/** Tells from successive samples of one etcd process whether it is frozen, or is held up by its disk. */
export class StallDetector {
  frozen: Reason | undefined;
  evidence: DiskStall | undefined;
  #last: { at: number; frozen: Reason | undefined } | undefined;
  /** When each wait that is still going on was first seen. */
  #waitingSince = new Map<string, number>();
  /** The intervals between samples that a thread has spent in one single wait. */
  #stalls: { at: number; ms: number; where: string }[] = [];

  record(at: number, { frozen, diskWaits }: ProcessSample): void {
    const { windowMs, slowMs, hungMs } = TIMING.diskWaits;
    const last = this.#last;
    this.#last = { at, frozen };
    // A tracer stops a process for an instant all the time.
    this.frozen = last?.frozen && frozen;
    const waits = (frozen ? [] : diskWaits)
      .map((wait) => ({ ...wait, since: this.#waitingSince.get(wait.id) ?? at }))
      .sort((a, b) => a.since - b.since);
    this.#waitingSince = new Map(waits.map(({ id, since }) => [id, since]));
    const [longest] = waits;
    this.#stalls = this.#stalls.filter((stall) => at - stall.at < windowMs);
    if (last && longest && longest.since < at)
      this.#stalls.push({ at, ms: at - last.at, where: longest.where });

    const isHung = longest !== undefined && at - longest.since >= hungMs;
    const isSlow = this.#stalls.reduce((sum, { ms }) => sum + ms, 0) >= slowMs;
    // The place of a slow disk's waits is kept, because each new message causes a report.
    const where = isHung ? longest.where : (this.evidence?.where ?? this.#stalls.at(-1)?.where);
    this.evidence = (isHung || isSlow) && where !== undefined ? { isHung, where } : undefined;
  }
}

export function diskStalls(
  { host, cluster }: Pick<Assignment, 'host' | 'cluster'>,
  folder: string,
  { isHung, where }: DiskStall,
): Reason {
  const { windowMs, slowMs, hungMs } = TIMING.diskWaits;
  const disk = `the disk under ${folder} on ${host}`;
  const replace = `quorate replace ${cluster} ${host} NEW`;
  return {
    code: 'slow-disk',
    host,
    message: isHung
      ? `${disk} hangs: a thread of etcd has been waiting for over ${hungMs / 1000} s ${where}`
      : `${disk} is slow: etcd has spent over ${slowMs / 1000} s of the last ${windowMs / 1000} s in long waits ${where}`,
    hint: isHung
      ? `Look for a failing or detached disk in the kernel log, and move the member off one with "${replace}". If the file system is only frozen, run there: fsfreeze --unfreeze "$(stat -Lc %m ${shellQuote(folder)})"`
      : `etcd wants an fsync to take 10 ms or less. Move other load off that disk, or give it a faster one. To move the member to another host: ${replace}`,
  };
}
