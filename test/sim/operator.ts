import { hasCode, QuorateError } from '../../shared/contracts/errors.ts';
import type { ClusterView } from '../../shared/contracts/views.ts';
import type { Receipt } from '../../shared/sdk/client.ts';
import { anySchedule, dayTwoCommand, importSnapshot, type Theme } from './day-two.ts';
import { MODEL_KEY } from './fakes/signer.ts';
import { onLog } from './judges/truth.ts';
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
export interface OperatorWatcher {
  sending?(command: Command): void;
  accepted?(command: Command, receipt: Receipt): void;
  done?(command: Command, receipt: Receipt): void;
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
  /** The sizes of cluster that it picks from. */
  founders = [3];
  /** What it says about TLS when it forms one. */
  security: object = { tls: 'off' };
  /** With one, most of its commands look after a running cluster. */
  theme: Theme | undefined;
  sent = 0;
  /** Whether it follows an operation from its start, which is a quarter of a run's work, or asks once it has ended. */
  attentive = true;
  /** The calls that are put off until an operation has ended. */
  readonly #putOff = new Map<() => void, string>();
  readonly #ended = new Set<string>();
  #hasAdopted = false;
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
    const command = { target, verb, body, sentAt: time.now, by };
    const what = `${verb} ${target} ${JSON.stringify(body)}`;
    this.#world.note('operator', what);
    for (const watcher of this.watchers) watcher.sending?.(command);
    const method = HOST_VERBS.includes(verb) ? 'sendToHost' : 'send';
    const receipt = await this.#attempt(what, () =>
      quorate[method](target, verb as never, { by, ...body } as never),
    );
    if (receipt) for (const watcher of this.watchers) watcher.accepted?.(command, receipt);
    if (receipt && !receipt.done) void this.#attempt(what, () => this.#follow(command, receipt));
    return receipt;
  }

  async #follow(command: Command, receipt: Receipt) {
    this.awaited.add(command);
    try {
      if (!this.attentive && !this.#ended.has(receipt.operation))
        await new Promise<void>((ask) => this.#putOff.set(ask, receipt.operation));
      await receipt.wait();
      this.#world.note('operator', `done: ${command.verb} ${command.target}`);
      for (const watcher of this.watchers) watcher.done?.(command, receipt);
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

  /** Sends a command of a theme's. Most are over in a moment, which a `cancel` at a random time would miss. */
  async lookAfter(cluster: string, verb: string, body: Command['body']) {
    const { dice, time } = this.#world;
    if (verb === 'release') {
      const exported = await this.send(cluster, 'export');
      return exported && this.send(cluster, verb, { exportedAt: exported.seq });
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
      const { verb, body } = dayTwoCommand(this.#world, this.theme, view);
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
        return this.send(cluster, verb, { name: 'app', publicKey: MODEL_KEY });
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
      const reasons = [
        ...hosts
          .flatMap(({ warnings }) => warnings)
          .filter(
            ({ message }) => message.includes(` of ${cluster} `) || message.includes(` in ${cluster} `),
          ),
        ...reasonsIn(view),
      ];
      const withCode = (code: string) => reasons.filter((reason) => reason.code === code);
      if (withCode('log-behind').length > 0) {
        await this.#adopt(cluster);
        continue;
      }
      // While the log did not know of one cluster, another may have been given its ports.
      const clash = this.#hasAdopted && this.clusters.length > 1 ? ['port-busy'] : [];
      const stillborn = !view?.available && clash.flatMap(withCode).length > 0;
      const deserted =
        ['unknown', 'forming'].includes(view?.health) &&
        (withCode('member-retired').length > 0 ||
          withCode('name-taken').some(({ hint }) => hint.includes(`destroy ${cluster}`)));
      const dataless = ({ id }) =>
        ![...this.#world.hosts.values()].some(({ volume }) =>
          [...volume.values()].some(({ wal }) => wal?.memberId === id),
        );
      const neverServed = () =>
        this.#world.network.groups.get(view.clusterId)?.history.every(({ inTouch }) => inTouch.length === 0);
      if (((deserted || stillborn) && view.members.every(dataless)) || (stillborn && neverServed()))
        await this.send(cluster, 'destroy', { confirm: view.incarnation });
      if (view?.summary.includes('NOSPACE') && !view.operation)
        await this.send(cluster, 'defrag', { compact: true, allowDowntime: view.members.length < 3 });
      if (this.theme && withCode('needs-recovery').length > 0)
        await this.send(cluster, 'recover', { confirm: view.incarnation });
      // The cluster has shrunk under a rollout, and can no longer spare a member.
      if (
        view?.members.length < 3 &&
        withCode('quorum-at-risk').some(({ hint }) => hint.includes('--allow-downtime'))
      )
        await this.send(cluster, 'cancel');
      if (view?.paused) await this.send(cluster, 'resume');
      for (const { code, host } of ['repairs-limited', 'drift-missing-member', 'member-retired', ...clash]
        .flatMap(withCode)
        .slice(0, 1)) {
        // A cluster with no quorum cannot replace its member, so the one that has its ports must give way.
        const rival = this.clusters.find((other) => other !== cluster);
        const yielding = code === 'port-busy' && !view.available ? rival : cluster;
        await this.send(yielding, 'replace', { old: host, new: host });
      }
      for (const { hint } of withCode('drift-foreign-member').slice(0, 1))
        this.#removeByHand(view.clusterId, hint.split(' ').at(-1));
      for (const { host } of view?.members.filter(({ drained }) => drained) ?? [])
        await this.send(host, 'undrain');
    }
    for (const { name } of hosts.filter(({ drained }) => drained)) await this.send(name, 'undrain');
  }

  async #adopt(cluster: string) {
    this.#hasAdopted = true;
    if (await this.send(cluster, 'adopt')) return;
    const held = [...this.#world.hosts.values()].flatMap(({ records }) => [...records.values()]);
    const twin = held.find(
      ({ assignment, retired }) => assignment.cluster === cluster && assignment.identity && !retired,
    );
    if (twin) await this.send(cluster, 'adopt', { keep: twin.assignment.identity.clusterId });
  }

  #removeByHand(clusterId: string, id: string) {
    const group = this.#world.network.groups.get(clusterId);
    if (group?.leader)
      this.#world.note('operator', `etcdctl member remove ${id}: ${group.remove(group.leader, id) ?? 'ok'}`);
  }
}

/** Every reason that a view gives, wherever it gives it. */
export const reasonsIn = (view: ClusterView | null | undefined) =>
  view
    ? [
        ...view.warnings,
        ...view.operations.flatMap(({ waitingFor }) => waitingFor),
        ...view.members.flatMap(({ reason }) => reason ?? []),
      ]
    : [];
