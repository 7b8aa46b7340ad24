import { abortable } from '../../shared/runtime/abort.ts';
import { Dice } from '../sim/fakes/dice.ts';
import { startWriter } from '../support/writer.ts';
import { CLUSTER, HOSTS } from './arena.ts';
import { storm } from './faults.ts';
import type { Check } from './history.ts';
import { awaitCalm, hearMembers } from './inspect.ts';
import { judgeCalm, judgeCheck } from './judges.ts';
import { Operator } from './operator.ts';
import type { Run } from './run.ts';
import { Steps } from './steps.ts';

const FAULTS_A_ROUND = 50;
/** Every third round begins with a restore, from the second on. */
const beginsWithRestore = (round: number) => round % 3 === 2;
/** For several joins in a row, each behind etcd's 5 s rule and a restart's backoff, and then a rollout, on a busy machine. */
const CALM_MS = 240_000;

export interface Bounds {
  seed: number;
  faults: number;
  minutes: number;
}

/** So short that members renew their certificates under faults. */
const CERT_TTL_MS = 180_000;

/** One client for each host, which starts there and moves on when a write fails. */
function startWriters({ arena }: Run) {
  const endpoints = HOSTS.map((host) => arena.endpoint(host));
  return endpoints.map((_, n) =>
    startWriter([...endpoints.slice(n), ...endpoints.slice(0, n)], {
      pauseMs: 100,
      credentials: arena.credentials,
    }),
  );
}

/** Fails the campaign unless `work` ends in time: the operator would outwait any outage. */
async function within(run: Run, ms: number, what: string, work: Promise<unknown>) {
  const timer = setTimeout(() => run.abort(new Error(`${what} took over ${ms / 1000} s`)), ms);
  await abortable(work, run.signal).finally(() => clearTimeout(timer));
}

/** Rounds of faults and commands, each followed by a calm and a check. Gives the complaints of the first that fails. */
export async function campaign(run: Run, bounds: Bounds): Promise<string[]> {
  const { arena, history, signal, say } = run;
  await arena.open();
  const forming = arena.site.form(CLUSTER, HOSTS.slice(0, 3), { awaitHosts: true, certTtlMs: CERT_TTL_MS });
  await within(run, CALM_MS, 'forming the cluster', forming);
  let { clusterId } = await forming;
  arena.credentials = (await arena.site.quorate.etcdOptions(CLUSTER)).credentials;
  say('formed', `${clusterId} on ${HOSTS.slice(0, 3).join(', ')}`);

  const deadline = performance.now() + bounds.minutes * 60_000;
  const dice = new Dice(bounds.seed);
  const operator = new Operator(run, new Dice(dice.between(0, 2 ** 32)));
  const steps = new Steps(run);
  const acknowledged: Check['acknowledged'] = {};
  let writers = startWriters(run);

  /** New clients take over, since gRPC waits ever longer before it dials a host that had no member. */
  async function collectWrites() {
    const retiring = writers;
    writers = startWriters(run);
    await Promise.all(retiring.map((writer) => writer.stop()));
    const keys = retiring.flatMap((writer) => writer.acknowledged.map(({ key }) => key));
    return keys;
  }

  /** A writer's key ends in its value. */
  const demand = (keys: string[]) => {
    for (const key of keys) acknowledged[key] = key.split('/').at(-1);
  };

  /** Its snapshot must hold all that has been acknowledged by now. */
  async function beginRestore() {
    demand(await collectWrites());
    const beginning = operator.beginRestore();
    await within(run, CALM_MS, 'saving a snapshot', beginning);
    return beginning;
  }

  async function round() {
    const restore = beginsWithRestore(history.checks.length + 1) ? await beginRestore() : undefined;
    let storming = true;
    const working = operator.workWhile(() => storming).catch(run.abort);
    await storm(run, dice, steps, Math.min(FAULTS_A_ROUND, bounds.faults - history.faults.length), deadline);
    storming = false;
    signal.throwIfAborted();

    say('calm', 'every fault has ended');
    const since = performance.now();
    const lettingGo = working.then(() => operator.letGo());
    await within(run, CALM_MS, 'reaching the control plane', lettingGo);
    const calm = await awaitCalm(run, since + CALM_MS);
    const seconds = ((performance.now() - since) / 1000).toFixed(1);
    const keys = await collectWrites();
    // Which of them came before the swap cannot be told, since old members serve until they hear of it.
    const restored = restore?.outcome === 'done';
    if (!restored) demand(keys);
    const unrest = judgeCalm(calm);
    const hosts = unrest.length === 0 ? calm.view.members.map(({ host }) => host) : [];
    const testimonies = await hearMembers(run, hosts);
    const check = {
      ...calm,
      clusterId,
      restored,
      acknowledged: { ...acknowledged },
      fresh: keys.length,
      testimonies,
    };
    history.checks.push(check);

    const complaints = unrest.length > 0 ? unrest : judgeCheck(check);
    if (complaints.length > 0) return complaints;
    ({ clusterId } = calm.view);
    const { value, revision } = testimonies[0].hash;
    say(
      `check ${history.checks.length}`,
      `passed: healthy and settled after ${seconds} s; ${hosts.join(', ')} each hold all ` +
        `${Object.keys(acknowledged).length} writes, with hash ${value} at revision ${revision}`,
    );
    return [];
  }

  try {
    await within(run, CALM_MS, 'reaching the control plane', operator.begin());
    for (;;) {
      const complaints = await round();
      signal.throwIfAborted();
      const over = history.faults.length >= bounds.faults || performance.now() >= deadline;
      if (complaints.length > 0 || over) return complaints;
    }
  } finally {
    await Promise.all(writers.map((writer) => writer.stop()));
  }
}
