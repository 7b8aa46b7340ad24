import { setTimeout as delay } from 'node:timers/promises';
import { hasCode } from '../../shared/contracts/errors.ts';
import { type ClusterView, type Quorate, QuorateError, type Receipt } from '../../shared/sdk/index.ts';
import type { Dice } from '../sim/fakes/dice.ts';
import { CLUSTER, HOSTS } from './arena.ts';
import type { OperationRecord } from './history.ts';
import type { Run } from './run.ts';

const FEWEST_MEMBERS = 2;
/** With this many open, most would be superseded before they had taken a step. */
const BUSY = 2;
const ROLLOUTS = ['restart', 'setting', 'bad setting', 'defrag'];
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

interface Outlook {
  view: ClusterView;
  drained: string[];
  silent: string[];
}

function choose(
  dice: Dice,
  { view, drained, silent }: Outlook,
  past: OperationRecord[],
): Command | undefined {
  const members = [...new Set(view.members.filter(({ leaving }) => !leaving).map(({ host }) => host))];
  const others = HOSTS.filter((host) => !members.includes(host));
  // All may be leaving, since the view hides a successor behind the member that it follows on the same host.
  const member = dice.pick(members) ?? dice.pick(view.members).host;
  const other = dice.pick(others);
  const eagerness = view.operations.length < BUSY ? 1 : 0.15;
  const rolling = past.find(({ kind, outcome }) => ROLLOUTS.includes(kind) && outcome === 'open');
  const canRoll =
    !rolling && view.failureTolerance > 0 && ![...drained, ...silent].some((host) => members.includes(host));
  const keenness = canRoll ? 1 : 0.05;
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
  if (canRoll && !past.some(({ kind, outcome }) => kind === 'defrag' && outcome !== 'refused'))
    return commands.defrag();
  const kind = dice.weighted({
    add: other ? 4 * eagerness : 0,
    remove: members.length > FEWEST_MEMBERS ? members.length * 0.7 * eagerness : 0,
    replace: other ? 3 * eagerness : 0,
    rebuild: 2 * eagerness,
    drain: 2 * eagerness,
    undrain: 8 * drained.length,
    pause: view.paused ? 0 : eagerness,
    resume: view.paused ? 20 : 0,
    restart: 2 * keenness,
    setting: 2 * keenness,
    badSetting: 1.5 * keenness,
    defrag: 3 * keenness,
    snapshot: 2 * eagerness,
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

  /** So that even a short campaign has these under faults. A defrag follows at the first chance. */
  async begin() {
    await this.#send(onCluster('snapshot', 'snapshot-save'));
    await this.#send(onCluster('restart', 'restart'));
  }

  async workWhile(going: () => boolean) {
    const { signal, history } = this.#run;
    while (going()) {
      const command = choose(this.#dice, await this.#look(), history.operations);
      if (command) await this.#send(command);
      await delay(this.#dice.between(200, 1500), undefined, { signal });
    }
  }

  /** Saves a snapshot, and asks for it to be restored. Gives the record of that, whose outcome is yet to come. */
  async beginRestore() {
    const { signal } = this.#run;
    const { id } = await this.#quorate.snapshots.save(CLUSTER, { signal });
    const { view } = await this.#look();
    const body = { snapshot: id, confirm: view.incarnation, acceptRewind: true };
    return this.#send({ ...onCluster('restore', 'restore', body), text: `restore ${id}` });
  }

  /** Takes back what only a person can: the pause and the drains. */
  async letGo() {
    const { view, drained } = await this.#look();
    if (view.paused) await this.#send(onCluster('resume', 'resume'));
    for (const host of drained) await this.#send(onHost('undrain', host));
  }

  #look(): Promise<Outlook> {
    const { signal } = this.#run;
    return this.#throughOutages(async () => {
      const [view, hosts] = await Promise.all([
        this.#quorate.cluster(CLUSTER, { signal }),
        this.#quorate.hosts({ signal }),
      ]);
      // A drain whose controller died halfway may have reached only one of the two.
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
        if (!hasCode(error, 'unreachable')) throw error;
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
    // One id for every attempt, so that a command whose answer was lost counts once.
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
