import type { Report } from '../contracts/report.ts';
import { TIMING } from '../contracts/timing.ts';
import { differs } from './news.ts';
import type { Host } from './state.ts';
import type { Hearing } from './world.ts';

interface Received {
  report: Report;
  /** On the receiver's steady clock. */
  at: number;
  clockOffsetMs: number;
}

/** The latest report of each running agent. Several may claim one host's name. */
export class Reports {
  /** By host, then by run of an agent, in the order in which they were first heard. */
  readonly #byHost = new Map<string, Map<string, Received>>();

  /** Keeps a report unless a later one from the same process has overtaken it. A heartbeat says nothing new. */
  record(report: Report, now: number, wall: Date): 'news' | 'heartbeat' | 'overtaken' {
    const runs = this.#byHost.get(report.host) ?? new Map<string, Received>();
    if ((runs.get(report.boot)?.report.number ?? -1) >= report.number) return 'overtaken';
    for (const [boot, { at }] of runs) if (now - at > TIMING.silenceMs) runs.delete(boot);
    const last = runs.get(report.boot)?.report;
    runs.set(report.boot, { report, at: now, clockOffsetMs: report.wallMs - wall.getTime() });
    this.#byHost.set(report.host, runs);
    return differs(last, report) ? 'news' : 'heartbeat';
  }

  #fresh(host: string, now: number): Received[] {
    return [...(this.#byHost.get(host)?.values() ?? [])].filter(({ at }) => now - at <= TIMING.silenceMs);
  }

  /** What is known of a host that is registered as `holder`, to someone who has listened for `listenedMs`. */
  about(host: string, holder: Host | undefined, now: number, listenedMs: number): Hearing {
    const fresh = this.#fresh(host, now);
    // A machine that was cloned with its agent's folder has the same id, so the address must fit too.
    const own = fresh.findLast(
      ({ report }) => report.agent === holder?.agent && report.address === holder.address,
    );
    // What was last heard before the holder spoke may be no more than the run that it replaced.
    const others = fresh.filter(
      ({ at }) => now - at <= 2 * TIMING.heartbeatMs && (!own || at > own.at - TIMING.heartbeatMs),
    );
    const rivals = others
      .map(({ report }) => report)
      .filter(
        ({ stranded, agent, address }) =>
          holder && !stranded && (agent !== holder.agent || address !== holder.address),
      );
    if (own)
      return {
        presence: 'online',
        report: own.report,
        ageMs: now - own.at,
        clockOffsetMs: own.clockOffsetMs,
        rivals,
      };
    const stranded = fresh.at(-1)?.report.stranded;
    return { presence: listenedMs > TIMING.silenceMs ? 'silent' : 'unheard', rivals, stranded };
  }

  /** The agents that cannot open their folders, and so cannot register. */
  stranded(now: number): Report[] {
    const latest = [...this.#byHost.keys()].flatMap((host) => this.#fresh(host, now).at(-1)?.report ?? []);
    return latest.filter(({ stranded }) => stranded);
  }
}
