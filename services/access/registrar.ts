import { type Bus, BusError, type Message } from '../../shared/bus/bus.ts';
import type { AccessChanged, AccessCommand, Grant } from '../../shared/contracts/access.ts';
import { messageOf, type Reason, type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { decideAccess, type Grants, missingOperator, supersedes } from '../../shared/domain/access/grants.ts';
import type { Secret } from '../../shared/pki/secret.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import { Lanes } from '../../shared/runtime/lanes.ts';
import type { Runtime, Service } from '../../shared/runtime/runtime.ts';
import { credentialsOf, type Site } from './accounts.ts';
import { inOrder, writeGrants } from './folder.ts';
import { Register } from './register.ts';
import { parseAccessCommand, QUEUE } from './requests.ts';

export interface RegistrarOptions {
  dir: string;
  secret: Secret;
  site: Site;
  /** As read from `dir`. */
  grants: Grants;
  /**
   * Who puts grants into force: this function, which resolves when it has, with any warnings; the Quorate server that runs the bus,
   * which then also answers requests; or the person who runs it.
   */
  enforcer: ((grants: Grant[]) => Promise<Reason[]>) | 'another server' | 'a person';
}

/** So that commands need not wait until thousands of grants are back in a log that was lost. */
const REFILLED_IN_A_TURN = 100;

/**
 * While it reloads, a bus drops what its callers send, and with thousands of hosts that lasts seconds. One reload
 * straight after the other would make all agents look silent, so a long one is followed by a longer rest.
 */
const UNNOTICED_MS = 250;
const REST_FACTOR = 2;

const NOT_IN_FORCE: Reason = {
  code: 'bus-not-reloaded',
  message: 'this is recorded, but Quorate does not run the bus and cannot put it into force',
  hint: 'Give each NATS server the output of "quorate access config", and have it reload twice.',
};

/** Grants and revokes access, and keeps the log, the server's folder and the bus in step on who has it. */
export function startRegistrar(bus: Bus, options: RegistrarOptions, runtime: Runtime): Service {
  const { dir, secret, site, enforcer } = options;
  const { clock, random, log, signal } = runtime;
  const register = new Register(bus, options.grants, runtime);
  // Commands that come during one reload of the bus wait here, and share the next.
  const lanes = new Lanes();
  const inTurn = <T>(task: () => Promise<T>) => lanes.run('grants', task);
  const stamp = (by: string) => ({ id: random.id(), at: clock.wall().toISOString(), by });
  let enforced = -1;
  let caveats: Reason[] = [];
  let inForce: Grants = new Map();
  let restMs = 0;
  let trouble: string | undefined;

  async function enforce(): Promise<void> {
    if (enforced < 0) {
      const operator = missingOperator(register.grants, stamp('quorate'));
      if (operator) await register.record(operator);
    }
    const { revision } = register;
    if (revision !== enforced) {
      const grants = inOrder(register.grants);
      await writeGrants(dir, grants, secret, site);
      const startedAt = clock.now();
      if (typeof enforcer === 'function') caveats = await enforcer(grants);
      restMs = REST_FACTOR * Math.max(0, clock.now() - startedAt - UNNOTICED_MS);
      enforced = revision;
      inForce = new Map(grants.map((grant) => [grant.name, grant]));
      register.changed.ring();
    }
    for (const grant of register.unlogged.slice(0, REFILLED_IN_A_TURN)) await register.record(grant);
  }

  async function keep(): Promise<void> {
    const due = () => register.current && (register.revision !== enforced || register.unlogged.length > 0);
    while (await register.changed.until(() => due() && !signal.aborted, Infinity, signal)) {
      try {
        await inTurn(async () => register.current && enforce());
        trouble = undefined;
        if (restMs > 0) await sleep(clock, restMs, signal);
        restMs = 0;
      } catch (error) {
        // An outage of the bus passes, and may be the very restart that puts the grants into force.
        const lasting = error instanceof BusError ? undefined : messageOf(error);
        if (lasting !== undefined && lasting !== trouble)
          log.error(`cannot put grants into force: ${lasting}`);
        trouble = lasting;
        register.changed.ring();
        await sleep(clock, TIMING.sweepMs, signal);
      }
    }
  }

  async function decide(command: AccessCommand, { caller }: Message): Promise<AccessChanged | Refusal> {
    for (;;) {
      const by = caller?.name ?? 'quorate';
      const outcome = decideAccess(command, register.grants, stamp(by));
      if (!outcome.ok) return outcome;
      const { grant, changed } = outcome;
      if (changed && !(await register.record(grant))) continue;
      if (changed)
        log.info({ by }, `${grant.revoked ? 'revoked' : 'granted'} the ${grant.role} ${grant.name}`);
      else if (!grant.revoked)
        log.info({ by }, `handed out the credentials of the ${grant.role} ${grant.name} again`);
      return {
        ...outcome,
        credentials: grant.revoked ? undefined : credentialsOf(secret, grant, site),
        cutsCaller: changed && enforcer !== 'a person' && caller?.name === grant.name,
        warnings: enforcer === 'a person' ? [NOT_IN_FORCE] : [],
      };
    }
  }

  async function answer(message: Message): Promise<object | undefined> {
    await register.catchUp();
    if (message.subject === subjects.accessList) return { ok: true, data: inOrder(register.grants) };
    const command = parseAccessCommand(message.subject, message.body);
    if (!command.ok) return command;
    const settle = async () => {
      const decided = await decide(command.value, message);
      if (!decided.ok || !decided.cutsCaller) return decided;
      // The round trip shows that the bus has passed the answer on, before the next turn cuts the way for it.
      message.reply(decided);
      await bus.log.lastSeq();
      return undefined;
    };
    // What changes nothing, as a repeat does, need not wait out a reload.
    const foreseen = decideAccess(command.value, register.grants, stamp(''));
    const reply = await (foreseen.ok && foreseen.changed ? inTurn(settle) : settle());
    if (!reply?.ok) return reply;
    const holds = () => !supersedes(reply.grant, inForce.get(reply.grant.name));
    await register.changed.until(() => holds() || trouble !== undefined, TIMING.reconfigureMs, signal);
    if (holds()) return { ...reply, warnings: [...reply.warnings, ...caveats] };
    return refuse({
      code: 'bus-failed',
      message: `this is recorded, but not yet in force: ${trouble ?? 'the bus is still reloading'}`,
      hint: 'The server keeps trying, and its log says more. Send the command again, without --rotate, to learn when it is.',
    });
  }

  function failure(error: unknown): Refusal {
    if (!(error instanceof BusError)) log.error({ err: error }, 'a command on access met a bug');
    else if (error.refusal) return refuse(error.refusal);
    return refuse({
      code: 'log-unavailable',
      message: `the event log cannot be used (${messageOf(error)}), so the command may or may not be recorded`,
      hint: 'Send it again with the same "id", which is safe either way.',
    });
  }

  async function serve(message: Message): Promise<void> {
    const reply = await answer(message).catch(failure);
    if (reply) message.reply(reply);
  }

  const unsubscribe =
    enforcer === 'another server' ? undefined : bus.subscribe(subjects.accessRequests, serve, QUEUE);
  return {
    ready: register.changed.until(() => enforced >= 0, Infinity, signal),
    stopped: Promise.all([register.run(), keep()])
      .finally(unsubscribe)
      .then(() => lanes.idle()),
  };
}
