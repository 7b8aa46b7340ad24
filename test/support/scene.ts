import { THIS_AGENT } from '../../services/agent/version.ts';
import type { Entry } from '../../shared/contracts/log.ts';
import type { MemberListEntry, Observation, Report } from '../../shared/contracts/report.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { clusterAssignments } from '../../shared/domain/engine/assignments.ts';
import { commandOrigin, decide } from '../../shared/domain/engine/decide.ts';
import { decideHostCommand } from '../../shared/domain/engine/decide-on-host.ts';
import { newDecision } from '../../shared/domain/engine/decision.ts';
import { plan } from '../../shared/domain/engine/plan.ts';
import { assess } from '../../shared/domain/health/assess.ts';
import { registerHost } from '../../shared/domain/hosts/register.ts';
import { Fleet } from '../../shared/domain/model/fleet.ts';
import { Reports } from '../../shared/domain/model/reports.ts';
import { allMembers } from '../../shared/domain/model/state.ts';
import { parseClusterCommand, parseHostCommand } from '../../shared/operations/parse.ts';

const WALL = new Date('2030-01-01T00:00:00Z');
const LONG_MS = 60_000;

/**
 * One cluster, `prod`, for tests of the pure core: the real fold, `decide` and `plan`, among agents that do at
 * once what they are told and an etcd that is no more than its member list. No time passes.
 */
export class Scene {
  readonly fleet = new Fleet();
  readonly log: Entry[] = [];
  /** etcd's member list. */
  listed: MemberListEntry[] = [];
  /** Hosts whose agents do not report. */
  readonly silent = new Set<string>();
  /** Hosts on which no etcd runs. */
  readonly dead = new Set<string>();
  /** Changes to what a host's agent observes. */
  readonly overrides = new Map<string, Partial<Observation>>();
  /** What a host's agent says of itself, if it is not of this release. One of the first release says nothing: `{}`. */
  readonly agents = new Map<string, Pick<Report, 'agentVersion' | 'capabilities'>>();
  /** Reports besides the scene's own, such as those of agents that claim another's name. */
  readonly moreReports: Report[] = [];
  /** For how long probes of an etcd that does not run have been failing. */
  downForMs = LONG_MS;
  /** For how long silent agents have had the chance to report. */
  listenedMs = LONG_MS;
  readonly #addresses = new Map<string, string>();
  #ids = 0;

  /** Registers hosts, named by one letter each. */
  constructor(hosts = 'abcde') {
    for (const host of hosts) this.boot(host);
  }

  static formed(members: string, hosts?: string, more = {}) {
    const scene = new Scene(hosts);
    scene.send('form', { hosts: [...members], ...more });
    scene.run();
    return scene;
  }

  readonly newId = () => (++this.#ids).toString(16);

  get cluster() {
    return this.fleet.clusters.get('prod');
  }

  get assessment() {
    return assess(this.cluster, this.context.input);
  }

  get context() {
    const reports = new Reports();
    for (const host of this.#addresses.keys())
      if (!this.silent.has(host)) reports.record(this.reportOf(host), 0, WALL);
    for (const report of this.moreReports) reports.record(report, 0, WALL);
    const { fleet } = this;
    const host = (name: string) => reports.agentStatus(name, fleet.hosts.get(name), 0, this.listenedMs);
    return {
      input: {
        fleet,
        now: 0,
        wall: WALL,
        host,
        snapshotStatus: () => this.snapshotStatus,
        stranded: () => [],
      },
      newId: this.newId,
      secret: 'secret',
    };
  }

  append(subject: string, message: unknown) {
    const entry = { seq: this.log.length + 1, subject, body: JSON.stringify(message) };
    this.log.push(entry);
    return this.fleet.apply(entry);
  }

  boot(host: string, address = `10.0.0.${host.charCodeAt(0) - 96}`) {
    this.#addresses.set(host, address);
    this.append(subjects.hostEvent(host), registerHost(this.reportOf(host), this.context));
  }

  powerOff(hosts: string) {
    for (const host of hosts) for (const set of [this.silent, this.dead]) set.add(host);
    return this;
  }

  powerOn(hosts: string) {
    for (const host of hosts) for (const set of [this.silent, this.dead]) set.delete(host);
    return this;
  }

  /** Has a host's etcd list an alarm, by default for its own member. */
  raiseAlarm(host: string, kind: string, memberId = this.listed.find(({ name }) => name === host).id) {
    const { status } = this.reportOf(host).members[0];
    this.overrides.set(host, { status: { ...status, alarms: [...status.alarms, { kind, memberId }] } });
  }

  /** Decides a command on the cluster, and appends the decision if there is one. */
  send(verb: string, body = {}, known = {}) {
    const command = parseClusterCommand(subjects.command('prod', verb), JSON.stringify(body));
    if (!command.ok) throw new Error(command.error.message);
    const origin = commandOrigin(command.value, this.newId());
    const outcome = decide(command.value, origin, { ...this.context, ...known });
    return command.value.body.dryRun ? outcome : this.#record(outcome);
  }

  sendToHost(host: string, verb: string, body = {}) {
    const command = parseHostCommand(subjects.hostCommand(host, verb), JSON.stringify(body));
    if (!command.ok) throw new Error(command.error.message);
    return this.#record(
      decideHostCommand('prod', command.value, commandOrigin(command.value, this.newId()), this.context),
    );
  }

  #record(outcome) {
    if (outcome.decision) this.append(subjects.decision('prod'), outcome.decision);
    return outcome;
  }

