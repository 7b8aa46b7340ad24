import type { Assignment } from '../../shared/contracts/assignment.ts';
import { YEAR_MS } from '../../shared/contracts/certificates.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { newDecision } from '../../shared/domain/engine/decision.ts';
import { clusterView } from '../../shared/domain/views/cluster.ts';
import { operationView } from '../../shared/domain/views/operation.ts';
import { confirmCertificate, issueCertificate } from '../../shared/operations/certificates/commands.ts';
import { orderMemberCertificates } from '../../shared/operations/certificates/members.ts';
import { Scene } from './scene.ts';

export const snapshotNamed = (id: string, more = {}) => ({
  ...{ id, cause: 'manual', takenAt: '2030-01-01T00:00:00.000Z', bytes: 4096, sha256: id, revision: 7 },
  ...more,
});

const OLD = '3.4.23';

/** A scene whose agents also restart, defragment and restore, and whose server stores each snapshot that is ordered. */
export class MaintenanceScene extends Scene {
  /** By host, where it differs from the default. */
  readonly offers = new Map<string, string[]>();
  readonly tools = new Map<string, { version: string; bumps: boolean }[]>();
  readonly positions = new Map<string, { term: number; index: number }>();
  /** Whether etcd exits when it is started so, or the code of the reason why. */
  rejects = (_: Assignment): boolean | string => false;
  /** While false, no agent acts on a step of a rollout. */
  working = true;
  storing = true;
  full = false;
  downgrading = false;
  /** The launch and version that each member runs. */
  readonly #running = new Map<string, { id: string; version: string; failure?: object }>();
  #finishedStep: string | undefined;
  /** The id of the member that leadership was moved to. */
  #leader: string | undefined;
  /** The revision of the TLS files with which each member was last started, and whether it listens with TLS. */
  readonly #started = new Map<string, { revision: number; tls: boolean }>();
  /** How far the server's clock has moved on. */
  elapsedMs = 0;
  newSerial = () => `02${this.newId().padStart(16, '0')}`;

  static formed(members: string, hosts = 'abcde', more = {}) {
    const scene = new MaintenanceScene('');
    for (const host of hosts) scene.boot(host);
    scene.send('form', { hosts: [...members], ...more });
    scene.run();
    return scene;
  }

  get snapshotStatus() {
    const filled = this.storing
      ? this.cluster.orders.map(({ id, cause, salvage }) =>
          snapshotNamed(id, { cause, ...(salvage && { revision: undefined }) }),
        )
      : [];
    return { v: 1, cluster: 'prod', count: filled.length, filled };
  }

  get view() {
    return clusterView(this.assessment);
  }

  operation({ operation }) {
    return operationView(operation, this.context.input);
  }

  get context() {
    const context = super.context;
    return {
      ...context,
      input: { ...context.input, wall: new Date(context.input.wall.getTime() + this.elapsedMs) },
    };
  }

