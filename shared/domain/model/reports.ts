import type { Report } from '../../contracts/report.ts';
import { TIMING } from '../../contracts/timing.ts';
import type { AgentStatus } from './planner-input.ts';
import { differs } from './report-diff.ts';
import type { Host } from './state.ts';

interface Received {
  report: Report;
  /** When the report arrived, on the receiver's monotonic clock. */
  at: number;
  /** When the first report of this run of the agent arrived. */
  firstAt: number;
  clockOffsetMs: number;
}

/** A few machines may claim one name. To keep more would prove nothing, and each would add a warning to the views. */
const RUNS_KEPT = 8;

/**
 * Whether two runs overlap, so that neither replaces the other: each has reported lately, and well after the other
 * began.
 */
const runTogether = (a: Received, b: Received): boolean =>
  Math.min(a.at - b.firstAt, b.at - a.firstAt) > TIMING.heartbeatMs / 2 &&
  Math.abs(a.at - b.at) < 1.5 * TIMING.heartbeatMs;

const processCount = ({ report }: Received): number => report.members.filter(({ process }) => process).length;

/**
 * A later run replaces an earlier one. If they overlap, one machine is a clone, and the one that runs etcd is the host.
 */
const preferredRun = (earlier: Received, later: Received): Received =>
  runTogether(earlier, later) && processCount(earlier) >= processCount(later) ? earlier : later;

/** The latest report of each running agent. Several may claim one host's name. */
export class Reports {
  /** Reports by host, then by run of the agent (`boot`), in the order in which the runs first reported. */
  readonly #byHost = new Map<string, Map<string, Received>>();
  /** Whose folder each host's agent has refused to run in. It is kept although that agent exits, and falls silent. */
  readonly #folderOwners = new Map<string, NonNullable<Report['folderOwner']>>();

  /**
   * Stores a report, unless a later one from the same run has overtaken it. A `heartbeat` is a report with no change.
   */
  record(report: Report, now: number, wall: Date): 'news' | 'heartbeat' | 'overtaken' {
    const runs = this.#byHost.get(report.host) ?? new Map<string, Received>();
    if ((runs.get(report.boot)?.report.number ?? -1) >= report.number) return 'overtaken';
    for (const [boot, { at }] of runs) if (now - at > TIMING.silenceMs) runs.delete(boot);
    const known = runs.get(report.boot);
    // The oldest run is never dropped, so that a flood of new runs cannot push out the host's real agent.
    if (!known && runs.size >= RUNS_KEPT) runs.delete([...runs.keys()][1] ?? '');
    const last = known?.report;
    const clockOffsetMs = report.wallMs - wall.getTime();
    runs.set(report.boot, { report, at: now, firstAt: known?.firstAt ?? now, clockOffsetMs });
    this.#byHost.set(report.host, runs);
    this.#noteFolderOwner(report);
    return differs(last, report) ? 'news' : 'heartbeat';
  }

  #noteFolderOwner({ host, agent, folderOwner }: Report): void {
    for (const [name, owner] of this.#folderOwners)
      if (name === host || (owner.host === host && owner.agent === agent)) this.#folderOwners.delete(name);
    if (folderOwner) this.#folderOwners.set(host, folderOwner);
  }

  #fresh(host: string, now: number): Received[] {
    return [...(this.#byHost.get(host)?.values() ?? [])].filter(({ at }) => now - at <= TIMING.silenceMs);
  }

  /**
   * Returns the status of the agent of a host that is registered as `holder`. The caller has listened for `listenedMs`.
   */
  agentStatus(host: string, holder: Host | undefined, now: number, listenedMs: number): AgentStatus {
    const fresh = this.#fresh(host, now);
    // A machine that was cloned with its agent's folder has the same agent id, so the address must match too.
    const fits = ({ report }: Received) =>
      report.agent === holder?.agent && report.address === holder.address;
    const fitting = fresh.filter(fits);
    const own = fitting.length > 0 ? fitting.reduce(preferredRun) : undefined;
    // A run that last reported before the holder's latest report may only be the run that the holder replaced.
    const others = fresh.filter(
      ({ at }) => now - at <= 2 * TIMING.heartbeatMs && (!own || at > own.at - TIMING.heartbeatMs),
    );
    const isDuplicate = (run: Received) =>
      fits(run) ? own !== undefined && run !== own && runTogether(run, own) : !run.report.stranded;
    const duplicates = holder ? others.filter(isDuplicate).map(({ report }) => report) : [];
    if (own)
      return {
        presence: 'online',
        report: own.report,
        ageMs: now - own.at,
        clockOffsetMs: own.clockOffsetMs,
        duplicateAgents: duplicates,
      };
    const stranded = fresh.at(-1)?.report.stranded;
    return {
      presence: listenedMs > TIMING.silenceMs ? 'silent' : 'unheard',
      duplicateAgents: duplicates,
      stranded,
      startedAs: [...this.#folderOwners].find(
        ([, it]) => it.host === host && it.agent === holder?.agent,
      )?.[0],
    };
  }

  /** The latest reports of the agents that cannot open their folders, and so cannot register. */
  stranded(now: number): Report[] {
    const latest = [...this.#byHost.keys()].flatMap((host) => this.#fresh(host, now).at(-1)?.report ?? []);
    return latest.filter(({ stranded }) => stranded);
  }
}
