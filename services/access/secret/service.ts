import * as z from 'zod';
import { BusError, type Message, stopAll } from '../../../shared/bus/bus.ts';
import { computeProof } from '../../../shared/bus/login-proof.ts';
import { errnoCode, errorMessage, type Refusal, refuse } from '../../../shared/contracts/errors.ts';
import { CONTROLLER_NAME } from '../../../shared/contracts/events.ts';
import { parseBody, quote } from '../../../shared/contracts/parse.ts';
import {
  isUnderWay,
  type Renewed,
  RenewRequest,
  RotateSecretCommand,
  type SecretStatus,
} from '../../../shared/contracts/secret-rotation.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { toCaller } from '../../../shared/domain/access/callers.ts';
import { listCas } from '../../../shared/pki/inspect.ts';
import {
  BUS_NOT_CONFIGURED,
  credentialsReplaced,
  ROTATION_UNRECORDED,
  SECRET_IN_USE,
  secretFileUnwritable,
} from '../../../shared/reasons/secret.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { type BusAddress, buildCredentials } from '../bus/accounts.ts';
import { derivePassword } from '../passwords.ts';
import { QUEUE } from '../requests.ts';
import { type DriverDeps, RotationDriver } from './driver.ts';

export interface SecretServiceDeps extends DriverDeps {
  site: BusAddress;
  /** Who configures the bus. A server that configures only its own node counts as `this server`. */
  busOwner: 'this server' | 'another server' | 'a person';
}

/** A request as one server passes it to the driver. `by` is the caller, whose rights have been checked. */
const Request = z.object({ verb: z.string(), body: z.string(), by: z.string().optional() });
type Request = z.infer<typeof Request>;

/** Answers the requests on `quorate.secret.*`, and runs this server's part of a rotation. */
export function runSecretService(deps: SecretServiceDeps, runtime: Runtime): Promise<void> {
  const { bus, store, site, id, grants, audit, busOwner } = deps;
  const driver = new RotationDriver(deps, runtime);

  function status(changed = false, cutOff = store.rotation?.cutOff ?? []): SecretStatus {
    const { rotation, secret } = store;
    const warnings = [
      ...(secret.retiring && !isUnderWay(rotation) ? [ROTATION_UNRECORDED] : []),
      ...(cutOff.length > 0 ? [credentialsReplaced(cutOff)] : []),
    ];
    return {
      ok: true,
      changed,
      secret: secret.id,
      phase: rotation?.phase ?? null,
      rotatesTo: rotation?.secret ?? null,
      waitingFor: driver.waitingFor,
      warnings,
    };
  }

  async function rotate(
    { id: command, force, dryRun }: RotateSecretCommand,
    by: string,
  ): Promise<SecretStatus | Refusal> {
    const { rotation, secret } = store;
    if (busOwner === 'a person') return refuse(BUS_NOT_CONFIGURED);
    if (rotation && (isUnderWay(rotation) || (command !== undefined && command === rotation.command))) {
      const isAmended = isUnderWay(rotation) && force && !rotation.force && !dryRun;
      if (isAmended) await store.save(secret, { ...rotation, force, number: rotation.number + 1 });
      return status(isAmended);
    }
    const { cutOff } = driver.splitGrants(by);
    if (dryRun) return status(false, cutOff);
    // A secret that is retiring another with no record of it, as after a restore, has a rotation to finish.
    const next = secret.retiring ? secret : secret.successor();
    try {
      await store.save(next, {
        v: 1,
        secret: next.id,
        phase: 'share',
        number: 1,
        driver: id,
        by,
        command,
        force,
        awaited: {},
        cutOff: [],
      });
    } catch (error) {
      return refuse(secretFileUnwritable(store.path, errnoCode(error) ?? errorMessage(error)));
    }
    runtime.log.info({ by }, `the secret ${secret.id} is being replaced by ${next.id}`);
    return status(true, cutOff);
  }

  async function cancel(): Promise<SecretStatus | Refusal> {
    const { rotation, secret } = store;
    if (!rotation || !isUnderWay(rotation)) return status();
    if (rotation.phase !== 'share') return refuse(SECRET_IN_USE);
    await store.save(secret, { ...rotation, phase: 'cancelled', number: rotation.number + 1 });
    return status(true);
  }

  /** Gives a caller its current file, in exchange for the proof of a password that works. */
  async function renew({ proof, cas }: RenewRequest, name: string | undefined): Promise<Renewed> {
    const grant = name === undefined ? undefined : grants.get(name);
    const { active, retiringFor } = store.onBus;
    const proves = (secret = active) => grant && computeProof(derivePassword(secret, grant)) === proof;
    if (!grant || grant.revoked || busOwner === 'a person' || !(proves() || proves(retiringFor(grant))))
      return { ok: true };
    const trusted = listCas(site.ca ?? '').map((ca) => ca.id);
    if (proves() && `${trusted.sort()}` === `${cas.toSorted()}`) {
      driver.confirm(grant.name);
      return { ok: true };
    }
    await audit.recordDownload(grant, toCaller(grant), undefined);
    return { ok: true, credentials: buildCredentials(active, grant, site) };
  }

  async function answer({ verb, body, by }: Request): Promise<unknown> {
    if (verb === 'status') return status();
    if (verb === 'cancel') return driver.change(cancel);
    if (verb === 'renew') {
      const request = parseBody(RenewRequest, body);
      return request.ok ? driver.whileApplied(() => renew(request.value, by)) : request;
    }
    if (verb !== 'rotate') {
      const hint = 'After "quorate.secret." comes rotate, cancel, status or renew.';
      return refuse({
        code: 'unknown-verb',
        message: `verb: ${quote(verb)} is not a command on the secret`,
        hint,
      });
    }
    const command = parseBody(RotateSecretCommand, body);
    return command.ok ? driver.change(() => rotate(command.value, by ?? CONTROLLER_NAME)) : command;
  }

  async function answerOrForward({ subject, body, caller }: Message): Promise<unknown> {
    const request = { verb: subject.split('.').at(-1) ?? '', body, by: caller?.name };
    const { driverId = id } = driver;
    if (driverId === id) return answer(request);
    return JSON.parse(
      await bus.request(subjects.amongServers(`request.${driverId}`), request, TIMING.requestTimeoutMs),
    );
  }

  const serve = (handle: (message: Message) => Promise<unknown>) => async (message: Message) =>
    message.reply(
      await handle(message).catch((error) => {
        if (!(error instanceof BusError)) runtime.log.error({ err: error }, 'a command on the secret failed');
        return refuse({ code: 'log-unavailable', message: errorMessage(error), hint: 'Send it again.' });
      }),
    );

  const forwarded = serve(({ body }) => answer(Request.parse(JSON.parse(body))));
  const stop = stopAll(
    bus.subscribe(subjects.amongServers(`request.${id}`), forwarded),
    ...(busOwner === 'another server'
      ? []
      : [bus.subscribe(subjects.secretRequests, serve(answerOrForward), QUEUE)]),
  );
  return driver.run().finally(stop);
}
