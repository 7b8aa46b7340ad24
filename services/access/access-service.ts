import { Allowance } from '../../shared/bus/allowance.ts';
import { type Bus, BusError, type Message } from '../../shared/bus/bus.ts';
import {
  type AccessChanged,
  type AccessCommand,
  type Grant,
  ReadmitCommand,
} from '../../shared/contracts/access.ts';
import { errorMessage, type Reason, type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { formatLimits, hasLimits } from '../../shared/contracts/grant-limits.ts';
import { QUOTAS } from '../../shared/contracts/limits.ts';
import { parseBody } from '../../shared/contracts/parse.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { identifyCaller, withExpiredRevoked } from '../../shared/domain/access/callers.ts';
import { decideAccess, type Grants, missingOperator, supersedes } from '../../shared/domain/access/grants.ts';
import { heldNames } from '../../shared/domain/access/holds.ts';
import { heldForNewer } from '../../shared/domain/access/newer.ts';
import { hasClustersWithin } from '../../shared/domain/access/scope.ts';
import type { Secret } from '../../shared/pki/secret.ts';
import { accessEnded } from '../../shared/reasons/access.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import { KeyedMutex } from '../../shared/runtime/keyed-mutex.ts';
import type { Runtime, Service } from '../../shared/runtime/runtime.ts';
import { listSome } from '../../shared/runtime/words.ts';
import { Audit } from './audit.ts';
import { type BusAddress, buildCredentials } from './bus/accounts.ts';
import { sortGrants, writeGrants } from './folder.ts';
import { GrantStore } from './grant-store.ts';
import { Joining } from './joining.ts';
import { Readmission } from './readmission.ts';
import { parseAccessCommand, QUEUE } from './requests.ts';

export interface AccessServiceOptions {
  dir: string;
  secret(): Secret;
  site: BusAddress;
  /** The grants that were read from `dir`. */
  grants: Grants;
  /**
   * Who puts grants into force on the bus. A function resolves with any warnings once it has done so. `another server`
   * is the Quorate server that runs the bus, which then also answers the requests. `a person` runs the bus by hand.
   */
  enforcer: ((grants: Grant[]) => Promise<Reason[]>) | 'another server' | 'a person';
  /** Whether this service creates a missing log, so that the controller can wait until the grants are in force. */
  createsLog?: boolean;
}

/** Grants are written back to a lost log in batches, so that commands need not wait for thousands of them. */
const REFILL_BATCH = 100;

/**
 * While the bus reloads it drops what callers send, which lasts seconds with thousands of hosts. Reloads back to back
 * would make all agents look silent, so a reload that takes longer than this is followed by a pause.
 */
const SHORT_RELOAD_MS = 250;
export const PAUSE_FACTOR = 2;

const NOT_IN_FORCE: Reason = {
  code: 'bus-not-reloaded',
  message: 'this is recorded, but Quorate does not run the bus and cannot put it into force',
  hint: 'Give each NATS server the output of "quorate access config", and have it reload twice.',
};

/** Grants and revokes access, and keeps the grants in the log, the server's folder and the bus consistent. */
export function startAccessService(
  bus: Bus,
  options: AccessServiceOptions,
  runtime: Runtime,
): Service & { grantStore: GrantStore; audit: Audit; enforceAgain(): Promise<void> } {
  const { dir, secret, site, enforcer } = options;
  const { clock, random, log, signal } = runtime;
  const grantStore = new GrantStore(bus, options.grants, runtime);
  // Commands that arrive during one reload of the bus wait here, and share the next reload.
  const mutex = new KeyedMutex();
  const exclusively = <T>(task: () => Promise<T>) => mutex.run('grants', task);
  const stamp = (by: string) => ({ id: random.id(), at: clock.wall().toISOString(), by });
  const nowMs = () => clock.wall().getTime();
  const audit = new Audit(bus, secret, runtime);
  const readmission = new Readmission({ bus, grantStore, secret, audit, stamp, exclusively }, runtime);
  const credentialsOf = (grant: Grant) => buildCredentials(secret(), grant, site);
  const untilInForce = (grant: Grant) => replyOnceInForce([grant], { ok: true as const, warnings });
  const joining = new Joining(
    { bus, grantStore, audit, stamp, credentialsOf, exclusively, refuseIfRevoked, untilInForce },
    runtime,
  );
  const inFlight = new Allowance('requests on access in hand', QUOTAS.accessRequests, runtime);
  let enforced = -1;
  let enforcerWarnings: Reason[] = [];
  let inForce: Grants = new Map();
  let pauseMs = 0;
  let lastError: string | undefined;
  const warnings = enforcer === 'a person' ? [NOT_IN_FORCE] : [];

  async function enforce(): Promise<void> {
    const operator = missingOperator(grantStore.grants, stamp('quorate'));
    if (operator) await grantStore.record(operator);
    const { revision } = grantStore;
    if (revision !== enforced) {
      const grants = sortGrants(grantStore.grants);
      await writeGrants(dir, grants, secret(), site);
      const startedAt = clock.now();
      if (typeof enforcer === 'function')
        enforcerWarnings = await enforcer(withExpiredRevoked(grants, nowMs()));
      pauseMs = PAUSE_FACTOR * Math.max(0, clock.now() - startedAt - SHORT_RELOAD_MS);
      if (enforced < 0 && heldNames(grants).length > 0) readmission.warn(heldNames(grants));
      const newer = heldForNewer(grants.filter(({ name, id }) => inForce.get(name)?.id !== id));
      if (newer) log.warn({ code: newer.code, hint: newer.hint }, newer.message);
      enforced = revision;
      inForce = new Map(grants.map((grant) => [grant.name, grant]));
      grantStore.changed.notify();
    }
    for (const grant of grantStore.unlogged.slice(0, REFILL_BATCH)) await grantStore.record(grant);
  }

  async function enforceLoop(): Promise<void> {
    const due = () =>
      grantStore.current && (grantStore.revision !== enforced || grantStore.unlogged.length > 0);
    while (await grantStore.changed.until(() => due() && !signal.aborted, Infinity, signal)) {
      try {
        await exclusively(async () => grantStore.current && enforce());
        lastError = undefined;
        if (pauseMs > 0) await sleep(clock, pauseMs, signal);
        pauseMs = 0;
      } catch (error) {
        // A bus outage is not logged. It passes, and may be the very restart that puts the grants into force.
        const lasting = error instanceof BusError ? undefined : errorMessage(error);
        if (lasting !== undefined && lasting !== lastError)
          log.error(`cannot put grants into force: ${lasting}`);
        lastError = lasting;
        grantStore.changed.notify();
        await sleep(clock, TIMING.sweepMs, signal);
      }
    }
  }

  /** The sender's grant may have ended, or been narrowed, while its command was queued. */
  function refuseIfRevoked({ caller }: Message): Refusal | undefined {
    if (!caller) return undefined;
    const now = identifyCaller({ ...caller, limited: hasLimits(caller) }, grantStore.grants, nowMs());
    if (!now.ok) return now;
    const isSame = formatLimits(now.caller) === formatLimits(caller);
    return isSame ? undefined : refuse(accessEnded(caller.role, caller.name, 'revoked'));
  }

  async function decide(command: AccessCommand, message: Message): Promise<AccessChanged | Refusal> {
    const { caller } = message;
    for (;;) {
      const by = caller?.name ?? 'quorate';
      const outcome = refuseIfRevoked(message) ?? decideAccess(command, grantStore.grants, stamp(by), caller);
      if (!outcome.ok) return outcome;
      const { grant, changed } = outcome;
      if (changed && !(await grantStore.record(grant))) continue;
      if (changed)
        log.info({ by }, `${grant.revoked ? 'revoked' : 'granted'} the ${grant.role} ${grant.name}`);
      else if (!grant.revoked)
        log.info({ by }, `handed out the credentials of the ${grant.role} ${grant.name} again`);
      return {
        ...outcome,
        credentials: grant.revoked ? undefined : credentialsOf(grant),
        cutsCaller: changed && enforcer !== 'a person' && caller?.name === grant.name,
        warnings,
      };
    }
  }

  async function readmit(message: Message): Promise<object> {
    const command = parseBody(ReadmitCommand, message.body);
    if (!command.ok) return command;
    const by = message.caller?.name ?? 'quorate';
    await readmission.waitForLogins();
    const reply = await exclusively(
      async () => refuseIfRevoked(message) ?? readmission.readmit(command.value, message.caller),
    );
    if (!reply.ok || command.value.dryRun) return reply;
    if (reply.readmitted.length > 0) log.info({ by }, `readmitted ${listSome(reply.readmitted)}`);
    if (reply.revoked.length > 0) log.info({ by }, `revoked ${listSome(reply.revoked)}`);
    const grants = reply.readmitted.flatMap((name) => grantStore.grants.get(name) ?? []);
    return replyOnceInForce(grants, { ...reply, warnings: [...reply.warnings, ...warnings] });
  }

  async function answer(message: Message): Promise<object | undefined> {
    const { caller } = message;
    await grantStore.catchUp();
    if (message.subject === subjects.accessList)
      return { ok: true, data: sortGrants(grantStore.grants).filter((it) => hasClustersWithin(caller, it)) };
    if (message.subject === subjects.accessReadmit) return readmit(message);
    if (message.subject === subjects.accessToken) return joining.makeToken(message);
    if (caller?.role === 'token')
      return joining.join(message, message.subject.split('.').slice(2, -1).join('.'));
    const command = parseAccessCommand(message.subject, message.body);
    if (!command.ok) return command;
    const recordDownload = async ({ grant, credentials }: AccessChanged) =>
      credentials && audit.recordDownload(grant, caller, command.value.body.id);
    const settle = async () => {
      const decided = await decide(command.value, message);
      if (!decided.ok || !decided.cutsCaller) return decided;
      await recordDownload(decided);
      // This round trip proves that the bus has delivered the reply, before the next reload disconnects the caller.
      message.reply(decided);
      await bus.log.lastSeq();
      return undefined;
    };
    // A command that changes nothing, such as a repeat, need not wait for a reload to end.
    const preview = decideAccess(command.value, grantStore.grants, stamp(''), caller);
    const reply = await (preview.ok && preview.changed ? exclusively(settle) : settle());
    if (!reply?.ok) return reply;
    const answered = await replyOnceInForce([reply.grant], reply);
    if (answered.ok) await recordDownload(answered);
    return answered;
  }

  async function replyOnceInForce<R extends { warnings: Reason[] }>(
    grants: Grant[],
    reply: R,
  ): Promise<R | Refusal> {
    const holds = () => grants.every((grant) => !supersedes(grant, inForce.get(grant.name)));
    await grantStore.changed.until(() => holds() || lastError !== undefined, TIMING.reconfigureMs, signal);
    if (holds()) return { ...reply, warnings: [...reply.warnings, ...enforcerWarnings] };
    return refuse({
      code: 'bus-failed',
      message: `this is recorded, but not yet in force: ${lastError ?? 'the bus is still reloading'}`,
      hint: 'The server keeps trying, and its log says more. Send the command again, without --rotate, to learn when it is.',
    });
  }

  function toRefusal(error: unknown): Refusal {
    if (!(error instanceof BusError)) log.error({ err: error }, 'a command on access met a bug');
    else if (error.refusal) return refuse(error.refusal);
    return refuse({
      code: 'log-unavailable',
      message: `the event log cannot be used (${errorMessage(error)}), so the command may or may not be recorded`,
      hint: 'Send it again with the same "id", which is safe either way.',
    });
  }

  async function serve(message: Message): Promise<void> {
    const reply = await inFlight.during(message.caller, () => answer(message)).catch(toRefusal);
    if (reply) message.reply(reply);
  }

  const unsubscribe =
    enforcer === 'another server' ? undefined : bus.subscribe(subjects.accessRequests, serve, QUEUE);
  /** Puts the same grants into force again, as after a change of the secret. */
  async function enforceAgain(): Promise<void> {
    const revision = ++grantStore.revision;
    grantStore.changed.notify();
    if (await grantStore.changed.until(() => enforced >= revision, TIMING.reconfigureMs, signal)) return;
    throw new BusError(lastError ?? 'the bus has not reloaded');
  }

  return {
    grantStore,
    audit,
    enforceAgain,
    ready: grantStore.changed.until(() => enforced >= 0, Infinity, signal),
    stopped: Promise.all([
      grantStore.run(options.createsLog ? () => bus.log.create() : undefined),
      grantStore.watchExpiry(),
      enforceLoop(),
    ])
      .finally(unsubscribe)
      .finally(readmission.close)
      .then(() => mutex.idle()),
  };
}
