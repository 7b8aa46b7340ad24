import { hasCode, QuorateError } from '../../shared/contracts/errors.ts';
import type { ClusterView, OperationView } from '../../shared/contracts/views.ts';
import type { Receipt } from '../../shared/sdk/options.ts';
import { modelKey } from './fakes/signer.ts';
import { followHints } from './hints.ts';
import { onLog } from './judges/truth.ts';
import { anySchedule, importSnapshot, maintenanceCommand, type Theme } from './maintenance.ts';
import type { World } from './world.ts';

export interface Command {
  target: string;
  verb: string;
  body: { hosts?: string[]; old?: string; new?: string; allowDowntime?: boolean; [more: string]: unknown };
  sentAt: number;
  /** Differs for each command, so that its decision can be found in the log. */
  by: string;
}

/** What the operator lets the judges see. */
interface OperatorWatcher {
  sending?(command: Command): void;
  accepted?(command: Command, receipt: Receipt): void;
  done?(command: Command, receipt: Receipt, operation: OperationView): void;
  failed?(command: Command, error: QuorateError): void;
  passed?(cluster: string, conditions: string[], askedAt: number, view: ClusterView): void;
}

const HOST_VERBS = ['drain', 'undrain'];

/** A person at the SDK: gives random commands and gates in the storm, and follows Quorate's hints afterwards. */
export class Operator {
  readonly clusters: string[];
  readonly watchers: OperatorWatcher[] = [];
  /** Operations that were accepted and have not ended yet. */
  readonly awaited = new Set<Command>();
  /** Commands that have no answer yet, and so may still take effect. */
  readonly unanswered = new Set<Command>();
  /** The sizes of cluster that it picks from. */
  founders = [3];
  /** What it says about TLS when it forms one. */
  security: object = { tls: 'off' };
  /** With one, most of its commands look after a running cluster. */
  theme: Theme | undefined;
  sent = 0;
  /** The verbs that it has sent. */
  readonly used = new Set<string>();
  /** Whether it follows an operation from its start, which is a quarter of a run's work, or asks once it has ended. */
  attentive = true;
  /** The calls that are put off until an operation has ended. */
  readonly #putOff = new Map<() => void, string>();
  readonly #ended = new Set<string>();
  readonly #world: World;

  constructor(world: World, clusters: string[]) {
    this.#world = world;
    this.clusters = clusters;
    onLog(world, ({ events = [] }) => {
      for (const { type, operation } of events)
        if (/^operation\.(done|superseded|failed)$/.test(type)) this.#ended.add(operation);
      this.#lookAgain((operation) => this.#ended.has(operation));
    });
  }

  #lookAgain(due: (operation: string) => boolean) {
    for (const [ask, operation] of this.#putOff) if (due(operation) && this.#putOff.delete(ask)) ask();
  }

