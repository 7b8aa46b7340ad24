import type { Report } from '../../contracts/report.ts';
import { TIMING } from '../../contracts/timing.ts';
import type { AgentStatus } from './planner-input.ts';
import { differs } from './report-diff.ts';
import type { Host } from './state.ts';

interface Received {
  report: Report;
  /** On the receiver's steady clock. */
  at: number;
  /** When its run was first heard. */
  firstAt: number;
  clockOffsetMs: number;
}

/** A few machines may claim one name. More are no evidence, and each would become a warning in the views. */
const RUNS_KEPT = 8;

/** Whether two runs have each been heard well after the other began, and lately, so that neither replaces the other. */
const runTogether = (a: Received, b: Received): boolean =>
  Math.min(a.at - b.firstAt, b.at - a.firstAt) > TIMING.heartbeatMs / 2 &&
  Math.abs(a.at - b.at) < 1.5 * TIMING.heartbeatMs;

const processesOf = ({ report }: Received): number => report.members.filter(({ process }) => process).length;

/** A later run replaces an earlier one. If both go on, one machine is a copy, and the one that runs etcd is the host. */
const preferred = (earlier: Received, later: Received): Received =>
  runTogether(earlier, later) && processesOf(earlier) >= processesOf(later) ? earlier : later;

/** The latest report of each running agent. Several may claim one host's name. */
export class Reports {
  /** By host, then by run of an agent, in the order in which they were first heard. */
  readonly #byHost = new Map<string, Map<string, Received>>();

  /** Keeps a report unless a later one from the same process has overtaken it. A heartbeat says nothing new. */
  record(report: Report, now: number, wall: Date): 'news' | 'heartbeat' | 'overtaken' {
    const runs = this.#byHost.get(report.host) ?? new Map<string, Received>();
    if ((runs.get(report.boot)?.report.number ?? -1) >= report.number) return 'overtaken';
    for (const [boot, { at }] of runs) if (now - at > TIMING.silenceMs) runs.delete(boot);
    const known = runs.get(report.boot);
    // The run that has been heard for longest is spared, so that a flood of new ones does not push the host's own out.
    if (!known && runs.size >= RUNS_KEPT) runs.delete([...runs.keys()][1] ?? '');
    const last = known?.report;
    const clockOffsetMs = report.wallMs - wall.getTime();
    runs.set(report.boot, { report, at: now, firstAt: known?.firstAt ?? now, clockOffsetMs });
    this.#byHost.set(report.host, runs);
    return differs(last, report) ? 'news' : 'heartbeat';
  }

  #fresh(host: string, now: number): Received[] {
    return [...(this.#byHost.get(host)?.values() ?? [])].filter(({ at }) => now - at <= TIMING.silenceMs);
  }

  /** What is known of a host that is registered as `holder`, to someone who has listened for `listenedMs`. */
  about(host: string, holder: Host | undefined, now: number, listenedMs: number): AgentStatus {
    const fresh = this.#fresh(host, now);
    // A machine that was cloned with its agent's folder has the same id, so the address must fit too.
    const fits = ({ report }: Received) =>
      report.agent === holder?.agent && report.address === holder.address;
    const fitting = fresh.filter(fits);
    const own = fitting.length > 0 ? fitting.reduce(preferred) : undefined;
    // What was last heard before the holder spoke may be no more than the run that it replaced.
    const others = fresh.filter(
      ({ at }) => now - at <= 2 * TIMING.heartbeatMs && (!own || at > own.at - TIMING.heartbeatMs),
    );
    const isRival = (run: Received) =>
      fits(run) ? own !== undefined && run !== own && runTogether(run, own) : !run.report.stranded;
    const rivals = holder ? others.filter(isRival).map(({ report }) => report) : [];
    if (own)
      return {
        presence: 'online',
        report: own.report,
        ageMs: now - own.at,
        clockOffsetMs: own.clockOffsetMs,
        duplicateAgents: rivals,
      };
    const stranded = fresh.at(-1)?.report.stranded;
    return {
      presence: listenedMs > TIMING.silenceMs ? 'silent' : 'unheard',
      duplicateAgents: rivals,
      stranded,
    };
  }

  /** The agents that cannot open their folders, and so cannot register. */
  stranded(now: number): Report[] {
    const latest = [...this.#byHost.keys()].flatMap((host) => this.#fresh(host, now).at(-1)?.report ?? []);
    return latest.filter(({ stranded }) => stranded);
  }
}
