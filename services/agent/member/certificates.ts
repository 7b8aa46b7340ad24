import { BusError } from '../../../shared/bus/bus.ts';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { errorMessage, type Reason } from '../../../shared/contracts/errors.ts';
import { lacksCaKey } from '../../../shared/contracts/import.ts';
import { encodeNotice } from '../../../shared/contracts/predecessors.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { dueInMs, isFutureDated } from '../../../shared/domain/model/certificates.ts';
import { needsNewKey } from '../../../shared/domain/model/pki.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import { backoffMs } from '../../../shared/runtime/random.ts';
import { agentError } from '../agent-error.ts';
import type { AgentDeps } from '../deps.ts';
import type { InstalledCertificates } from '../ports.ts';
import { isSeeded } from '../snapshots/restorer.ts';
import { type Certified, certificatePending, requestCertificates } from './certify.ts';
import { isFinal } from './record.ts';
import { clocksDisagree, explainInvalid, isImprovement, startsTooLate } from './renewal.ts';

/**
 * Keeps a member's TLS files up to date. etcd rereads its certificates and the revocation list for each connection, so
 * only new CAs and a new key wait for a restart.
 */
export class MemberCertificateManager {
  readonly #deps: AgentDeps;
  readonly #assignment: () => Assignment;
  readonly #onChange: () => void;
  readonly #wake: Notifier;
  /** Lets only one task at a time fetch or write the files. */
  readonly #mutex = new KeyedMutex();
  #installed: InstalledCertificates | undefined;
  #wasInstalled = false;
  /** The certificates that an imported member had, for as long as it serves them. */
  #inherited: { expiresAt: string } | undefined;
  /** The newest revision that a controller has named, which the stored assignment may not have yet. */
  #expected = 0;
  /** A server of the first release gives no revisions, so files without one are as good as it gets. */
  #serverHasRevisions = true;
  /** Certificates for a new key, fetched while etcd still runs, so that its restart need not wait for a controller. */
  #forNewKey: Certified | undefined;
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
    this.#wake = new Notifier(deps.clock);
  }

  get certificateExpiresAt(): string | undefined {
    return this.#inherited?.expiresAt ?? (this.#assignment().spec.pki && this.#installed?.expiresAt);
  }

  get revisions(): InstalledCertificates['revisions'] {
    return this.#needed ? this.#installed?.revisions : undefined;
  }

  /** Notes that the cluster's `Pki` has reached this revision, so that the files are fetched at once if they are older. */
  expect(revision = 0): void {
    if (revision <= this.#expected) return;
    this.#expected = revision;
    this.#notBefore = 0;
    this.#wake.notify();
  }

  /** Whether the agent has had the certificates that it needs to connect to the cluster's ports. */
  get canDial(): boolean {
    return this.#wasInstalled || this.#inherited !== undefined || !this.#assignment().placement.tls;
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
    const { host, placement } = this.#assignment();
    if (!installed || !this.#needed || !placement.tls) return undefined;
    return explainInvalid(host, installed, this.#deps.clock.wall(), this.#failure?.reason);
  }

  /** Warns of a renewal that has been failing for longer than a restart of the control plane takes. */
  warnings(): Reason[] {
    const failure = this.#needed ? this.#failure : undefined;
    return failure && this.#deps.clock.now() - failure.since > TIMING.silenceMs ? [failure.reason] : [];
  }

  /** Reads the certificates from disk, and makes no request. */
  async load(): Promise<void> {
    const { machine, clock } = this.#deps;
    const assignment = this.#assignment();
    if (assignment.spec.imported && !isFinal(assignment.intent))
      this.#inherited = await machine.keyring.loadInherited(assignment);
    if (this.#needed) this.#installed = await machine.keyring.load(assignment);
    this.#wasInstalled ||= this.#installed !== undefined;
    const isAhead = this.#installed !== undefined && isFutureDated(this.#installed, clock.wall());
    this.#futureDatedSince = isAhead ? (this.#futureDatedSince ?? clock.now()) : undefined;
  }

  /** Returns why the member must not start with the files that it can get. Call it only while its etcd is stopped. */
  async checkStart(): Promise<Reason | undefined> {
    await this.#update(async () => {
      await this.#fetchForNewKey();
      const certified = this.#needsNewKey ? this.#forNewKey : undefined;
      this.#forNewKey = undefined;
      return certified && this.#install(certified);
    });
    return this.#checkUsable();
  }

  /** Returns why a running etcd would not start again. It also prepares a new key for that start, if one is due. */
  async checkRestart(): Promise<Reason | undefined> {
    await this.#update(() => this.#fetchForNewKey());
    return this.#checkUsable();
  }

  /** Returns why a restart now would leave the member with old files or an old key. Call {@link checkRestart} first. */
  checkCurrent(): Reason | undefined {
    if (this.revisions && !this.#isOutdated && (!this.#needsNewKey || this.#forNewKey)) return undefined;
    return (
      this.#failure?.reason ?? certificatePending(this.#assignment().host, 'its new files have yet to arrive')
    );
  }

  /** One that is only due will do, and so will an old revocation list: etcd must start with no bus. */
  #checkUsable(): Reason | undefined {
    const { host, intent, placement } = this.#assignment();
    if (!this.#needed || !placement.tls) return undefined;
    if (!this.#installed)
      return this.#failure?.reason ?? certificatePending(host, 'it has not been asked for yet');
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
    const { bus, clock } = this.#deps;
    const stopListening = bus.onConnect(() => {
      this.#notBefore = 0;
      this.#wake.notify();
    });
    while (!signal.aborted) {
      const next = this.#wake.listen();
      await this.#update();
      const waitMs = Math.max(this.#dueInMs(), this.#notBefore - clock.now());
      // The loop also wakes before renewal is due, because files may be lost or the clock may jump.
      await next(Math.min(waitMs, TIMING.heartbeatMs * slowdown()), signal);
    }
    stopListening();
  }

  get #isOutdated(): boolean {
    const { revisions } = this;
    const wanted = Math.max(this.#expected, this.#assignment().spec.pki?.revision ?? 0);
    return revisions ? revisions.installed < wanted : this.#serverHasRevisions;
  }

  get #needsNewKey(): boolean {
    const { pki } = this.#assignment().spec;
    return pki !== undefined && this.revisions !== undefined && needsNewKey(pki, this.revisions.key);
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
    if (
      !installed ||
      this.#isOutdated ||
      this.#isIncomplete(installed) ||
      startsTooLate(installed, clock.wall())
    )
      return 0;
    const graceMs = (this.#futureDatedSince ?? Infinity) + TIMING.futureDatedGraceMs - clock.now();
    return Math.min(graceMs, dueInMs(installed, clock.wall()));
  }

  /** Renews the files if that is due, and then runs `more`. A failure of either is noted, and delays the next attempt. */
  async #update(more?: () => Promise<Reason | undefined>): Promise<void> {
    const { host, spec } = this.#assignment();
    if (!this.#needed && !lacksCaKey(spec)) return;
    await this.#mutex.run('files', async () => {
      const reason = await this.#renewIfDue()
        .then((failure) => failure ?? more?.())
        .catch((error) =>
          error instanceof BusError
            ? certificatePending(host, `no controller answers: ${error.message}`)
            : agentError(host, `cannot keep its member's certificates: ${errorMessage(error)}`),
        );
      if (reason) this.#noteFailure(reason);
    });
  }

  #noteFailure(reason: Reason): void {
    const { clock, random, log } = this.#deps;
    const { since = clock.now(), failures = 0 } = this.#failure ?? {};
    if (reason.code !== this.#failure?.reason.code)
      log.warn({ cluster: this.#assignment().cluster, code: reason.code }, reason.message);
    this.#failure = { reason, since, failures: failures + 1 };
    const maxMs = reason.code === 'clock-offset' ? TIMING.clockRecheckMs : TIMING.outageBackoff.maxMs;
    this.#notBefore = clock.now() + backoffMs({ ...TIMING.outageBackoff, maxMs }, failures + 1, random);
    this.#onChange();
  }

  async #renewIfDue(): Promise<Reason | undefined> {
    const { clock } = this.#deps;
    await this.load();
    if (this.#dueInMs() > 0 && clock.now() >= this.#notBefore) this.#failure = undefined;
    if (this.#dueInMs() > 0 || clock.now() < this.#notBefore) return undefined;
    const certified = await requestCertificates(this.#assignment(), 'current', this.#deps);
    return 'issued' in certified ? this.#install(certified) : certified;
  }

  async #fetchForNewKey(): Promise<Reason | undefined> {
    if (this.#forNewKey?.issued.revision !== this.revisions?.installed) this.#forNewKey = undefined;
    if (!this.#needsNewKey || this.#forNewKey || this.#deps.clock.now() < this.#notBefore) return undefined;
    const certified = await requestCertificates(this.#assignment(), 'new', this.#deps);
    if (!('issued' in certified)) return certified;
    this.#forNewKey = certified;
    return undefined;
  }

  async #install({ publicKey, issued }: Certified): Promise<Reason | undefined> {
    const { clock, machine, log } = this.#deps;
    const assignment = this.#assignment();
    const { host, cluster, spec } = assignment;
    const [installed, now] = [this.#installed, clock.wall()];
    const issuedAt = issued.signedAt ?? now.toISOString();
    const expiresAt = new Date(Date.parse(issuedAt) + (spec.pki?.ttlMs ?? 0)).toISOString();
    const isLacking = installed && (this.#isOutdated || this.#needsNewKey || this.#isIncomplete(installed));
    if (installed && !isImprovement({ issuedAt, expiresAt }, installed, Boolean(isLacking), now))
      return clocksDisagree(host, now, issuedAt);
    this.#serverHasRevisions = issued.revision !== undefined;
    // The member may have retired in the meantime, and its key may have been discarded.
    if (this.#needed) await machine.keyring.install(assignment, publicKey, issued);
    this.#forNewKey = undefined;
    await this.load();
    log.info({ cluster }, `certified until ${this.certificateExpiresAt}`);
    this.#failure = undefined;
    // A new certificate is already due if it arrived slowly, or if a clock is wrong, which may be fixed at any time.
    this.#staleRenewals = this.#dueInMs() > 0 ? 0 : this.#staleRenewals + 1;
    const maxMs =
      this.#installed && this.#isIncomplete(this.#installed) ? TIMING.recertifyMs : TIMING.clockRecheckMs;
    const waitMs = Math.min(maxMs, TIMING.recheckMs * 4 ** (this.#staleRenewals - 1));
    this.#notBefore = this.#staleRenewals > 0 ? clock.now() + waitMs : 0;
    this.#onChange();
    return undefined;
  }
}
