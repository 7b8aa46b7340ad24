import { setTimeout as delay } from 'node:timers/promises';
import { hasCode } from '../../../shared/contracts/errors.ts';
import {
  type ClusterView,
  type Quorate,
  QuorateError,
  type Receipt,
  type Snapshot,
} from '../../../shared/sdk/index.ts';
import type { Dice } from '../../sim/fakes/dice.ts';
import { CLUSTER, HOSTS } from './arena.ts';
import type { OperationRecord } from './history.ts';
import type { Run } from './run.ts';

const FEWEST_MEMBERS = 2;
/** With this many operations open, most new ones would be superseded before they had taken a step. */
const BUSY = 2;
const ROLLOUTS = ['restart', 'setting', 'bad setting', 'defrag', 'upgrade'];
/** With these codes the control plane cannot take a command just now, and a person would send it again. */
const OUTAGES = ['unreachable', 'server-disk-full', 'log-unwritable', 'log-unavailable'];
const RETRY_MS = 500;
const ENDINGS = { superseded: 'superseded', cancelled: 'superseded', 'rollout-failed': 'reverted' } as const;

interface Command {
  kind: string;
  text: string;
  send(quorate: Quorate, id: string, signal: AbortSignal): Promise<Receipt>;
}

const onCluster = (kind: string, verb: Parameters<Quorate['send']>[1], body = {}): Command => ({
  kind,
  text: [verb, ...Object.values(body).flat()].join(' '),
  send: (quorate, id, signal) => quorate.send(CLUSTER, verb, { ...body, id }, { signal }),
});

const onHost = (verb: 'drain' | 'undrain', host: string): Command => ({
  kind: verb,
  text: `${verb} ${host}`,
  send: (quorate, id, signal) => quorate.sendToHost(host, verb, { id }, { signal }),
});

interface OperatorView {
  view: ClusterView;
  drained: string[];
  silent: string[];
}

function chooseCommand(
  dice: Dice,
  { view, drained, silent }: OperatorView,
  past: OperationRecord[],
): Command | undefined {
  const members = [...new Set(view.members.filter(({ leaving }) => !leaving).map(({ host }) => host))];
  const others = HOSTS.filter((host) => !members.includes(host));
  // All members may be leaving, since the view shows a leaving member and not its successor on the same host.
  const member = dice.pick(members) ?? dice.pick(view.members).host;
  const other = dice.pick(others);
  const changeWeight = view.operations.length < BUSY ? 1 : 0.15;
  const rolling = past.find(({ kind, outcome }) => ROLLOUTS.includes(kind) && outcome === 'open');
  const restoring = past.some(({ kind, outcome }) => kind === 'restore' && outcome === 'open');
  const canRoll =
    !rolling &&
    !restoring &&
    view.failureTolerance > 0 &&
    ![...drained, ...silent].some((host) => members.includes(host));
  const rolloutWeight = canRoll ? 1 : 0.05;
  const commands = {
    add: () => onCluster('add', 'add', { hosts: [other] }),
    remove: () => onCluster('remove', 'remove', { hosts: [member] }),
    replace: () => onCluster('replace', 'replace', { old: member, new: other }),
    rebuild: () => onCluster('rebuild', 'replace', { old: member, new: member }),
    drain: () => onHost('drain', member),
    undrain: () => onHost('undrain', dice.pick(drained)),
    pause: () => onCluster('pause', 'pause'),
    resume: () => onCluster('resume', 'resume'),
    restart: () => onCluster('restart', 'restart'),
    setting: () => onCluster('setting', 'restart', { set: [`snapshot-count=${dice.pick([100, 10_000])}`] }),
    badSetting: () => onCluster('bad setting', 'restart', { set: ['snapshot-count=many'] }),
    defrag: () => onCluster('defrag', 'defrag'),
    snapshot: () => onCluster('snapshot', 'snapshot-save'),
    cancel: () => onCluster('cancel', 'cancel'),
    wait: () => undefined,
  };
  // These go first, so that even a short campaign runs them under faults.
  const untried = (['defrag', 'restart'] as const).find(
    (it) => !past.some(({ kind, outcome }) => kind === it && outcome !== 'refused'),
  );
  if (canRoll && untried) return commands[untried]();
  const kind = dice.weighted({
    add: other ? 4 * changeWeight : 0,
    remove: members.length > FEWEST_MEMBERS ? members.length * 0.7 * changeWeight : 0,
    replace: other ? 3 * changeWeight : 0,
    // With two voters, a rebuild removes one. If the other is killed before it has synced that commit, only a recovery
    // helps.
    rebuild:
      view.members.filter(({ stage, leaving }) => stage === 'voter' && !leaving).length > 2
        ? 2 * changeWeight
        : 0,
    drain: 2 * changeWeight,
    undrain: 8 * drained.length,
    pause: view.paused ? 0 : changeWeight,
    resume: view.paused ? 20 : 0,
    restart: 2 * rolloutWeight,
    setting: 2 * rolloutWeight,
    badSetting: 1.5 * rolloutWeight,
    defrag: 3 * rolloutWeight,
    snapshot: 2 * changeWeight,
    // A member that is starting on a bad setting would be left on it, until a person restarts the cluster.
    cancel: rolling && rolling.kind !== 'bad setting' ? 0.5 : 0,
    wait: 3,
  });
  return commands[kind]();
}

