import { type Bus, BusError } from '../../shared/bus/bus.ts';
import type { Grant } from '../../shared/contracts/access.ts';
import type { AuditEvent } from '../../shared/contracts/audit.ts';
import { CONTROLLER_NAME, LOG_VERSION } from '../../shared/contracts/events.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { grantFile } from '../../shared/domain/access/files.ts';
import type { Reader } from '../../shared/domain/access/scope.ts';
import type { Secret } from '../../shared/pki/secret.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';

/** A batch is small enough for all its appends to be synced within one request timeout. */
const BATCH = 25;

/** Records who is given a credentials file, and who lets one in again. `command` is the request's idempotency key. */
export class Audit {
  readonly #bus: Bus;
  readonly #secret: () => Secret;
  readonly #runtime: Runtime;

  constructor(bus: Bus, secret: () => Secret, runtime: Runtime) {
    this.#bus = bus;
    this.#secret = secret;
    this.#runtime = runtime;
  }

  /** Throws if the download is not in the log, in which case the file must not be handed out. */
  async recordDownload(grant: Grant, caller: Reader, command: string | undefined): Promise<void> {
    const type = 'credentials.downloaded';
    const fields = this.#buildFields(type, grant, caller?.name ?? CONTROLLER_NAME, command);
    try {
      await this.#append({ ...fields, type, file: grantFile(grant) });
    } catch (error) {
      // The control plane's own file is the way back into a server whose disk is full. Its holder can do anything.
      if (caller || !(error instanceof BusError)) throw error;
      this.#runtime.log.warn(
        `the download of the credentials of ${grant.name} is not in the log: ${error.message}`,
      );
    }
  }

  async recordReadmissions(grants: Grant[], by: string, command: string): Promise<void> {
    const type = 'credentials.readmitted';
    const record = (grant: Grant) => this.#append({ ...this.#buildFields(type, grant, by, command), type });
    for (let from = 0; from < grants.length; from += BATCH)
      await Promise.all(grants.slice(from, from + BATCH).map(record));
  }

  async recordNewSecret(secretId: string, by: string): Promise<void> {
    const id = this.#secret().derive('audit', 'secret.replaced', secretId).toString('hex').slice(0, 24);
    const at = this.#runtime.clock.wall().toISOString();
    await this.#append({
      v: LOG_VERSION,
      id,
      at,
      type: 'secret.replaced',
      name: CONTROLLER_NAME,
      by,
      secret: secretId,
    });
  }

  /** A repeated request gets the same id. Nobody can guess it, since an earlier entry with it would suppress this one. */
  #buildFields(type: string, { name, role, number }: Grant, by: string, command: string | undefined) {
    const { clock, random } = this.#runtime;
    const key = this.#secret().derive('audit', type, name, String(number), by, command ?? random.id());
    return {
      v: LOG_VERSION,
      id: key.toString('hex').slice(0, 24),
      at: clock.wall().toISOString(),
      name,
      role,
      by,
    } as const;
  }

  #append(event: AuditEvent): Promise<number> {
    return this.#bus.log.appendOnce(subjects.auditEvent(event.name), event);
  }
}