  /** Runs a call to its end. Only refusals and outages may come of it. */
  async #attempt<T>(what: string, call: () => Promise<T>): Promise<T | undefined> {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof QuorateError) || ['internal', 'answer-unreadable'].includes(error.code)) {
        this.#world.violate('no service dies', `${what}: ${error.stack}`);
      }
      this.#world.note('operator', `${what}: ${error.code} (${error.message})`);
      return undefined;
    }
  }

  /** Sends a command, and resolves once it is answered. Its operation is then followed in the background. */
  async send(target: string, verb: string, body: Command['body'] = {}) {
    const { quorate, time } = this.#world;
    const by = `operator ${++this.sent}`;
    this.used.add(verb);
    const command = { target, verb, body, sentAt: time.now, by };
    const what = `${verb} ${target} ${JSON.stringify(body)}`;
    this.#world.note('operator', what);
    for (const watcher of this.watchers) watcher.sending?.(command);
    const method = HOST_VERBS.includes(verb) ? 'sendToHost' : 'send';
    this.unanswered.add(command);
    const receipt = await this.#attempt(what, () =>
      quorate[method](target, verb as never, { by, ...body } as never),
    );
    this.unanswered.delete(command);
    if (receipt) for (const watcher of this.watchers) watcher.accepted?.(command, receipt);
    if (receipt && !receipt.done) void this.#attempt(what, () => this.#follow(command, receipt));
    return receipt;
  }

  async #follow(command: Command, receipt: Receipt) {
    this.awaited.add(command);
    try {
      if (!this.attentive && !this.#ended.has(receipt.operation))
        await new Promise<void>((ask) => this.#putOff.set(ask, receipt.operation));
      const operation = await receipt.wait();
      this.#world.note('operator', `done: ${command.verb} ${command.target}`);
      for (const watcher of this.watchers) watcher.done?.(command, receipt, operation);
    } catch (error) {
      if (error instanceof QuorateError)
        for (const watcher of this.watchers) watcher.failed?.(command, error);
      throw error;
    } finally {
      this.awaited.delete(command);
    }
  }

  async gate(cluster: string, conditions: string[], timeoutMs: number) {
    const { quorate, time } = this.#world;
    const askedAt = time.now;
    const what = `wait ${cluster} for ${conditions.join(' ')}`;
    this.#world.note('operator', what);
    const view = await this.#attempt(what, () => quorate.wait(cluster, conditions, { timeoutMs }));
    if (!view) return;
    this.#world.note('operator', `passed: ${what}`);
    for (const watcher of this.watchers) watcher.passed?.(cluster, conditions, askedAt, view);
  }

  view(cluster: string) {
    return this.#world.quorate
      .cluster(cluster)
      .catch((error) =>
        hasCode(error, 'unknown-cluster') || hasCode(error, 'log-behind') ? null : undefined,
      );
  }

  form(cluster: string) {
    const { dice, hosts: all } = this.#world;
    const hosts = dice.some([...all.keys()], dice.pick(this.founders));
    const witnesses = hosts.length > 1 && dice.chance(0.2) ? [hosts[0]] : [];
    const snapshots = this.theme && dice.chance(0.3) ? anySchedule(dice) : undefined;
    const fromSnapshot = this.theme && dice.chance(0.2) ? importSnapshot(this.#world, cluster) : undefined;
    const body = { hosts, witnesses, awaitHosts: true, snapshots, fromSnapshot };
    return this.send(cluster, 'form', { ...body, ...this.security });
  }

  /** Renews the certificate of a cluster's application as `cert issue` does, with a new key if its own is revoked. */
  async renew(cluster: string) {
    const { certificates = [] } = (await this.view(cluster)) ?? {};
    const publicKey = modelKey(certificates.at(-1)?.key ?? this.#world.dice.id());
    const { issued } =
      (await this.send(cluster, 'cert-issue', { name: 'app', publicKey, willConfirm: true })) ?? {};
    return (
      issued &&
      this.send(cluster, 'cert-confirm', { name: 'app', serial: JSON.parse(issued.certificate).serial })
    );
  }

  /** Sends a command of a theme's. Most are over in a moment, which a `cancel` at a random time would miss. */
  async lookAfter(cluster: string, verb: string, body: Command['body']) {
    const { dice, time } = this.#world;
    if (verb === 'cert-issue') return this.renew(cluster);
    if (verb === 'release') {
      const exported = await this.send(cluster, 'export');
      return exported && this.send(cluster, verb, { exportSeq: exported.seq });
    }
    const receipt = await this.send(cluster, verb, body);
    if (receipt && !receipt.done && dice.chance(0.12))
      time.after(dice.between(0, dice.pick([30, 300])), () => this.send(cluster, 'cancel'));
    return receipt;
  }

  /** One random command or gate, mostly a sensible one. */
  async act() {
    const { dice, hosts } = this.#world;
    const cluster = dice.pick(this.clusters);
    const view = await this.view(cluster);
    if (view === null) return this.form(cluster);
    if (view && this.theme && dice.chance(view.operation ? 0.4 : 0.85)) {
      const { verb, body } = maintenanceCommand(this.#world, this.theme, view);
      return this.lookAfter(cluster, verb, body);
    }
    const inside = view?.members.map(({ host }) => host) ?? [];
    const outside = [...hosts.keys()].filter((host) => !inside.includes(host));
    const from = (likely: string[]) =>
      dice.pick(likely.length > 0 && dice.chance(0.9) ? likely : [...hosts.keys()]);
    const verb = dice.weighted({
      add: 4,
      remove: 3,
      replace: 4,
      rebuild: 1,
      pause: 0.5,
      resume: view?.paused ? 8 : 0,
      drain: 1.5,
      undrain: 1.5,
      destroy: 0.3,
      gate: 4,
      'cert-issue': view?.tls === 'on' ? 0.7 : 0,
      'cert-forget': view?.tls === 'on' ? 0.3 : 0,
    });
    switch (verb) {
      case 'add':
      case 'remove': {
        const some = new Set(
          Array.from({ length: dice.pick([1, 1, 2]) }, () => from(verb === 'add' ? outside : inside)),
        );
        return this.send(
          cluster,
          verb,
          verb === 'add' ? { hosts: [...some], awaitHosts: true } : { hosts: [...some] },
        );
      }
      case 'replace':
      case 'rebuild': {
        const old = from(inside);
        return this.send(cluster, 'replace', {
          old,
          new: verb === 'rebuild' ? old : from(outside),
          awaitHosts: true,
        });
      }
      case 'drain':
        return this.send(from(inside), verb);
      case 'undrain':
        return this.send(
          from(view?.members.filter(({ drained }) => drained).map(({ host }) => host) ?? []),
          verb,
        );
      case 'destroy':
        return view && this.send(cluster, verb, { confirm: view.incarnation });
      case 'cert-issue':
        return this.renew(cluster);
      case 'cert-forget':
        return this.send(cluster, verb, { name: 'app' });
      case 'gate': {
        const staying = view?.members.filter(({ leaving }) => !leaving).map(({ host }) => host) ?? [];
        const count = Math.max(1, staying.length);
        const conditions = [
          'available',
          'healthy',
          'settled',
          `voters=${count}`,
          `members=${count}`,
          `hosts=${staying.join(',') || 'a'}`,
          `member/${from(inside)}=${dice.pick(['voter', 'removed'])}`,
        ];
        return this.gate(cluster, dice.some(conditions, dice.pick([1, 1, 2])), dice.between(0, 12_000));
      }
      default:
        return this.send(cluster, verb);
    }
  }

  /** Undoes what the operator's own commands hold up, and does what Quorate's hints ask of a person. */
  async tidy() {
    const hosts = (await this.#attempt('hosts', () => this.#world.quorate.hosts())) ?? [];
    for (const cluster of this.clusters) {
      const view = await this.view(cluster);
      // The log may have lost an operation, which then never ends there.
      if (!view?.operation) this.#lookAgain(() => true);
      await followHints(this.#world, this, { cluster, view, hosts });
    }
    for (const { name } of hosts.filter(({ drained }) => drained)) await this.send(name, 'undrain');
  }
}
