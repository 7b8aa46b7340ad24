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

function gistOf(content: unknown): string {
  return JSON.stringify(content, (key, value: unknown) => {
    if (key === 'failures' && typeof value === 'number') return Math.min(value, FAILURES_REPORTED);
    return RESTLESS.has(key) ? undefined : value;
  });
}

/** Sends the agent's report: at once when something has changed, and as a heartbeat otherwise. */
export class Reporter {
  /** Names this run of the agent. */
  readonly boot: string;
  readonly #around: Surroundings;
  readonly #observe: () => Observation[];
  #offer: Offer | undefined;
  #number = 0;
  #gist = '';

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
    const gist = gistOf([this.#offer, members]);
    if (when === 'if-changed' && gist === this.#gist) return;
    this.#gist = gist;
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
