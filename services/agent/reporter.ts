import type { Assignment } from '../../shared/contracts/assignment.ts';
import type { Observation, Report } from '../../shared/contracts/report.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { childOf } from '../../shared/runtime/abort.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import type { Offer } from './machine.ts';
import type { Surroundings } from './surroundings.ts';

/** These move all the time, and ride along with the heartbeat. */
const RESTLESS = new Set(['ageMs', 'contactAgeMs', 'raftIndex', 'dbBytes', 'dbBytesInUse', 'revision']);
/** A peer's first few failures are each reported, which shows that this host was alive when that one fell silent. */
const FAILURES_REPORTED = 4;
const SURVEY_EVERY_HEARTBEATS = 5;

type Programs = Pick<Report, 'etcdVersions' | 'restoreTool'>;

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
  readonly #released: () => Assignment[];
  #offer: Offer = { busyPorts: [], holdings: [] };
  #programs: Programs = { etcdVersions: [], restoreTool: 'none' };
  #surveyed = false;
  /** Released members whose data the last survey no longer found. */
  #vacated: string[] = [];
  #number = 0;
  #sent: [Offer, Programs, Observation[]] | undefined;

  /** `released` gives the last assignments of the members that have been released. */
  constructor(around: Surroundings, observe: () => Observation[], released: () => Assignment[]) {
    this.#released = released;
    this.#around = around;
    this.#observe = observe;
    this.boot = around.random.id();
  }

  /** A released member may be down only for a restart, so its ports stay its own for as long as its data is here. */
  #busyPorts(): number[] {
    const { busyPorts } = this.#offer;
    const reserved = this.#released()
      .filter(({ member }) => !this.#vacated.includes(member))
      .flatMap(({ placement }) => [placement.clientPort, placement.peerPort]);
    return reserved.length > 0 ? [...new Set([...busyPorts, ...reserved])] : busyPorts;
  }

  compose(members: Observation[]): Report {
    const { host, agent, address, ports } = this.#around.machine;
    const wallMs = this.#around.clock.wall().getTime();
    return {
      v: 1,
      host,
      agent,
      address,
      ports,
      boot: this.boot,
      number: ++this.#number,
      wallMs,
      ...this.#offer,
      ...this.#programs,
      busyPorts: this.#busyPorts(),
      members,
    };
  }

  /** Nothing is sent before {@link run} has surveyed the host. */
  send(when: 'now' | 'if-changed'): void {
    if (!this.#surveyed) return;
    const members = this.#observe();
    if (when === 'if-changed' && !differs(this.#sent, [this.#offer, this.#programs, members])) return;
    this.#sent = [this.#offer, this.#programs, members];
    this.#around.bus.publish(subjects.report(this.#around.machine.host), this.compose(members));
  }

  /** Looks for programs that have been installed or replaced. One that is slow to answer is reported once it has. */
  async findPrograms(): Promise<void> {
    await this.#briefly(Promise.all([this.#findEtcd(), this.#findRestoreTool()]));
  }

  async #findEtcd(): Promise<void> {
    this.#note({ etcdVersions: await this.#around.machine.etcdVersions() });
  }

  async #findRestoreTool(): Promise<void> {
    this.#note({ restoreTool: await this.#around.machine.restorer.tool() });
  }

  #note(found: Partial<Programs>): void {
    const programs = { ...this.#programs, ...found };
    if (!differs(this.#programs, programs)) return;
    this.#programs = programs;
    this.send('if-changed');
  }

  async #briefly(work: Promise<unknown>): Promise<void> {
    const over = childOf(this.#around.signal);
    await Promise.race([work, sleep(this.#around.clock, TIMING.sweepMs, over.signal)]);
    over.abort();
  }

  async run(heldPorts: () => number[]): Promise<void> {
    const { bus, clock, machine, signal } = this.#around;
    const survey = async () => {
      const released = this.#released().map(({ member }) => member);
      this.#offer = await machine.survey(heldPorts);
      this.#vacated = released.filter((member) => !this.#offer.holdings.includes(member));
    };
    // A host whose etcd is slow even to say its version registers without it.
    await this.#briefly(Promise.all([survey(), this.#findEtcd()]));
    this.#surveyed = true;
    const listeners = [
      bus.onConnect(() => this.send('now')),
      bus.subscribe(subjects.rollCall, () => this.send('now')),
    ];
    for (let beats = 1; !signal.aborted; beats++) {
      this.send('now');
      void this.findPrograms();
      if (beats % SURVEY_EVERY_HEARTBEATS === 0) void survey();
      await sleep(clock, TIMING.heartbeatMs, signal);
    }
    for (const stop of listeners) stop();
  }
}
