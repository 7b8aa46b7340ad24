import { BusError } from '../../../shared/bus/bus.ts';
import type { Grant } from '../../../shared/contracts/access.ts';
import { errorMessage, QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import { isUnderWay, type SecretRotation } from '../../../shared/contracts/secret-rotation.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { withExpiredRevoked } from '../../../shared/domain/access/callers.ts';
import { FIRST_OPERATOR, type Grants } from '../../../shared/domain/access/grants.ts';
import { appsBehind, hostsBehind } from '../../../shared/reasons/secret.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { Quorate } from '../../../shared/sdk/client.ts';
import type { Audit } from '../audit.ts';
import { moveClusters } from './clusters.ts';
import { Servers, type ServersDeps } from './servers.ts';
import { fileId } from './store.ts';

export interface DriverDeps extends Omit<ServersDeps, 'onApplied'> {
  grants: Grants;
  audit: Audit;
}

/** Even a forced rotation waits this long for running agents, since they reconnect after each reload of the bus. */
const FORCED_WAIT_MS = 10_000;

const fileIdsByName = (grants: Grant[]) =>
  Object.fromEntries(grants.map((grant) => [grant.name, fileId(grant)]));

/** Moves a rotation of the secret through its phases, on the server that was asked for it. A restart resumes it. */
export class RotationDriver {
  waitingFor: Reason[] = [];
  readonly #deps: DriverDeps;
  readonly #runtime: Runtime;
  readonly #servers: Servers;
  readonly #quorate: Quorate;
  readonly #wake: Notifier;
  readonly #mutex = new KeyedMutex();
  /** The names that have confirmed their files in the open phase. */
  readonly #confirmed = new Set<string>();
  /** The record that this server has applied to its own part of the bus. */
  #applied: SecretRotation | undefined;
  #phaseSince: number;

  constructor(deps: DriverDeps, runtime: Runtime) {
    this.#deps = deps;
    this.#runtime = runtime;
    this.#wake = new Notifier(runtime.clock);
    this.#servers = new Servers({ ...deps, onApplied: () => this.#wake.notify() }, runtime);
    this.#quorate = new Quorate(deps.bus, runtime.clock, runtime.random);
    this.#phaseSince = runtime.clock.now();
  }

  /** The id of the server that drives the rotation, if one is under way. */
  get driverId(): string | undefined {
    return [this.#deps.store.rotation, this.#servers.announced].find(isUnderWay)?.driver;
  }

  /** Runs a change of the record while the driver makes none, and then has the driver act on it. */
  async change<T>(task: () => Promise<T>): Promise<T> {
    const result = await this.#mutex.run('record', task);
    this.#wake.notify();
    return result;
  }

  /** Runs a task that reads the bus's secrets. It throws while this server has a record that it has yet to apply. */
  whileApplied<T>(task: () => Promise<T>): Promise<T> {
    const { store, id } = this.#deps;
    const isApplying = store.rotation?.driver === id && store.rotation.phase !== this.#applied?.phase;
    return isApplying ? Promise.reject(new BusError('the bus is being reconfigured')) : task();
  }

  /** Notes that a name has stored the file that it would be given now. */
  confirm(name: string): void {
    if (this.#deps.store.rotation?.awaited[name] === undefined) return;
    this.#confirmed.add(name);
    this.#wake.notify();
  }

  get activeGrants(): Grant[] {
    const grants = withExpiredRevoked([...this.#deps.grants.values()], this.#runtime.clock.wall().getTime());
    return grants.filter(({ revoked }) => !revoked);
  }

  /**
   * Hosts, apps and the caller fetch their new files. Other people are cut off, since anybody with the old secret could
   * fetch a file in their name.
   */
  splitGrants(by: string): { awaited: Grant[]; cutOff: string[] } {
    const fetches = ({ role, name }: Grant) => role === 'host' || role === 'app' || name === by;
    const others = this.activeGrants.filter((it) => !fetches(it) && it.name !== FIRST_OPERATOR);
    return { awaited: this.activeGrants.filter(fetches), cutOff: others.map(({ name }) => name) };
  }

  async run(): Promise<void> {
    const { log, signal } = this.#runtime;
    while (!signal.aborted) {
      const next = this.#wake.listen();
      try {
        this.waitingFor = await this.#advance();
      } catch (error) {
        if (signal.aborted) break;
        const isOutage = error instanceof BusError || error instanceof QuorateError;
        if (!isOutage) log.error({ err: error }, 'the rotation of the secret cannot go on');
        const message = `the rotation cannot go on yet: ${errorMessage(error)}`;
        this.waitingFor = [{ code: 'secret-rotation-waiting', message, hint: 'The server keeps trying.' }];
      }
      await next(TIMING.sweepMs / 2, signal);
    }
    this.#servers.close();
  }

  /** Stores the next record, unless a command has changed this one meanwhile. */
  async #update(rotation: SecretRotation, change: Partial<SecretRotation>): Promise<Reason[]> {
    const { store } = this.#deps;
    await this.change(async () => {
      if (store.rotation !== rotation) return;
      await store.save(store.secret, { ...rotation, ...change, number: rotation.number + 1 });
      if (!change.phase) return;
      this.#confirmed.clear();
      this.#runtime.log.info(`the rotation of the secret has reached the phase "${change.phase}"`);
    });
    return change.phase ? [] : this.waitingFor;
  }

  /** Returns what the open phase waits for. If that is nothing, it begins the next. */
  async #advance(): Promise<Reason[]> {
    const { store, id, apply, audit } = this.#deps;
    const { rotation, secret } = store;
    if (rotation?.driver !== id) return [];
    const isSettled = this.#applied === rotation && !isUnderWay(rotation) && this.waitingFor.length === 0;
    // The other servers hear of it first, since a reload of this node may cut them off from it for a moment.
    const serverWaits = isSettled ? [] : this.#servers.announce(rotation);
    if (this.#applied !== rotation)
      await this.#mutex.run('record', async () => store.rotation === rotation && apply(secret, rotation));
    if (this.#applied?.phase !== rotation.phase) this.#phaseSince = this.#runtime.clock.now();
    this.#applied = rotation;
    if (serverWaits.length > 0 || !isUnderWay(rotation)) return serverWaits;

    switch (rotation.phase) {
      case 'share': {
        await audit.recordNewSecret(rotation.secret, rotation.by);
        const { awaited, cutOff } = this.splitGrants(rotation.by);
        // A token pins the old CA and cannot be replaced where it lies, so the list should not show it as working.
        const tokens = this.activeGrants.filter(({ role }) => role === 'token');
        const { signal } = this.#runtime;
        await Promise.all(tokens.map(({ name }) => this.#quorate.access.revoke(name, { signal })));
        return this.#update(rotation, { phase: 'logins', awaited: fileIdsByName(awaited), cutOff });
      }
      case 'logins': {
        const cutOff = [
          ...rotation.cutOff,
          ...Object.keys(rotation.awaited).filter((name) => name !== FIRST_OPERATOR),
        ];
        return (
          (await this.#handOut(rotation)) ?? this.#update(rotation, { phase: 'bus', awaited: {}, cutOff })
        );
      }
      case 'bus': {
        const hosts = this.activeGrants.filter(
          ({ role, name }) => role === 'host' && !rotation.cutOff.includes(name),
        );
        return this.#update(rotation, { phase: 'clusters', awaited: fileIdsByName(hosts) });
      }
      default: {
        const files = await this.#handOut(rotation);
        const clusters = await moveClusters(
          this.#quorate,
          rotation,
          secret.retiring?.id ?? '',
          this.#runtime.signal,
        );
        return files || clusters.length > 0
          ? [...(files ?? []), ...clusters]
          : this.#update(rotation, { phase: 'done', awaited: {} });
      }
    }
  }

  /** Has the awaited hosts fetch their files. Returns undefined once nobody is waited for any more. */
  async #handOut(rotation: SecretRotation): Promise<Reason[] | undefined> {
    const { awaited, force } = rotation;
    const left = this.activeGrants.filter(
      (it) => awaited[it.name] === fileId(it) && !this.#confirmed.has(it.name),
    );
    // A name's old password ends as soon as it has the new one.
    if (left.length < Object.keys(awaited).length)
      return this.#update(rotation, { awaited: fileIdsByName(left) });
    const hosts = left.filter(({ role }) => role === 'host').map(({ name }) => name);
    const others = left
      .filter(({ role }) => role !== 'host' && !(force && role === 'app'))
      .map(({ name }) => name);
    for (const host of hosts) this.#deps.bus.publish(subjects.renewCredentials(host), {});
    const hasWaited = force && this.#runtime.clock.now() - this.#phaseSince > FORCED_WAIT_MS;
    if (hasWaited || hosts.length + others.length === 0) return undefined;
    return [
      ...(hosts.length > 0 ? [hostsBehind(hosts)] : []),
      ...(others.length > 0 ? [appsBehind(others)] : []),
    ];
  }
}