  /** Lets planner and agents work until nothing moves, or until the line `last`. Returns what happened. */
  run(last?: string) {
    const lines: string[] = [];
    for (let turns = 0; turns < 500; turns++) {
      this.#announceStages();
      const next = plan(this.assessment, this.newId);
      if (next.kind === 'act') {
        const origin = { by: 'quorate', operation: next.operation };
        lines.push(...next.events.flatMap((event) => this.#lineOf(event) ?? []));
        this.append(
          subjects.decision('prod'),
          newDecision('prod', this.cluster, next.events, origin, this.context),
        );
        if (lines.includes(last)) return lines;
      } else if (next.kind === 'announce') {
        this.announce(next.member.host, next.member.incarnation, 'removed');
      } else if (!this.executeStep()) {
        const reasons = next.reasons?.map(({ code, host = '' }) => `${code} ${host}`.trim()) ?? [];
        return [...lines, reasons.length > 0 ? `${next.kind}: ${reasons.join(', ')}` : next.kind];
      }
    }
    throw new Error(`the planner does not come to rest: ${lines.slice(-10).join('; ')}`);
  }

  #lineOf(event) {
    switch (event.type) {
      case 'cluster.bootstrapped':
        this.listed = event.founders.map(({ memberId: id, host: name, peerUrl }) => ({
          id,
          name,
          peerUrl,
          learner: false,
        }));
        return `bootstrap ${event.founders.map(({ host }) => host)}`;
      case 'cluster.restored':
        this.listed = this.cluster.successor.members.map(({ id, host: name, registeredUrl: peerUrl }) => ({
          id,
          name,
          peerUrl,
          learner: false,
        }));
        return `swap to ${this.listed.map(({ name }) => name)}`;
      case 'ca.rotation-advanced':
        return `phase ${event.phase}`;
      case 'certificate.revoked':
        return `revoke ${[...new Set(event.certificates.map(({ name }) => name))]}`;
      case 'snapshot.saved':
        return 'snapshot';
      case 'rollout.reverted':
        return `put back ${event.host}`;
      case 'operation.failed':
        return `failed: ${event.reason.code}`;
      case 'step.opened':
        return `${event.step.action.kind} ${event.step.action.host}`;
      case 'membership.halted':
        return `stop ${event.host}`;
      case 'step.closed':
        return event.outcome === 'withdrawn' ? 'withdraw' : undefined;
      case 'operation.opened':
        return `${event.kind} begins`;
      case 'operation.done':
        return `${this.cluster.open.find(({ id }) => id === event.operation).kind} done`;
      default:
        return undefined;
    }
  }

  /** Says whether the member list has changed. */
  executeStep() {
    const action = this.cluster.step?.action;
    if (!action || !this.#hasQuorum()) return false;
    const before = JSON.stringify(this.listed);
    const entry = this.listed.find(({ id }) => id === action.memberId);
    if (action.kind === 'add-learner' && !this.listed.some(({ peerUrl }) => peerUrl === action.peerUrl))
      this.listed.push({ id: this.newId(), name: '', peerUrl: action.peerUrl, learner: true });
    if (action.kind === 'promote') entry.learner = false;
    if (action.kind === 'update-peer') entry.peerUrl = action.peerUrl;
    if (action.kind === 'remove') this.listed = this.listed.filter((other) => other !== entry);
    return JSON.stringify(this.listed) !== before;
  }

  announce(host: string, member: string, stage: string, more = {}) {
    return this.append(subjects.memberEvent('prod', host, stage), {
      v: 1,
      id: this.newId(),
      at: WALL.toISOString(),
      type: `member.${stage}`,
      cluster: 'prod',
      incarnation: this.cluster.incarnation,
      host,
      member,
      agent: `agent-${host}`,
      ...more,
    });
  }

  #announceStages() {
    for (const assignment of this.assignments().filter(({ host }) => !this.silent.has(host))) {
      const { host, member, intent } = assignment;
      const logged = allMembers(this.cluster).find(({ incarnation }) => incarnation === member);
      const { stage, reason } = this.observe(assignment);
      if (intent === 'retire') this.announce(host, member, 'stopped', { retired: true });
      else if (intent === 'release') this.announce(host, member, 'released', { retired: true });
      else if (stage !== logged.stage) {
        if (!logged.hasStarted && ['learner', 'voter'].includes(stage))
          this.announce(host, member, 'started', { version: this.versionOf(member) });
        this.announce(host, member, stage, { reason });
      }
    }
  }

  versionOf(_member: string): string | undefined {
    return undefined;
  }

  assignments() {
    return this.cluster ? clusterAssignments(this.cluster) : [];
  }

  #runs(id: string | undefined) {
    const member = this.cluster.members.find((it) => it.id === id);
    const listed = this.listed.some((entry) => entry.id === id);
    const stopped = member?.drain?.halted || member?.incarnation === this.cluster.successor?.survivor;
    return listed && member !== undefined && !this.dead.has(member.host) && !stopped;
  }

