import type { Observation, Report } from '../../shared/contracts/report.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import type { Offer } from './machine.ts';
import type { Surroundings } from './surroundings.ts';

/** These move all the time, and ride along with the heartbeat. */
const RESTLESS = new Set(['ageMs', 'contactAgeMs', 'raftIndex', 'dbBytes']);
/** A peer's first few failures are each reported, which shows that this host was alive when that one fell silent. */
const FAILURES_REPORTED = 4;
const SURVEY_EVERY_HEARTBEATS = 5;
const NO_OFFER = { etcdVersions: [], busyPorts: [], holdings: [] };

/** Whether two parts of a report differ in something that is worth a report. */
function differs(a: unknown, b: unknown): boolean {
  if (a === b) return false;
  if (!isObject(a) || !isObject(b)) return true;
  if (Array.isArray(a) && Array.isArray(b))
    return a.length !== b.length || a.some((item, index) => differs(item, b[index]));
  for (const key in a) {
    const [was, is] = [a[key], b[key]];
    if (was === is || RESTLESS.has(key)) continue;
    const old = key === 'failures' && Math.min(Number(was), Number(is)) >= FAILURES_REPORTED;
    if (!old && differs(was, is)) return true;
  }
  for (const key in b) if (a[key] === undefined && b[key] !== undefined && !RESTLESS.has(key)) return true;
  return false;
}

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null;

/** Sends the agent's report: at once when something has changed, and as a heartbeat otherwise. */
export class Reporter {
  /** Names this run of the agent. */
  readonly boot: string;
  readonly #around: Surroundings;
  readonly #observe: () => Observation[];
  #offer: Offer | undefined;
  #number = 0;
  #sent: [Offer, Observation[]] | undefined;

  constructor(around: Surroundings, observe: () => Observation[]) {
    this.#around = around;
    this.#observe = observe;
    this.boot = around.random.id();
  }

  compose(members: Observation[]): Report {
    const { host, agent, address, ports } = this.#around.machine;
    const wallMs = this.#around.clock.wall().getTime();
    const offer = this.#offer ?? NO_OFFER;
    return {
      v: 1,
      host,
      agent,
      address,
      ports,
      boot: this.boot,
      number: ++this.#number,
      wallMs,
      ...offer,
      members,
    };
  }

  /** Nothing is sent before {@link run} has surveyed the host. */
  send(when: 'now' | 'if-changed'): void {
    if (!this.#offer) return;
    const members = this.#observe();
    if (when === 'if-changed' && !differs(this.#sent, [this.#offer, members])) return;
    this.#sent = [this.#offer, members];
    this.#around.bus.publish(subjects.report(this.#around.machine.host), this.compose(members));
  }

  async run(heldPorts: () => number[]): Promise<void> {
    const { bus, clock, machine, signal } = this.#around;
    const survey = async () => {
      this.#offer = await machine.survey(heldPorts);
    };
    // A host whose etcd is slow even to say its version registers without it.
    await Promise.race([survey(), sleep(clock, TIMING.sweepMs, signal)]);
    this.#offer ??= NO_OFFER;
    const listeners = [
      bus.onConnect(() => this.send('now')),
      bus.subscribe(subjects.rollCall, () => this.send('now')),
    ];
    for (let beats = 1; !signal.aborted; beats++) {
      this.send('now');
      if (beats % SURVEY_EVERY_HEARTBEATS === 0) void survey();
      await sleep(clock, TIMING.heartbeatMs, signal);
    }
    for (const stop of listeners) stop();
  }
}
