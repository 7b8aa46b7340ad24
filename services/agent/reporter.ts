import type { Assignment } from '../../shared/contracts/assignment.ts';
import { parseBody } from '../../shared/contracts/parse.ts';
import {
  type NotUnderstood,
  type Observation,
  RedialPace,
  type Report,
} from '../../shared/contracts/report.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { differs } from '../../shared/domain/model/report-diff.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import type { AgentDeps } from './deps.ts';
import type { HealthMonitor } from './health/monitor.ts';
import type { HostSurvey } from './ports.ts';
import { THIS_AGENT } from './version.ts';

const SURVEY_EVERY_HEARTBEATS = 5;

type Programs = Pick<Report, 'etcdVersions' | 'restoreTool' | 'restoreTools'>;

/** What the reporter needs to know about the members on this host. */
interface Members {
  observations(): Observation[];
  /** The last assignments of the released members. */
  released(): Assignment[];
  /** The retired members, and where their data was set aside. */
  setAside(): { member: string; folder: string }[];
  /** The monitors whose status probe is late, because the agent was suspended or starved of CPU. */
  overdue(): HealthMonitor[];
  notUnderstood(): NotUnderstood[];
  /** The ports that are assigned to members. */
  heldPorts(): number[];
}

/** Sends the agent's report: at once when something has changed, and as a heartbeat otherwise. */
export class Reporter {
  /** The id of this run of the agent. */
  readonly boot: string;
  readonly #deps: AgentDeps;
  readonly #members: Members;
  #lastSurvey: HostSurvey = { busyPorts: [], holdings: [] };
  #programs: Programs = { etcdVersions: [], restoreTool: 'none' };
  #surveyed = false;
  /** Released members whose data the last survey no longer found. */
  #vacated: string[] = [];
  /** Retired members whose data is no longer where it was set aside. */
  readonly #cleared = new Set<string>();
  #number = 0;
  #sent: [HostSurvey, Programs, Observation[]] | undefined;
  #catchingUp: Promise<void> | undefined;

  constructor(deps: AgentDeps, members: Members) {
    this.#deps = deps;
    this.#members = members;
    this.boot = deps.random.id();
  }

  /** Includes a released member's ports while its data is here, because it may be down only for a restart. */
  #busyPorts(): number[] {
    const { busyPorts } = this.#lastSurvey;
    const reserved = this.#members
      .released()
      .filter(({ member }) => !this.#vacated.includes(member))
      .flatMap(({ placement }) => [placement.clientPort, placement.peerPort]);
    return reserved.length > 0 ? [...new Set([...busyPorts, ...reserved])] : busyPorts;
  }

  compose(members: Observation[]): Report {
    const { host, agent, address, ports, zone, spareFor } = this.#deps.machine;
    const wallMs = this.#deps.clock.wall().getTime();
    const notUnderstood = this.#members.notUnderstood();
    return {
      v: 1,
      host,
      agent,
      address,
      ports,
      zone,
      spareFor,
      boot: this.boot,
      number: ++this.#number,
      wallMs,
      ...THIS_AGENT,
      ...this.#lastSurvey,
      ...this.#programs,
      busyPorts: this.#busyPorts(),
      cleared: this.#cleared.size > 0 ? [...this.#cleared] : undefined,
      notUnderstood: notUnderstood.length > 0 ? notUnderstood : undefined,
      members,
      redialSpreadMs: this.#deps.bus.redialSpreadMs || undefined,
    };
  }

  /** Sends the report. It does nothing until {@link run} has surveyed the host. */
  send(when: 'now' | 'if-changed'): void {
    if (!this.#surveyed || this.#catchingUp) return;
    const members = this.#members.observations();
    const overdue = this.#members.overdue();
    if (overdue.length > 0) {
      this.#catchingUp = this.#catchUp(overdue);
      return;
    }
    if (when === 'if-changed' && !differs(this.#sent, [this.#lastSurvey, this.#programs, members])) return;
    this.#sent = [this.#lastSurvey, this.#programs, members];
    this.#deps.bus.publish(subjects.report(this.#deps.machine.host), this.compose(members));
  }

  /** Runs the overdue probes before reporting, because a quorum with no recent probe would appear lost. */
  async #catchUp(overdue: HealthMonitor[]): Promise<void> {
    await Promise.all(overdue.map((monitor) => monitor.probeStatus()));
    this.#catchingUp = undefined;
    this.send('now');
  }

  /** Resolves once every change has been reported. */
  async flush(): Promise<void> {
    this.send('if-changed');
    while (this.#catchingUp) await this.#catchingUp;
  }

  /** Looks for programs that were installed or replaced. One that answers slowly is reported when it does. */
  async findPrograms(): Promise<void> {
    await this.#waitBriefly(Promise.all([this.#findEtcd(), this.#findRestoreTool()]));
  }

  /** Checks again which ports are busy. */
  async survey(): Promise<void> {
    await this.#waitBriefly(this.#survey());
  }

  async #survey(): Promise<void> {
    const { machine } = this.#deps;
    const released = this.#members.released().map(({ member }) => member);
    this.#lastSurvey = await machine.survey(this.#members.heldPorts);
    this.#vacated = released.filter((member) => !this.#lastSurvey.holdings.includes(member));
    const unchecked = this.#members.setAside().filter(({ member }) => !this.#cleared.has(member));
    for (const { member, folder } of unchecked)
      if (!(await machine.hasSetAsideData(folder))) this.#cleared.add(member);
  }

  async #findEtcd(): Promise<void> {
    this.#updatePrograms({ etcdVersions: await this.#deps.machine.etcdVersions() });
  }

  async #findRestoreTool(): Promise<void> {
    const restoreTools = await this.#deps.machine.restorer.tools();
    const best = restoreTools.some(({ bumps }) => bumps) ? 'bumping' : 'plain';
    this.#updatePrograms({ restoreTools, restoreTool: restoreTools.length > 0 ? best : 'none' });
  }

  #updatePrograms(found: Partial<Programs>): void {
    const programs = { ...this.#programs, ...found };
    if (!differs(this.#programs, programs)) return;
    this.#programs = programs;
    this.send('if-changed');
  }

  #waitBriefly(work: Promise<unknown>): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const cancel = this.#deps.clock.after(TIMING.sweepMs, () => resolve(undefined));
      work.then(resolve, reject).finally(cancel);
    });
  }

  async run(): Promise<void> {
    const { bus, clock, machine, signal } = this.#deps;
    // If etcd is slow to print its version, the host registers without it.
    await this.#waitBriefly(Promise.all([this.#survey(), this.#findEtcd()]));
    this.#surveyed = true;
    const listeners = [
      bus.onConnect(() => this.send('now')),
      bus.subscribe(subjects.rollCall, () => this.send('now')),
      bus.subscribe(subjects.pace(machine.host, this.boot), ({ body }) => {
        const pace = parseBody(RedialPace, body);
        if (pace.ok) bus.redialSpreadMs = pace.value.redialSpreadMs;
      }),
    ];
    for (let beats = 1; !signal.aborted; beats++) {
      this.send('now');
      // Finding a restore tool means searching the PATH, so it is done less often. A probe request also does it.
      void (beats % SURVEY_EVERY_HEARTBEATS === 1 ? this.findPrograms() : this.#findEtcd());
      if (beats % SURVEY_EVERY_HEARTBEATS === 0) void this.#survey();
      await sleep(clock, TIMING.heartbeatMs, signal);
    }
    for (const stop of listeners) stop();
  }
}
