import { Agent } from '../../services/agent/agent.ts';
import type { Machine } from '../../services/agent/ports.ts';
import { startController } from '../../services/controller/controller.ts';
import type { SnapshotStore } from '../../services/controller/snapshots/store.ts';
import { startProjector } from '../../services/projector/projector.ts';
import type { Bus } from '../../shared/bus/bus.ts';
import type { CertificateOrder } from '../../shared/contracts/certificates.ts';
import type { Entry } from '../../shared/contracts/log.ts';
import type { Planner } from '../../shared/domain/engine/plan.ts';
import type { Etcd } from '../../shared/etcd/client.ts';
import { newAbortController } from '../../shared/runtime/abort.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import { Quorate } from '../../shared/sdk/client.ts';
import { Broker } from './fakes/broker.ts';
import { MemoryBus } from './fakes/bus.ts';
import { MemoryCheckpoints } from './fakes/checkpoints.ts';
import { Dice } from './fakes/dice.ts';
import { type EtcdWatcher, ModelEtcd } from './fakes/etcd.ts';
import { type HostWatcher, SimHost } from './fakes/host.ts';
import { createMachine } from './fakes/machine.ts';
import { Network } from './fakes/network.ts';
import { createNotices } from './fakes/notices.ts';
import { Process } from './fakes/process.ts';
import type { Group } from './fakes/raft.ts';
import { createModelSigner } from './fakes/signer.ts';
import { Storage, type StorageWatcher } from './fakes/store.ts';
import { Time } from './fakes/time.ts';

/** Parts that replace the real ones, to show that the judges catch what then goes wrong. */
export interface Substitutes {
  planner?: Planner;
  etcd?(real: Etcd, clock: Process): Etcd;
  machine?(real: Machine, host: SimHost): Machine;
  store?(real: SnapshotStore): SnapshotStore;
  agentBus?(real: Bus): Bus;
  projectorBus?(real: Bus): Bus;
}

export interface Watcher extends HostWatcher, EtcdWatcher, StorageWatcher {
  signing?(controller: string, order: CertificateOrder): void;
  acknowledged?(group: Group): void;
}

const WRITE_EVERY_MS = 200;

function describe({ seq, subject, body }: Entry) {
  const message = JSON.parse(body);
  const events = (message.events ?? [message]).map(({ type, host, step, reason, summary, kind, outcome }) =>
    [
      type,
      host,
      step?.action && `${step.action.kind} ${step.action.host}`,
      kind,
      outcome,
      reason?.code,
      summary,
    ]
      .filter(Boolean)
      .join(' '),
  );
  return `${seq} ${subject.split('.')[3]}: ${events.join(', ')}`;
}

/** The real controller, projector and agents, on virtual time, over the in-memory bus and the modelled etcd. */
export class World {
  readonly time = new Time();
  /**
   * Picks commands and faults. Delays and ids come from `noise`, so that a seed keeps its scenario as the product
   * changes.
   */
  readonly dice: Dice;
  readonly noise: Dice;
  readonly broker: Broker;
  readonly network: Network;
  readonly storage: Storage;
  readonly hosts = new Map<string, SimHost>();
  /** The latest process of each service, by name: a host's name, `controller-1` or `projector`. */
  readonly processes = new Map<string, Process>();
  /** The hosts and services that cannot reach the bus. */
  readonly offBus = new Set<string>();
  readonly skews = new Map<string, number>();
  readonly watchers: Watcher[] = [];
  /** The incarnations that have been restored or destroyed, even if the log has lost that since. */
  readonly ended = new Set<string>();
  readonly violations: string[] = [];
  readonly quorate: Quorate;
  readonly #notes: [at: number, who: string, what: string | Entry][] = [];
  readonly #buses = new Map<string, MemoryBus>();
  readonly checkpoints = new Map<string, MemoryCheckpoints>();
  readonly #substitutes: Substitutes;
  #addresses = 0;

  constructor(seed: number, hosts: string[], substitutes: Substitutes = {}) {
    this.dice = new Dice(seed);
    this.noise = this.dice.fork();
    this.broker = new Broker(this.time, this.noise);
    this.network = new Network(this.time, this.noise);
    this.storage = new Storage(this.noise, this.watchers);
    this.#substitutes = substitutes;
    for (const name of hosts)
      this.hosts.set(name, new SimHost(name, this.newAddress(), this.network, this.watchers));
    const client = new Process('client', this.time);
    this.quorate = new Quorate(new MemoryBus(this.broker, client), client, this.noise);
    this.broker.onAppend.add((entry) => this.note('log', entry));
    this.broker.onAppend.add(({ body }) => {
      if (/"cluster\.(restored|destroyed)"/.test(body)) this.ended.add(JSON.parse(body).incarnation);
    });
    this.watchers.push({
      calling: (host, { kind, target }) => this.note(host, `asks etcd: ${kind} ${target}`),
      defragmenting: (host) => this.note(host, 'asks etcd: defragment'),
      launching: ({ name }, { cluster }, version) => this.note(name, `starts etcd ${version} of ${cluster}`),
      stopping: ({ name }, { assignment }) => this.note(name, `stops etcd of ${assignment.cluster}`),
      seeded: ({ name }, { cluster }, { revision }) =>
        this.note(name, `restores ${cluster} at revision ${revision}`),
      stored: ({ cluster, snapshot }) =>
        this.note('storage', `${cluster}: ${snapshot.id} (${snapshot.cause})`),
    });
  }

