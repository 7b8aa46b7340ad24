import type { Assignment } from '../../shared/contracts/assignment.ts';
import { type Custody, findOrigin, type HostSetup, isImporting } from '../../shared/contracts/import.ts';
import type { FoundEtcd, HostSurveyAnswer } from '../../shared/contracts/survey.ts';
import { foundEtcd, foundTls } from './found-etcd.ts';
import { MaintenanceScene } from './maintenance-scene.ts';

/** A scene whose etcd cluster runs before Quorate knows it, and whose agents take it over and hand it back. */
export class ImportScene extends MaintenanceScene {
  /** By host. A host that is not listed has `old`. */
  readonly custody = new Map<string, Custody>();
  /** Changes to how a host's old etcd is set up, and to all else that its agent finds. */
  readonly setups = new Map<string, Partial<HostSetup>>();
  readonly findings = new Map<string, Partial<FoundEtcd>>();
  tls: true | undefined;

  static running(members: string, tls?: true) {
    const scene = Object.assign(new ImportScene(''), { tls });
    for (const host of 'abcde') scene.boot(host);
    for (const host of members) scene.enrol(host);
    return scene;
  }

  /** Adds a member to etcd's list, as the old tools would. */
  enrol(host: string, learner = false) {
    const peerUrl = `${this.tls ? 'https' : 'http'}://${this.reportOf(host).address}:2380`;
    this.listed.push({ id: `e${this.newId()}`, name: host, peerUrl, learner });
  }

  /** Returns what a host's agent finds there. */
  survey(host: string): HostSurveyAnswer {
    if (this.custody.get(host) === 'agent') return { found: [], problems: [], takenTls: foundTls(this.tls) };
    if (!this.listed.some(({ name }) => name === host)) return { found: [], problems: [] };
    const { agent, address } = this.reportOf(host);
    const placement = { agent, address, clientPort: 2379, peerPort: 2380, tls: this.tls };
    const found = foundEtcd(host, {
      ...{ clusterId: 'c1', members: this.listed, leader: this.listed[0].id },
      setup: { version: '3.5.16', placement, ...this.setups.get(host) },
    });
    return { found: [{ ...found, ...this.findings.get(host) }], problems: [] };
  }

  /** Sends `import`, by default for all of etcd's members. */
  import(body = {}, known = {}) {
    const terms = { hosts: this.listed.map(({ name }) => name), ...body };
    const surveys = new Map(terms.hosts.map((host) => [host, this.survey(host)]));
    return this.send('import', terms, { surveys, ...known });
  }

  executeStep() {
    const { kind, host } = this.cluster.step?.action ?? {};
    const custody = { 'take-over': 'agent', 'hand-back': 'old' }[kind];
    if (!custody || this.custody.get(host) === custody) return super.executeStep();
    this.custody.set(host, custody);
    return true;
  }

  observe(assignment: Assignment) {
    const hasCustody = isImporting(assignment.spec) && findOrigin(assignment);
    const custody = hasCustody ? (this.custody.get(assignment.host) ?? 'old') : undefined;
    return { custody, ...super.observe(assignment) };
  }
}