  #hasQuorum() {
    const voters = this.listed.filter(({ learner }) => !learner);
    return voters.filter(({ id }) => this.#runs(id)).length * 2 > voters.length;
  }

  observe({ cluster, incarnation, host, member, decision, intent, identity }): Observation {
    const runs = this.#runs(identity?.memberId);
    const quorum = runs && this.#hasQuorum();
    const learner = this.listed.some(({ id, learner }) => learner && id === identity?.memberId);
    const logged = this.cluster.members.find((it) => it.incarnation === member);
    let stage = logged?.hasStarted ? 'failed' : 'accepted';
    if (runs) stage = learner ? 'learner' : quorum || logged.hasVoted ? 'voter' : 'started';
    if (intent === 'stop' || intent === 'retire') stage = 'stopped';
    const leader = this.listed.find(({ id, learner }) => quorum && !learner && this.#runs(id))?.id;
    return {
      ...{ cluster, incarnation, member, decision, stage, quorum, warnings: [] },
      ready: intent === 'prepare',
      process: runs ? { pid: 1, address: this.#addresses.get(host) } : undefined,
      contactAgeMs: quorum ? 0 : undefined,
      status: runs
        ? { version: '3.5.16', leader, learner, term: 2, raftIndex: 9, dbBytes: 0, alarms: [] }
        : undefined,
      roster:
        quorum && !learner
          ? { generation: decision.generation, ageMs: 0, members: [...this.listed] }
          : undefined,
      sightings: (identity ? this.listed : []).map(({ id }) =>
        this.#runs(id)
          ? { id, failures: 0, ageMs: 0, steady: true }
          : { id, failures: 4, ageMs: this.downForMs, steady: true },
      ),
      ...this.overrides.get(host),
    };
  }

  reportOf(host: string): Report {
    return {
      ...{ v: 1, host, agent: `agent-${host}`, boot: 'boot', number: 1, wallMs: WALL.getTime() },
      address: this.#addresses.get(host),
      ports: { first: 2379, last: 2380 },
      ...(this.agents.get(host) ?? THIS_AGENT),
      etcdVersions: ['3.5.16'],
      busyPorts: [],
      holdings: [],
      members: this.assignments()
        .filter((assignment) => assignment.host === host)
        .map((assignment) => this.observe(assignment)),
    };
  }
}
