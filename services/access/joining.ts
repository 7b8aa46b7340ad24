import { createHash } from 'node:crypto';
import type { Bus, Message } from '../../shared/bus/bus.ts';
import { formatToken } from '../../shared/bus/join-token.ts';
import type { Credentials, Grant } from '../../shared/contracts/access.ts';
import { type Reason, type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { CONTROLLER_NAME } from '../../shared/contracts/events.ts';
import { type Joined, JoinRequest, TokenCommand, type TokenMade } from '../../shared/contracts/join.ts';
import { readEntry } from '../../shared/contracts/log.ts';
import { Name } from '../../shared/contracts/names.ts';
import { parseBody, parseValue } from '../../shared/contracts/parse.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import type { Stamp } from '../../shared/domain/access/grants.ts';
import { decideJoin, decideToken, type TokenOutcome } from '../../shared/domain/access/tokens.ts';
import { tokenEnded } from '../../shared/reasons/join.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import type { Audit } from './audit.ts';
import type { GrantStore } from './grant-store.ts';

interface JoiningDeps {
  bus: Bus;
  grantStore: GrantStore;
  audit: Audit;
  stamp(by: string): Stamp;
  credentialsOf(grant: Grant): Credentials;
  /** Runs a task while no other task changes the grants. */
  exclusively<T>(task: () => Promise<T>): Promise<T>;
  refuseIfRevoked(message: Message): Refusal | undefined;
  /** Resolves once the bus lets the grant in, or with why it does not. */
  untilInForce(grant: Grant): Promise<{ ok: true; warnings: Reason[] } | Refusal>;
}

const digest = (...parts: string[]): string =>
  createHash('sha256').update(JSON.stringify(parts)).digest('hex');

/** Makes join tokens, and trades them for hosts' credentials. */
export class Joining {
  readonly #deps: JoiningDeps;
  readonly #runtime: Runtime;

  constructor(deps: JoiningDeps, runtime: Runtime) {
    this.#deps = deps;
    this.#runtime = runtime;
  }

  async makeToken(message: Message): Promise<TokenMade | Refusal> {
    const { grantStore, stamp, refuseIfRevoked } = this.#deps;
    const command = parseBody(TokenCommand, message.body);
    if (!command.ok) return command;
    const by = message.caller?.name ?? CONTROLLER_NAME;
    const id = command.value.id ?? this.#runtime.random.id();
    const name = `join-${digest(by, id).slice(0, 10)}`;
    const made = await this.#handOut(
      message,
      id,
      () =>
        refuseIfRevoked(message) ??
        decideToken(name, command.value, grantStore.grants, stamp(by), message.caller),
    );
    if (!made.ok) return made;
    return {
      ok: true,
      token: formatToken({ login: made.credentials }),
      grant: made.grant,
      warnings: made.warnings,
    };
  }

  async join(message: Message, hostText: string): Promise<Joined | Refusal> {
    const { grantStore, stamp } = this.#deps;
    const token = message.caller?.name ?? CONTROLLER_NAME;
    const [host, request] = [parseValue(Name, hostText, 'host'), parseBody(JoinRequest, message.body)];
    if (!host.ok) return host;
    if (!request.ok) return request;
    const terms = grantStore.grants.get(token)?.join;
    if (!terms) return refuse(tokenEnded(token));
    // Viewers can read the log, so it has only a hash of the key.
    const claim = digest(host.value, request.value.key);
    const attempt = { token, host: host.value, claim, isRegistered: await this.#isRegistered(host.value) };
    const joined = await this.#handOut(message, claim, () =>
      decideJoin(attempt, grantStore.grants, () => stamp(token)),
    );
    if (!joined.ok) return joined;
    const { credentials, warnings } = joined;
    return { ok: true, credentials, zone: terms.zone, spareFor: terms.spareFor, warnings };
  }

  /** An entry that cannot be read counts as a registration. */
  async #isRegistered(host: string): Promise<boolean> {
    const last = await this.#deps.bus.log.get({ subject: subjects.hostEvent(host) });
    const reading = last && readEntry(last);
    return reading !== undefined && !(reading.kind === 'host' && reading.event.type === 'host.forgotten');
  }

  /** Records a decision, and returns its grant's credentials once they work and the log has the download. */
  async #handOut({ caller }: Message, key: string, decide: () => TokenOutcome) {
    const { audit, exclusively, untilInForce, credentialsOf } = this.#deps;
    // A repeat or a refusal need not wait for a reload of the bus to end.
    const preview = decide();
    const outcome = preview.ok && preview.change ? await exclusively(() => this.#record(decide)) : preview;
    if (!outcome.ok) return outcome;
    const { grant } = outcome;
    const inForce = await untilInForce(grant);
    if (!inForce.ok) return inForce;
    await audit.recordDownload(grant, caller, key);
    return { ...inForce, grant, credentials: credentialsOf(grant) };
  }

  /** Decides again after each change, since another server may have changed a grant meanwhile. */
  async #record(decide: () => TokenOutcome): Promise<TokenOutcome> {
    for (;;) {
      const outcome = decide();
      if (!outcome.ok || !outcome.change) return outcome;
      const { grant, change } = outcome;
      if ((await this.#deps.grantStore.record(change)) && change === grant)
        this.#runtime.log.info({ by: grant.by }, `granted the ${grant.role} ${grant.name}`);
    }
  }
}
