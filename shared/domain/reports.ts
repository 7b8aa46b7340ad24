import type { Report } from '../contracts/report.ts';
import { TIMING } from '../contracts/timing.ts';
import type { Hearing } from './world.ts';

interface Received {
  report: Report;
  /** On the receiver's steady clock. */
  at: number;
  clockOffsetMs: number;
}

/** The latest report of each agent. Several agents may claim one host's name. */
export class Reports {
  readonly #byHost = new Map<string, Map<string, Received>>();

  /** Keeps a report unless a later one from the same process has overtaken it. Says whether it was kept. */
  record(report: Report, now: number, wall: Date): boolean {
    const agents = this.#byHost.get(report.host) ?? new Map<string, Received>();
    const known = agents.get(report.agent)?.report;
    if (known?.boot === report.boot && known.number >= report.number) return false;
    for (const [agent, { at }] of agents) if (now - at > TIMING.silenceMs) agents.delete(agent);
    agents.set(report.agent, { report, at: now, clockOffsetMs: report.wallMs - wall.getTime() });
    this.#byHost.set(report.host, agents);
    return true;
  }

  /** What is known of a host whose name belongs to `agent`, to someone who has listened for `listenedMs`. */
  about(host: string, agent: string | undefined, now: number, listenedMs: number): Hearing {
    const fresh = [...(this.#byHost.get(host)?.values() ?? [])].filter(
      ({ at }) => now - at <= TIMING.silenceMs,
    );
    const own = fresh.find(({ report }) => report.agent === agent);
    const rivals = fresh.filter((received) => received !== own).map(({ report }) => report);
    if (!own) return { presence: listenedMs > TIMING.silenceMs ? 'silent' : 'unheard', rivals };
    return {
      presence: 'online',
      report: own.report,
      ageMs: now - own.at,
      clockOffsetMs: own.clockOffsetMs,
      rivals,
    };
  }
}
