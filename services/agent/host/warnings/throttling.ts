import { join } from 'node:path';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import { shellQuote } from '../../../../shared/terminal/print.ts';
import { findCounter, readCgroupFile } from '../process/cgroups.ts';

/** The agent warns once the kernel has paused the group in this share of a window's periods. etcd's start causes fewer. */
const THROTTLED = { windowMs: 6000, share: 0.5 };

interface CpuLimit {
  folder: string;
  /** The share of one CPU that the group may use. */
  cpus: number;
  periodMs: number;
  /** The file that holds the limit, and the value that lifts it. */
  file: string;
  unlimited: string;
}

function readCpuLimit(folder: string): CpuLimit {
  const v2Limit = readCgroupFile(folder, 'cpu.max')?.split(' ');
  const readV1Limit = () =>
    ['cpu.cfs_quota_us', 'cpu.cfs_period_us'].map((name) => readCgroupFile(folder, name));
  const [quotaUs = 0, periodUs = 0] = (v2Limit ?? readV1Limit()).map(Number);
  return {
    folder,
    cpus: quotaUs > 0 ? quotaUs / periodUs : Infinity,
    periodMs: periodUs / 1000,
    ...(v2Limit ? { file: 'cpu.max', unlimited: 'max' } : { file: 'cpu.cfs_quota_us', unlimited: '-1' }),
  };
}

/** Notices that a CPU limit keeps pausing etcd. A limit of a whole CPU or more is reached only under real load. */
export class ThrottlingGauge {
  #samples: { at: number; folder: string; pauses: number }[] = [];

  read(host: string, cgroups: string[], at: number): Reason | undefined {
    const [limit] = cgroups
      .map(readCpuLimit)
      .filter(({ cpus }) => cpus < 1)
      .sort((a, b) => a.cpus - b.cpus);
    this.#samples = this.#samples.filter(({ folder }) => folder === limit?.folder);
    if (!limit) return undefined;
    const { folder, cpus, periodMs, file, unlimited } = limit;
    const pauses = findCounter(readCgroupFile(folder, 'cpu.stat'), 'nr_throttled') ?? 0;
    const start = this.#samples.findLast((it) => at - it.at >= THROTTLED.windowMs);
    this.#samples = [...this.#samples.filter((it) => it.at >= (start?.at ?? 0)), { at, folder, pauses }];
    if (!start || (pauses - start.pauses) * periodMs < (at - start.at) * THROTTLED.share) return undefined;
    return {
      code: 'cpu-throttled',
      host,
      message: `etcd on ${host} is short of CPU: its control group ${folder} may use ${Number((cpus * 100).toPrecision(2))}% of one, and the kernel pauses it in most periods of ${periodMs} ms`,
      hint: `Raise that limit, which is CPUQuota= in a systemd unit. To lift it now, run there: echo ${unlimited} > ${shellQuote(join(folder, file))}`,
    };
  }
}