/** Sends random commands through the SDK, one at a time, and follows each to its end. */
export class Operator {
  readonly #run: Run;
  readonly #dice: Dice;
  readonly #quorate: Quorate;

  constructor(run: Run, dice: Dice) {
    this.#run = run;
    this.#dice = dice;
    this.#quorate = run.arena.site.quorate;
  }

  async workWhile(going: () => boolean) {
    const { signal, history } = this.#run;
    while (going()) {
      const command = chooseCommand(this.#dice, await this.#look(), history.operations);
      if (command) await this.#send(command);
      await delay(this.#dice.between(200, 1500), undefined, { signal });
    }
  }

  /**
   * Asks for a restore of all that has been written so far: by turns of a point in time, and of a new snapshot. Returns a
   * function that sends the command until it is accepted, so that the point is built under faults too.
   */
  async prepareRestore() {
    const { signal, history } = this.#run;
    const { incarnation } = await this.until(({ snapshots }) => snapshots.changes === 'saving');
    const earlier = history.operations.filter(
      ({ kind, outcome }) => kind === 'restore' && outcome !== 'refused',
    );
    const saved = await this.#throughOutages(() => this.#quorate.snapshots.save(CLUSTER, { signal }));
    const from =
      earlier.length % 2 === 0 ? { toRevision: await this.#findPointAfter(saved) } : { snapshot: saved.id };
    const command = onCluster('restore', 'restore', { ...from, confirm: incarnation, acceptRewind: true });
    return () => this.#insist(() => ({ ...command, text: `restore ${Object.entries(from)[0].join(' ')}` }));
  }

  /** Waits for a saved change that is later than a snapshot, so that restoring it has something to replay. */
  async #findPointAfter({ lastRevision }: Snapshot) {
    const { signal } = this.#run;
    for (;;) {
      const [{ to }] = await this.#throughOutages(() => this.#quorate.snapshots.ranges(CLUSTER, { signal }));
      if (to.revision > lastRevision) return to.revision;
      await this.#pause(100);
    }
  }

  beginSave() {
    return this.#insist(() => onCluster('snapshot', 'snapshot-save'));
  }

  beginUpgrade(to: string) {
    return this.#insist(() => onCluster('upgrade', 'upgrade', { to }));
  }

  /** Runs the upgrade again once all else has ended. That changes nothing if the first has got through. */
  async completeUpgrade(to: string) {
    await this.until(({ settled }) => settled);
    await this.ending(await this.#insist(() => onCluster('upgrade', 'upgrade', { to, allowDowntime: true })));
  }

  /** A recovery is refused for the first seconds, in which the loss of the quorum could be an election. */
  async beginRecovery() {
    const { view } = await this.#look();
    const body = { confirm: view.incarnation, acceptRewind: true };
    await this.until(({ available }) => available === false);
    return this.#insist(() => ({ ...onCluster('recover', 'recover', body), text: 'recover' }));
  }

  /** A release is refused while an agent does not answer, or the cluster is not seen to be settled. */
  release() {
    let exportSeq: number | undefined;
    const send: Command['send'] = async (quorate, id, signal) => {
      // A release whose answer was lost is sent again as it was.
      exportSeq ??= (await quorate.send(CLUSTER, 'export', {}, { signal })).seq;
      return quorate.send(CLUSTER, 'release', { id, exportSeq }, { signal });
    };
    return this.#insist(() => {
      exportSeq = undefined;
      return { kind: 'release', text: 'release', send };
    });
  }

  async growTo(size: number) {
    const { hosts } = (await this.#look()).view;
    const more = HOSTS.filter((host) => !hosts.includes(host)).slice(0, Math.max(0, size - hosts.length));
    if (more.length > 0)
      await this.ending(await this.#insist(() => onCluster('add', 'add', { hosts: more })));
  }

  async ending(record: OperationRecord) {
    while (record.outcome === 'open') await this.#pause(100);
  }

  async until(holds: (view: ClusterView) => unknown) {
    for (;;) {
      const { view } = await this.#look();
      if (holds(view)) return view;
      await this.#pause(100);
    }
  }

  #pause(ms = RETRY_MS) {
    return delay(ms, undefined, { signal: this.#run.signal });
  }

  /** Sends a command until it is accepted. */
  async #insist(command: () => Command) {
    for (;;) {
      const record = await this.#send(command());
      if (record.outcome !== 'refused') return record;
      await this.#pause(2 * RETRY_MS);
    }
  }

  /** Resumes the cluster and undrains its hosts, which only a person can do. */
  async letGo() {
    const { view, drained } = await this.#look();
    if (view.paused) await this.#send(onCluster('resume', 'resume'));
    for (const host of drained) await this.#send(onHost('undrain', host));
  }

  #look(): Promise<OperatorView> {
    const { signal } = this.#run;
    return this.#throughOutages(async () => {
      const [view, hosts] = await Promise.all([
        this.#quorate.cluster(CLUSTER, { signal }),
        this.#quorate.hosts({ signal }),
      ]);
      // If a controller died halfway through a drain, only the host or only its member may be marked as drained.
      const isDrained = (name: string) =>
        hosts.some((it) => it.name === name && it.drained) ||
        view.members.some((it) => it.host === name && it.drained);
      const silent = hosts.filter(({ online }) => !online).map(({ name }) => name);
      return { view, drained: HOSTS.filter(isDrained), silent };
    });
  }

  async #throughOutages<T>(call: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await call();
      } catch (error) {
        if (!OUTAGES.some((code) => hasCode(error, code))) throw error;
        await this.#pause();
      }
    }
  }

  async #send({ kind, text, send }: Command) {
    const { history, signal, say, abort } = this.#run;
    const record: OperationRecord = { kind, text, outcome: 'open' };
    const topic = `operation ${history.operations.push(record)}`;
    const end = (outcome: OperationRecord['outcome'], error?: unknown) => {
      if (error && !(error instanceof QuorateError)) throw error;
      const detail = error instanceof QuorateError ? error.message : undefined;
      Object.assign(record, { outcome, detail });
      say(topic, `${text}: ${outcome}${detail ? ` (${detail})` : ''}`);
    };
    say(topic, text);
    // Every attempt has the same id, so that a command whose answer was lost counts once.
    const id = this.#dice.id();
    try {
      const receipt = await this.#throughOutages(() => send(this.#quorate, id, signal));
      receipt
        .wait({ signal })
        .then(
          () => end('done'),
          (error) => end(ENDINGS[error.code] ?? 'failed', error),
        )
        .catch(abort);
    } catch (error) {
      end('refused', error);
    }
    return record;
  }
}
