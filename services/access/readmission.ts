import { type Bus, BusError } from '../../shared/bus/bus.ts';
import type { Grant, ReadmitCommand, Readmitted } from '../../shared/contracts/access.ts';
import { type Reason, type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { CONTROLLER_NAME } from '../../shared/contracts/events.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { fileOf } from '../../shared/domain/access/files.ts';
import type { Stamp } from '../../shared/domain/access/grants.ts';
import { afterRefusal, heldIn, type ProvenFile } from '../../shared/domain/access/holds.ts';
import { heldForNewer } from '../../shared/domain/access/newer.ts';
import { decideReadmit } from '../../shared/domain/access/readmit.ts';
import type { Secret } from '../../shared/pki/secret.ts';
import { accessHeld, fileUnseen } from '../../shared/reasons/access.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import { inOrder } from './folder.ts';
import type { GrantStore } from './grant-store.ts';
import { fileProvenBy } from './passwords.ts';
import { watchRefusedLogins } from './refused-logins.ts';

/** A refused client tries again within 2 s. In a large fleet, agents spread their attempts over a further time. */
const REDIAL_MS = 3000;

const keyOf = ({ name, file }: Pick<ProvenFile, 'name' | 'file'>) => `${name} ${file.series} ${file.number}`;

interface Parts {
  bus: Bus;
  register: GrantStore;
  secret: Secret;
  stamp(by: string): Stamp;
  /** Runs a task while no other task changes the grants. */
  inTurn<T>(task: () => Promise<T>): Promise<T>;
}

/**
 * Recovers access after the server has lost part of its history. It learns from refused logins which credentials files
 * are in use, and readmits them when an operator says so.
 */
export class Readmission {
  readonly close: () => void;
  readonly #parts: Parts;
  readonly #runtime: Runtime;
  /** The files that wait to be recorded, by name. If one is dropped, its holder's next login brings it back. */
  readonly #seen = new Map<string, ProvenFile>();
  /** Every file that the bus has refused since this server started. Only files issued by the secret get here. */
  readonly #tried = new Set<string>();
  #connectedAt: number;

  constructor(parts: Parts, runtime: Runtime) {
    const { bus, secret, register } = parts;
    this.#parts = parts;
    this.#runtime = runtime;
    this.#connectedAt = runtime.clock.now();
    const ends = [
      watchRefusedLogins(bus, secret, register.grants, (file) => this.#hear(file)),
      bus.onConnect(() => {
        this.#connectedAt = runtime.clock.now();
      }),
    ];
    this.close = () => {
      for (const end of ends) end();
    };
  }

  #changeFor(file: ProvenFile): Grant | undefined {
    const { register, stamp } = this.#parts;
    return afterRefusal(file, register.grants.get(file.name), stamp(CONTROLLER_NAME));
  }

  #hear(file: ProvenFile): void {
    this.#tried.add(keyOf(file));
    if (!this.#changeFor(file)) return;
    const idle = this.#seen.size === 0;
    this.#seen.set(file.name, file);
    if (!idle) return;
    this.#parts
      .inTurn(() => this.#recordSeen())
      .catch((error) => {
        if (!(error instanceof BusError)) this.#runtime.log.error({ err: error }, 'holding a name met a bug');
      });
  }

  async #recordSeen(): Promise<void> {
    const { register } = this.#parts;
    const files = [...this.#seen.values()];
    this.#seen.clear();
    // Another server may just have made the grant for one of these files.
    await register.catchUp();
    const changes = files.flatMap((file) => this.#changeFor(file) ?? []);
    await register.recordAll(changes);
    const held = heldIn(changes);
    if (held.length > 0) this.warn(held);
    for (const { role, name } of changes.filter(({ revoked }) => !revoked))
      this.#runtime.log.info(
        `the ${role} ${name} has a newer file than was readmitted, which takes its place`,
      );
  }

  warn(held: string[]): void {
    const { code, message, hint } = accessHeld(held);
    this.#runtime.log.warn({ code, hint }, message);
  }

  /** Waits until every running agent has tried to log in, so that no older file is readmitted instead of its own. */
  async heardAll(): Promise<void> {
    const { clock, signal } = this.#runtime;
    const windowMs = REDIAL_MS + this.#parts.register.grants.size * TIMING.redialMsPerHost;
    await sleep(clock, Math.max(0, this.#connectedAt + windowMs - clock.now()), signal);
  }

  /** Call this inside `exclusively`. A repeated command gets the same answer. */
  async readmit(command: ReadmitCommand, by: string): Promise<Readmitted | Refusal> {
    const { register, secret, stamp } = this.#parts;
    const files: ProvenFile[] = [];
    for (const { proof, ...holder } of command.files) {
      const file = fileProvenBy(secret, holder, proof, register.grants.get(holder.name));
      if (!file) return refuse(notIssued(holder.name));
      files.push({ ...holder, file });
    }
    const keyed = { ...command, id: command.id ?? this.#runtime.random.id() };
    for (;;) {
      const outcome = decideReadmit(keyed, files, register.grants, () => stamp(by));
      if (!outcome.ok) return outcome;
      if (!command.dryRun && !(await register.recordAll(outcome.changes))) continue;
      const after = new Map(register.grants);
      if (command.dryRun) for (const grant of outcome.changes) after.set(grant.name, grant);
      const own = inOrder(after).filter((grant) => grant.command === keyed.id);
      const readmitted = own.filter(({ revoked }) => !revoked);
      const unseen = readmitted
        .filter(({ role, name }) => role === 'host' && !files.some((file) => file.name === name))
        .filter((grant) => !this.#tried.has(keyOf({ name: grant.name, file: fileOf(grant) })))
        .map(({ name }) => name);
      const newer = heldForNewer(after.values());
      return {
        ok: true,
        readmitted: readmitted.map(({ name }) => name),
        revoked: own.filter(({ revoked }) => revoked).map(({ name }) => name),
        held: heldIn(after.values()),
        warnings: [...(unseen.length > 0 ? [fileUnseen(unseen)] : []), ...(newer ? [newer] : [])],
      };
    }
  }
}

const notIssued = (name: string): Reason => ({
  code: 'credentials-refused',
  message: `this file of ${name} is not from this server's secret, or is known to have been rotated away`,
  hint: 'Check that it is the file that is in use. Nothing was changed.',
});
