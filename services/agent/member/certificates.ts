import * as z from 'zod';
import { BusError } from '../../../shared/bus/bus.ts';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { type CertifyRequest, MemberCertificates } from '../../../shared/contracts/certificates.ts';
import { errorMessage, Reason } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { encodeNotice } from '../../../shared/contracts/predecessors.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { dueInMs, hasExpired, isFutureDated } from '../../../shared/domain/model/certificates.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import { backoffMs } from '../../../shared/runtime/random.ts';
import { agentError } from '../agent-error.ts';
import type { AgentDeps } from '../deps.ts';
import type { InstalledCertificates } from '../ports.ts';
import { isSeeded } from '../snapshots/restorer.ts';
import { isFinal } from './record.ts';
import { clocksDisagree, isImprovement, isNotYetValid, startsTooLate } from './renewal.ts';

const Answer = z.union([MemberCertificates, z.object({ ok: z.literal(false), error: Reason })]);

/** Obtains and renews a member's certificates. etcd rereads them for each connection, so it needs no restart. */
export class MemberCertificateManager {
  readonly #deps: AgentDeps;
  readonly #assignment: () => Assignment;
  readonly #onChange: () => void;
  #installed: InstalledCertificates | undefined;
  #wasInstalled = false;
  #refreshing: Promise<void> | undefined;
  /** Why the last attempt failed, and since when attempts have been failing. */
  #failure: { reason: Reason; since: number; failures: number } | undefined;
  #notBefore = 0;
  /** How many renewals in a row gave a certificate that was already due for renewal. */
  #staleRenewals = 0;
  /** Since when the certificate has appeared to be issued in the future. */
  #futureDatedSince: number | undefined;

  /** `assignment` returns the stored one. */
  constructor(deps: AgentDeps, assignment: () => Assignment, onChange: () => void) {
    this.#deps = deps;
    this.#assignment = assignment;
    this.#onChange = onChange;
  }

  get certificateExpiresAt(): string | undefined {
    return this.#installed?.expiresAt;
  }

  /** Whether the agent has had the certificates that it needs to connect to the cluster's ports. */
  get canDial(): boolean {
    return this.#wasInstalled || !this.#assignment().spec.pki;
  }