  #recordAtOnce(change, by = 'quorate') {
    if (change.ok && change.events.length > 0)
      this.append(
        subjects.decision('prod'),
        newDecision('prod', this.cluster, change.events, { by }, this.context),
      );
    return { done: true, ...change };
  }

  /** Has a host's agent ask for its member's certificates. */
  certify(host: string, { key = `key-${host}`, member = undefined, held = undefined } = {}) {
    const { agent, address } = this.reportOf(host);
    const own = this.cluster.members.findLast((it) => it.host === host)?.incarnation;
    const request = { cluster: 'prod', member: member ?? own, publicKey: '', agent, address, held };
    return this.#recordAtOnce(
      orderMemberCertificates(host, request, { key, newSerial: this.newSerial }, this.context),
    );
  }

  /** Has a caller ask for an application's certificate. */
  issue(
    name: string,
    { key = `key-${name}`, by = 'olga', ttlMs = YEAR_MS, transient = false, ...more } = {},
  ) {
    const body = { name, ttlMs, transient, ...more };
    return this.#recordAtOnce(
      issueCertificate('prod', body, { key, by, serial: this.newSerial() }, this.context),
      by,
    );
  }

  confirm(name: string) {
    const { serial } = this.cluster.certificates.find((it) => it.name === name) ?? {};
    return this.#recordAtOnce(confirmCertificate('prod', { name, serial }, this.context));
  }

  revokeAccess(name: string, role = 'operator') {
    const event = { v: 1, type: 'access.revoked', name, role, number: 2, by: 'operator', id: this.newId() };
    this.append(subjects.accessEvent(name), { ...event, at: this.context.input.wall.toISOString() });
  }

  /** Sends a command that names a stored snapshot. */
  sendWith(snapshot: object, verb: string, body: object) {
    return this.send(verb, body, { snapshot });
  }

  versionOf(member: string) {
    return this.#running.get(member)?.version ?? OLD;
  }

  #start(assignment: Assignment) {
    const { host, member, launch: id, spec } = assignment;
    const rejected = this.rejects(assignment);
    const failure = rejected && {
      code: rejected === true ? 'etcd-exited' : rejected,
      message: 'bad flag',
      hint: '',
    };
    const exact = spec.etcdVersion?.split('.').length === 3;
    const version = exact ? spec.etcdVersion : this.versionOf(member);
    this.#running.set(member, { id, version, failure: failure || undefined });
    if (failure) return this.dead.add(host);
    this.dead.delete(host);
    this.#noteStart(assignment);
    this.announce(host, member, 'started', { version });
  }

  #noteStart({ member, spec, placement }: Assignment) {
    this.#started.set(member, { revision: spec.pki?.revision ?? 0, tls: placement.tls === true });
  }

  executeStep() {
    const { step } = this.cluster;
    if (!this.working) return super.executeStep();
    const due = this.assignments().find(({ member, launch, host }) => {
      const running = this.#running.get(member);
      const permitted = running?.failure || (step?.action.kind === 'restart' && step.executor === member);
      return permitted && launch !== running?.id && !this.silent.has(host);
    });
    if (due) this.#start(due);
    else if (step?.action.kind === 'defrag' && this.#finishedStep !== step.id) this.#finishedStep = step.id;
    else if (step?.action.kind === 'reload-tls' && this.#finishedStep !== step.id) {
      this.#noteStart(this.assignments().find(({ member }) => member === step.executor));
      this.#finishedStep = step.id;
    } else if (step?.action.kind === 'disarm' && this.full) this.full = false;
    else if (step?.action.kind === 'cancel-downgrade' && this.downgrading)
      [this.downgrading, this.#finishedStep] = [false, step.id];
    else if (step?.action.kind === 'move-leader' && this.#finishedStep !== step.id)
      [this.#leader, this.#finishedStep] = [step.action.memberId, step.id];
    else return super.executeStep();
    return true;
  }

  observe(assignment: Assignment) {
    const seen = super.observe(assignment);
    const { id, failure } = this.#running.get(assignment.member) ?? {};
    const { step, host, member, spec } = assignment;
    if (!seen.process) this.#started.delete(member);
    else if (!this.#started.has(member)) this.#noteStart(assignment);
    const started = this.#started.get(member);
    const installed = spec.pki?.revision ?? 0;
    return {
      tls:
        spec.pki && !this.agents.has(host)
          ? { installed, key: started?.revision ?? installed, started: started?.revision }
          : undefined,
      launch: id && { id, failure, stable: seen.process !== undefined },
      step: step && step.id === this.#finishedStep ? { id: step.id, state: 'done' } : undefined,
      position: seen.quorum ? undefined : (this.positions.get(host) ?? { term: 2, index: 9 }),
      ...seen,
      process: seen.process && { ...seen.process, tls: started.tls },
      status: seen.status && {
        ...seen.status,
        leader: this.listed.some(({ id }) => id === this.#leader) ? this.#leader : seen.status.leader,
        downgrading: this.downgrading || undefined,
        alarms: this.full ? [{ kind: 'NOSPACE', memberId: '1' }] : [],
      },
    };
  }

  reportOf(host: string) {
    const etcdVersions = this.offers.get(host) ?? [OLD, '3.5.16', '3.4.22'];
    const tools = this.tools.get(host) ?? [{ version: '3.5.16', bumps: true }];
    const restoreTool = tools.some(({ bumps }) => bumps) ? 'bumping' : tools.length > 0 ? 'plain' : 'none';
    const report = { ...super.reportOf(host), etcdVersions, restoreTool };
    return report.capabilities ? { ...report, restoreTools: tools } : report;
  }
}
