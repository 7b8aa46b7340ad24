import type { JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { hostReason } from './disk.ts';
import type { SimHost } from './host.ts';
import { Process } from './process.ts';

/** The key of the old etcd among a host's processes, and of its folder on the host's volume. */
export const OLD_MEMBER = 'old';
/** The old supervisor starts a missing etcd within this time, after a crash and after a boot. */
const RESTART_MS = 400;
const EXIT_MS = 10;

/** One effect of a stop or a start. If it returns a time, the next effect waits for that long. */
export type Effect = () => number | undefined;

/** What runs a member's etcd before an import, as systemd does. It keeps etcd running until it is told to let go. */
export class OldSupervisor {
  readonly host: SimHost;
  /** This stands for etcd's command line. No agent ever sees it. */
  readonly unit: JoinedAssignment;
  hasLetGo = false;
  dataOwner: 'old' | 'agent' = 'old';
  /** Whether the agent can stop and start etcd only through the command that root runs. */
  needsRoot = false;
  /** The latest run of that command. */
  root: Process | undefined;
  /** The digest of etcd's configuration. */
  digest = 'reviewed';
  /** If this is set, etcd exits that long after each start by the agent. */
  failsUnderAgentMs: number | undefined;
  /** The phase in the record from which a stop is undone. It survives every crash. */
  #undo: 'prepared' | 'stopping' | 'stopped' | 'starting' | undefined;

  constructor(host: SimHost, unit: JoinedAssignment) {
    this.host = host;
    this.unit = unit;
    host.old = this;
    host.watchers.push({ launching: (on, { member }) => on === host && this.#failIfDue(member) });
    const supervise = () => {
      this.#startEtcd();
      host.network.time.after(RESTART_MS, supervise);
    };
    supervise();
  }

  get etcd() {
    return this.host.running.get(OLD_MEMBER);
  }

  get folder() {
    return this.host.volume.get(OLD_MEMBER);
  }

  /** The etcds that an agent has started on the old etcd's ports. */
  get successors() {
    const { peerPort } = this.unit.placement;
    return [...this.host.running.values()].filter(
      (it) => it !== this.etcd && it.assignment.placement.peerPort === peerPort,
    );
  }

  get lacksRoot() {
    return this.needsRoot && !this.root?.alive;
  }

  /** Starts the command that root runs, unless it runs already. */
  runRoot() {
    const { on, name, network } = this.host;
    if (on && this.lacksRoot) this.root = new Process(`root on ${name}`, network.time);
  }

  #startEtcd() {
    const { host } = this;
    if (host.on && host.mounted && !this.hasLetGo && !this.etcd) host.launch(this.unit);
  }

  #failIfDue(member: string) {
    const { host, failsUnderAgentMs } = this;
    if (member === OLD_MEMBER || failsUnderAgentMs === undefined) return;
    const { time } = host.network;
    time.after(0, () => {
      const etcd = host.running.get(member);
      if (etcd) time.after(failsUnderAgentMs, () => host.exit(etcd, { code: 1 }));
    });
  }

  #endEtcd() {
    const { etcd, host } = this;
    if (!etcd) return undefined;
    const { time, dice } = host.network;
    // With open watches, etcd lingers after it has closed its ports.
    const exitMs = dice.chance(0.1) ? 500 : EXIT_MS;
    etcd.stopping = true;
    if (etcd.node) Object.assign(etcd.node, { closing: true }).group.settle();
    time.after(exitMs, () => host.exit(etcd, { signal: 'SIGTERM' }));
    return exitMs;
  }

  #record(phase: 'prepared' | 'stopping' | 'stopped' | 'starting' | undefined): Effect {
    return () => {
      this.#undo = phase;
      return undefined;
    };
  }

  #set(change: Partial<Pick<OldSupervisor, 'hasLetGo' | 'dataOwner'>>): Effect {
    return () => void Object.assign(this, change);
  }

  /** Returns the effects that stop etcd for good, in the order of the real ones. */
  planStop(): Effect[] {
    if (!this.etcd?.node && this.#undo === undefined)
      throw new QuorateError(hostReason(this.host, 'etcd-not-found'));
    if (!this.etcd && this.#undo === 'stopped') return [];
    return [
      this.#record('prepared'),
      this.#set({ hasLetGo: true }),
      this.#record('stopping'),
      () => this.#endEtcd(),
      this.#set({ dataOwner: 'agent' }),
      this.#record('stopped'),
    ];
  }

  /** Returns the effects that undo a stop, or whatever part of it was done. */
  planStart(): Effect[] {
    if (this.#undo === undefined) return [];
    return [
      ...(this.#undo === 'stopping' ? [() => this.#endEtcd()] : []),
      this.#record('starting'),
      this.#set({ dataOwner: 'old' }),
      this.#set({ hasLetGo: false }),
      () => void this.#startEtcd(),
      this.#record(undefined),
    ];
  }
}