  get #needed(): boolean {
    const assignment = this.#assignment();
    const { spec, intent } = assignment;
    // The CA of a restored cluster signs nothing until that cluster has replaced the old one.
    const isEarly = intent === 'prepare' && isSeeded(assignment);
    return spec.pki !== undefined && !isFinal(intent) && !isEarly;
  }

  /** Why the installed certificate is not valid by this host's clock, if it is not. */
  get invalidReason(): Reason | undefined {
    const installed = this.#installed;
    if (!installed || !this.#needed) return undefined;
    const { host } = this.#assignment();
    const now = this.#deps.clock.wall();
    const cause = this.#failure?.reason;
    if (isNotYetValid(installed, now)) {
      return {
        code: 'clock-offset',
        host,
        message: `by the clock of ${host}, its certificate is not valid yet: it begins at ${installed.validFrom}${cause ? `, and ${cause.message}` : ''}`,
        hint: startsTooLate(installed, now)
          ? 'A clock was ahead when it was signed, or this one is behind. It is replaced as soon as a controller answers.'
          : 'Set the clock. The member then starts by itself.',
      };
    }
    if (!hasExpired(installed, now)) return undefined;
    if (cause?.code === 'clock-offset') return cause;
    return {
      code: 'certificate-expired',
      host,
      message: `the certificate of the member on ${host} expired at ${installed.expiresAt}${cause ? `, and ${cause.message}` : ''}`,
      hint:
        cause?.hint ??
        `Check the clocks of ${host} and of the server: by the first, a certificate that has just been issued has expired.`,
    };
  }

  /** Warns of a renewal that has been failing for longer than a restart of the control plane takes. */
  warnings(): Reason[] {
    const failure = this.#failure;
    return failure && this.#deps.clock.now() - failure.since > TIMING.silenceMs ? [failure.reason] : [];
  }

  /** Reads the certificates from disk, and makes no request. */
  async load(): Promise<void> {
    const { machine, clock } = this.#deps;
    if (this.#needed) this.#installed = await machine.keyring.load(this.#assignment());
    this.#wasInstalled ||= this.#installed !== undefined;
    const isAhead = this.#installed !== undefined && isFutureDated(this.#installed, clock.wall());
    this.#futureDatedSince = isAhead ? (this.#futureDatedSince ?? clock.now()) : undefined;
  }

  /** Returns why the member has no usable certificate. One that is only due will do: etcd must start with no bus. */
  async checkUsable(): Promise<Reason | undefined> {
    if (!this.#needed) return undefined;
    await this.#refresh();
    const { host, intent } = this.#assignment();
    if (!this.#installed) return this.#failure?.reason ?? this.#pending('it has not been asked for yet');
    // A joining member can wait for the clocks to be set, since the cluster serves without it. Others start.
    if (intent !== 'prepare' || !isFutureDated(this.#installed, this.#deps.clock.wall()))
      return this.invalidReason;
    return {
      code: 'clock-offset',
      host,
      message: `the clock of ${host} is so far behind the server's that a certificate issued at ${this.#installed.issuedAt} counts as not valid yet`,
      hint: 'Set the clock that is wrong. The member then joins by itself.',
    };
  }

  async run(signal: AbortSignal, slowdown: () => number): Promise<void> {
    if (!this.#assignment().spec.pki) return;
    const { bus, clock } = this.#deps;
    const connected = new Notifier(clock);
    const stopListening = bus.onConnect(() => {
      this.#notBefore = 0;
      connected.notify();
    });
    while (!signal.aborted) {
      const next = connected.listen();
      await this.#refresh();
      const waitMs = Math.max(this.#dueInMs(), this.#notBefore - clock.now());
      // The loop also wakes before renewal is due, because files may be lost or the clock may jump.
      await next(Math.min(waitMs, TIMING.heartbeatMs * slowdown()), signal);
    }
    stopListening();
  }

  #isIncomplete(installed: InstalledCertificates): boolean {
    const { placement, predecessors = [] } = this.#assignment();
    const names = [this.#deps.machine.address, placement.address, ...predecessors.map(encodeNotice)];
    return !names.every((name) => installed.covers(name));
  }

  #dueInMs(): number {
    const { clock } = this.#deps;
    if (!this.#needed) return Infinity;
    const installed = this.#installed;
    if (!installed || this.#isIncomplete(installed) || startsTooLate(installed, clock.wall())) return 0;
    const graceMs = (this.#futureDatedSince ?? Infinity) + TIMING.futureDatedGraceMs - clock.now();
    return Math.min(graceMs, dueInMs(installed, clock.wall()));
  }

  #refresh(): Promise<void> {
    this.#refreshing ??= this.#renewIfDue().finally(() => {
      this.#refreshing = undefined;
    });
    return this.#refreshing;
  }

  async #renewIfDue(): Promise<void> {
    const { clock, random, log } = this.#deps;
    const { host, cluster } = this.#assignment();
    let reason: Reason | undefined;
    try {
      await this.load();
      if (this.#dueInMs() > 0) this.#failure = undefined;
      if (this.#dueInMs() > 0 || clock.now() < this.#notBefore) return;
      reason = await this.#renew();
    } catch (error) {
      reason =
        error instanceof BusError
          ? this.#pending(`no controller answers: ${error.message}`)
          : agentError(host, `cannot keep its member's certificates: ${errorMessage(error)}`);
    }
    if (reason) {
      const { since = clock.now(), failures = 0 } = this.#failure ?? {};
      if (reason.code !== this.#failure?.reason.code)
        log.warn({ cluster, code: reason.code }, reason.message);
      this.#failure = { reason, since, failures: failures + 1 };
      const maxMs = reason.code === 'clock-offset' ? TIMING.clockRecheckMs : TIMING.outageBackoff.maxMs;
      this.#notBefore = clock.now() + backoffMs({ ...TIMING.outageBackoff, maxMs }, failures + 1, random);
    } else {
      log.info({ cluster }, `certified until ${this.certificateExpiresAt}`);
      this.#failure = undefined;
      // A new certificate is already due if it arrived slowly, or if a clock is wrong, which may be fixed at any time.
      this.#staleRenewals = this.#dueInMs() > 0 ? 0 : this.#staleRenewals + 1;
      const maxMs =
        this.#installed && this.#isIncomplete(this.#installed) ? TIMING.recertifyMs : TIMING.clockRecheckMs;
      const waitMs = Math.min(maxMs, TIMING.recheckMs * 4 ** (this.#staleRenewals - 1));
      this.#notBefore = this.#staleRenewals > 0 ? clock.now() + waitMs : 0;
    }
    this.#onChange();
  }

  async #renew(): Promise<Reason | undefined> {
    const { bus, clock, machine } = this.#deps;
    const assignment = this.#assignment();
    const { host, cluster, member } = assignment;
    const publicKey = await machine.keyring.publicKey(assignment);
    const request: CertifyRequest = {
      cluster,
      member,
      publicKey,
      address: machine.address,
      agent: machine.agent,
    };
    const answer = parseBody(
      Answer,
      await bus.request(subjects.certify(host), request, TIMING.requestTimeoutMs),
    );
    const result = answer.ok ? answer.value : answer;
    if (result.ok) {
      const [installed, now] = [this.#installed, clock.wall()];
      const issuedAt = result.signedAt ?? now.toISOString();
      const expiresAt = new Date(Date.parse(issuedAt) + (assignment.spec.pki?.ttlMs ?? 0)).toISOString();
      if (installed && !isImprovement({ issuedAt, expiresAt }, installed, this.#isIncomplete(installed), now))
        return clocksDisagree(host, now, issuedAt);
      // The member may have retired in the meantime, and its key may have been discarded.
      if (this.#needed) await machine.keyring.install(assignment, result);
      await this.load();
      return undefined;
    }
    const { code, message } = result.error;
    if (code === 'log-unavailable' || code === 'busy') return this.#pending(message);
    return { ...result.error, host, message: `${host} is refused a certificate: ${message}` };
  }

  #pending(why: string): Reason {
    const { host } = this.#assignment();
    return {
      code: 'certificate-pending',
      host,
      message: `${host} waits for a certificate (${why})`,
      hint: 'It keeps asking. Check that a server with a controller runs, and that this host reaches the bus.',
    };
  }
}
