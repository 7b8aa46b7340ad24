import * as z from 'zod';
import { type Bus, BusError, stopAll } from '../../shared/bus/bus.ts';
import { parseProof } from '../../shared/bus/login-proof.ts';
import type { Caller } from '../../shared/contracts/access.ts';
import { FileRole, type Grant, type ReadmitCommand, type Readmitted } from '../../shared/contracts/access.ts';
import { type Reason, type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { CONTROLLER_NAME } from '../../shared/contracts/events.ts';
import { StoredName } from '../../shared/contracts/names.ts';
import { parseBody } from '../../shared/contracts/parse.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { grantFile } from '../../shared/domain/access/files.ts';
import type { Grants, Stamp } from '../../shared/domain/access/grants.ts';
import { afterRefusal, heldNames, type ProvenFile } from '../../shared/domain/access/holds.ts';
import { heldForNewer } from '../../shared/domain/access/newer.ts';
import { decideReadmit } from '../../shared/domain/access/readmit.ts';
import { hasClustersWithin } from '../../shared/domain/access/scope.ts';
import type { Secret } from '../../shared/pki/secret.ts';
import { accessHeld, fileUnseen } from '../../shared/reasons/access.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import type { Audit } from './audit.ts';
import { sortGrants } from './folder.ts';
import type { GrantStore } from './grant-store.ts';
import { identifyFile } from './passwords.ts';

/** A refused client tries again within 2 s. In a large fleet, agents spread their attempts over a further time. */
const REDIAL_MS = 3000;

const fileKey = ({ name, file }: Pick<ProvenFile, 'name' | 'file'>) =>
  `${name} ${file.series} ${file.number}`;

/** What nats-server publishes when it refuses a login. Anybody can cause one, with any user and name. */
const RefusedLogin = z.object({ client: z.object({ user: z.string(), name: z.string() }) });
const Holder = z.object({ role: FileRole, name: StoredName });

/** Returns the credentials file that a refused login used, if this secret issued it. */
export function parseRefusedLogin(body: string, secret: Secret, grants: Grants): ProvenFile | undefined {
  const login = parseBody(RefusedLogin, body);
  if (!login.ok) return undefined;
  const [role, name] = login.value.client.user.split('.');
  const holder = Holder.safeParse({ role, name }).data;
  const proof = parseProof(login.value.client.name);
  if (!holder || !proof) return undefined;
  return identifyFile(secret, holder, proof, grants.get(holder.name));
}

interface ReadmissionDeps {
  bus: Bus;
  grantStore: GrantStore;
  secret(): Secret;
  audit: Audit;
  stamp(by: string): Stamp;
  /** Runs a task while no other task changes the grants. */
  exclusively<T>(task: () => Promise<T>): Promise<T>;
}

/**
 * Recovers access after the server has lost part of its history. It learns from refused logins which credentials files
 * are in use, and readmits them when an operator says so.
 */
export class Readmission {
  readonly close: () => void;
  readonly #deps: ReadmissionDeps;
  readonly #runtime: Runtime;
  /** The files that wait to be recorded, by name. If one is dropped, its holder's next login brings it back. */
  readonly #seen = new Map<string, ProvenFile>();
  /** Every file that the bus has refused since this server started. Only files issued by the secret get here. */
  readonly #tried = new Set<string>();
  #connectedAt: number;

  constructor(deps: ReadmissionDeps, runtime: Runtime) {
    const { bus, secret, grantStore } = deps;
    this.#deps = deps;
    this.#runtime = runtime;
    this.#connectedAt = runtime.clock.now();
    this.close = stopAll(
      bus.subscribe(subjects.loginRefused('*'), ({ body }) => {
        const file = parseRefusedLogin(body, secret(), grantStore.grants);
        if (file) this.#onRefusedFile(file);
      }),
      bus.onConnect(() => {
        this.#connectedAt = runtime.clock.now();
      }),
    );
  }

  #decideChange(file: ProvenFile): Grant | undefined {
    const { grantStore, stamp } = this.#deps;
    return afterRefusal(file, grantStore.grants.get(file.name), stamp(CONTROLLER_NAME));
  }

  #onRefusedFile(file: ProvenFile): void {
    this.#tried.add(fileKey(file));
    if (!this.#decideChange(file)) return;
    const idle = this.#seen.size === 0;
    this.#seen.set(file.name, file);
    if (!idle) return;
    this.#deps
      .exclusively(() => this.#recordSeen())
      .catch((error) => {
        if (!(error instanceof BusError)) this.#runtime.log.error({ err: error }, 'holding a name met a bug');
      });
  }

  async #recordSeen(): Promise<void> {
    const { grantStore } = this.#deps;
    const files = [...this.#seen.values()];
    this.#seen.clear();
    // Another server may just have made the grant for one of these files.
    await grantStore.catchUp();
    const changes = files.flatMap((file) => this.#decideChange(file) ?? []);
    await grantStore.recordAll(changes);
    const held = heldNames(changes);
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
  async waitForLogins(): Promise<void> {
    const { clock, signal } = this.#runtime;
    const windowMs = REDIAL_MS + this.#deps.grantStore.grants.size * TIMING.redialMsPerHost;
    await sleep(clock, Math.max(0, this.#connectedAt + windowMs - clock.now()), signal);
  }

  /** Call this inside `exclusively`. A repeated command gets the same answer. */
  async readmit(command: ReadmitCommand, caller: Caller | undefined): Promise<Readmitted | Refusal> {
    const { grantStore, secret, audit, stamp } = this.#deps;
    const by = caller?.name ?? CONTROLLER_NAME;
    const files: ProvenFile[] = [];
    for (const { proof, ...holder } of command.files) {
      const file = identifyFile(secret(), holder, proof, grantStore.grants.get(holder.name));
      if (!file) return refuse(notIssued(holder.name));
      files.push(file);
    }
    const keyed = { ...command, id: command.id ?? this.#runtime.random.id() };
    for (;;) {
      const outcome = decideReadmit(keyed, files, grantStore.grants, () => stamp(by), caller);
      if (!outcome.ok) return outcome;
      if (!command.dryRun)
        await audit.recordReadmissions(
          outcome.changes.filter(({ revoked }) => !revoked),
          by,
          keyed.id,
        );
      if (!command.dryRun && !(await grantStore.recordAll(outcome.changes))) continue;
      const after = new Map([...grantStore.grants].filter(([, grant]) => hasClustersWithin(caller, grant)));
      if (command.dryRun) for (const grant of outcome.changes) after.set(grant.name, grant);
      const own = sortGrants(after).filter((grant) => grant.command === keyed.id);
      const readmitted = own.filter(({ revoked }) => !revoked);
      const unseen = readmitted
        .filter(({ role, name }) => role === 'host' && !files.some((file) => file.name === name))
        .filter((grant) => !this.#tried.has(fileKey({ name: grant.name, file: grantFile(grant) })))
        .map(({ name }) => name);
      const newer = heldForNewer(after.values());
      return {
        ok: true,
        readmitted: readmitted.map(({ name }) => name),
        revoked: own.filter(({ revoked }) => revoked).map(({ name }) => name),
        held: heldNames(after.values()),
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