  newAddress() {
    return `10.0.0.${++this.#addresses}`;
  }

  note(who: string, what: string | Entry) {
    this.#notes.push([this.time.now, who, what]);
  }

  /** Formats the transcript on demand, since most runs never read it. */
  transcript() {
    return this.#notes.map(
      ([at, who, what]) =>
        `${(at / 1000).toFixed(3).padStart(9)}  ${who.padEnd(12)} ${typeof what === 'string' ? what : describe(what)}`,
    );
  }

  /** Records a broken rule, which ends the run. */
  violate(rule: string, what: string) {
    this.violations.push(`${rule}: ${what}`);
    this.note('VIOLATION', `${rule}: ${what}`);
  }

  /** Runs for `ms`, or until `done` or a violation. */
  run(ms: number, done = () => false) {
    return this.time.run(ms, () => this.violations.length > 0 || done());
  }

  isRunning(name: string) {
    return this.processes.get(name)?.alive ?? false;
  }

  isConnected(name: string) {
    return this.#buses.get(name).connected;
  }

  cutFromBus(name: string) {
    this.offBus.add(name);
    this.#buses.get(name)?.disconnect();
  }

  /** Starts a service, unless it runs already or its host is off. */
  start(name: string) {
    const host = this.hosts.get(name);
    if (this.isRunning(name) || host?.on === false) return;
    const { process, bus } = this.spawn(name, host);
    this.processes.set(name, process);
    this.#buses.set(name, bus);
  }

  /** Runs a service that the world does not track, such as the agent on a copy of a machine. */
  spawn(name: string, host: SimHost | undefined) {
    const process = new Process(name, this.time);
    process.skewMs = this.skews.get(name) ?? 0;
    const bus = new MemoryBus(this.broker, process, () => !this.offBus.has(name));
    const runtime = {
      clock: process,
      random: this.noise,
      log: this.#logFor(process),
      signal: newAbortController().signal,
    };
    this.#serve(host, name, process, bus, runtime).catch((error) =>
      this.violate('no service dies', `${name}: ${error.stack}`),
    );
    return { process, bus };
  }

  #serve(host: SimHost | undefined, name: string, process: Process, bus: Bus, runtime: Runtime) {
    const {
      planner,
      etcd = (real) => real,
      machine = (real) => real,
      store = (real) => real,
      agentBus = (real) => real,
      projectorBus = (real) => real,
    } = this.#substitutes;
    const signer = createModelSigner(this.noise);
    const sign: typeof signer.sign = (order) => {
      for (const watcher of this.watchers) watcher.signing?.(name, order);
      return signer.sign(order);
    };
    const checkpoints = this.checkpoints.get(name) ?? new MemoryCheckpoints();
    this.checkpoints.set(name, checkpoints);
    if (name.startsWith('controller'))
      return startController(bus, runtime, { ...signer, sign }, store(this.storage.storeFor(process)), {
        checkpoints,
        planner,
      }).stopped;
    if (!host) return startProjector(projectorBus(bus), runtime, checkpoints).stopped;
    const model = new ModelEtcd(this.network, process, host.name, this.watchers);
    return new Agent({
      ...runtime,
      bus: agentBus(bus),
      etcd: etcd(model, process),
      machine: machine({ ...createMachine(host, process), ...createNotices(host, process) }, host),
    }).run();
  }

  #logFor(process: Process): Runtime['log'] {
    const ignore = () => undefined;
    // The model throws only if etcd is replaced between an agent's check and its start. Any other exception is a bug.
    const error = (fields) => {
      if (process.alive && fields?.err && fields.err.code !== 'version-mismatch')
        this.violate('no service dies', `${process.name}: ${fields.err.stack}`);
    };
    return { debug: ignore, info: ignore, warn: ignore, error };
  }

  /** Starts a client that writes to every cluster a few times a second. */
  startWriting() {
    for (const group of this.network.groups.values())
      if (group.write()) for (const watcher of this.watchers) watcher.acknowledged?.(group);
    this.time.after(WRITE_EVERY_MS, () => this.startWriting());
  }

  boot(name: string) {
    this.hosts.get(name).powerOn();
    this.start(name);
  }

  powerOff(name: string) {
    this.processes.get(name)?.kill();
    this.hosts.get(name).powerOff();
  }
}
