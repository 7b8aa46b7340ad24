import { abortable } from '../../../shared/runtime/abort.ts';
import { Dice } from '../../sim/fakes/dice.ts';
import { until } from '../../support/until.ts';
import { CLUSTER, HOSTS } from './arena.ts';
import { Clients } from './clients.ts';
import { injectFaults } from './faults.ts';
import type { Check } from './history.ts';
import { observeMembers, trySnapshots, waitUntilSettled } from './inspect.ts';
import { judgeCheck, judgeSettled } from './judges.ts';
import { Operator } from './operator.ts';
import { planThemes, ROUNDS, type RoundContext, type Theme } from './rounds.ts';
import type { Run } from './run.ts';
import { Steps } from './steps.ts';

const FAULTS_A_ROUND = 50;
/** A restore, an upgrade, a recovery and the release need one round each. */
const FEWEST_ROUNDS = 4;
/** The release round is short, since a release is quick and nothing renews the members' certificates afterwards. */
const RELEASE = { faults: 10, stormMs: 10_000 };
/**
 * This is enough on a busy machine for several joins, each delayed by etcd's 5 s rule and a restart's backoff, and a
 * rollout.
 */
const CALM_MS = 240_000;

export interface Bounds {
  seed: number;
  faults: number;
  minutes: number;
}

/** These times are so short that certificates are renewed, and snapshots are deleted, while faults are active. */
const SPEC = { certTtlMs: 360_000, snapshots: { everyMs: 5000, keep: 3 } };

/** Fails the campaign unless `work` ends in time. The operator by itself would wait out any outage. */
function withDeadline<T>(run: Run, what: string, work: Promise<T>): Promise<T> {
  const timer = setTimeout(() => run.abort(new Error(`${what} took over ${CALM_MS / 1000} s`)), CALM_MS);
  return abortable(work, run.signal).finally(() => clearTimeout(timer));
}

/** Divides the faults and the time among the rounds. */
export function planRounds({ faults, minutes }: Omit<Bounds, 'seed'>) {
  const rounds = Math.max(
    FEWEST_ROUNDS,
    Math.min(Math.ceil(faults / FAULTS_A_ROUND), Math.ceil(minutes)) + 1,
  );
  const last = {
    faults: Math.min(RELEASE.faults, Math.floor(faults / rounds)),
    stormMs: Math.min(RELEASE.stormMs, (minutes * 60_000) / rounds),
  };
  const faultsBefore = (round: number) => Math.ceil(((faults - last.faults) * round) / (rounds - 1));
  const stormMs = (minutes * 60_000 - last.stormMs) / (rounds - 1);
  return planThemes(rounds).map((theme, n) =>
    theme === 'release'
      ? { theme, ...last }
      : { theme, faults: faultsBefore(n + 1) - faultsBefore(n), stormMs },
  );
}

/**
 * Runs one round: it sends commands under faults, waits for the cluster to settle, and checks it. Returns the
 * complaints.
 */
async function runRound(
  context: RoundContext,
  steps: Steps,
  plan: { theme: Theme; faults: number; stormMs: number },
) {
  const { arena, history, operator, clients, dice, signal, say } = context;
  const { theme } = plan;
  const countBefore = clients.count;
  const { clusterId } = await arena.site.quorate.cluster(CLUSTER, { signal });
  say(`round ${history.checks.length + 1}`, theme);
  await arena.clearSetAside();
  const round = await withDeadline(context, `beginning the ${theme} round`, ROUNDS[theme](context));

  let storming = true;
  const working = (round.work?.(() => storming) ?? operator.workWhile(() => storming)).catch(context.abort);
  await injectFaults(context, dice, steps, { count: plan.faults, ms: plan.stormMs, allows: round.allows });
  storming = false;
  signal.throwIfAborted();

  say('calm', 'every fault has ended');
  const since = performance.now();
  await withDeadline(context, `the commands of the ${theme} round`, working);
  if (theme !== 'release') await withDeadline(context, 'reaching the control plane', operator.letGo());
  if (round.finish) await withDeadline(context, `finishing the ${theme} round`, round.finish());
  const calm = await waitUntilSettled(context, performance.now() + CALM_MS, round.expects?.().released);
  const seconds = ((performance.now() - since) / 1000).toFixed(1);
  const unsettled = judgeSettled(calm);

  clients.demand(await clients.collect());
  const check: Check = {
    ...calm,
    ...round.expects?.(),
    clusterId,
    acknowledged: { ...clients.owed },
    fresh: clients.count - countBefore,
    testimonies: [],
  };
  history.checks.push(check);
  if (unsettled.length > 0) return unsettled;

  if (!check.released) {
    await arena.renewCredentials();
    check.owedAtPoint = Object.keys(check.acknowledged);
    check.snapshots = await withDeadline(context, 'saving a snapshot', trySnapshots(context));
  }
  await abortable(
    until('a write is acknowledged', () => clients.hasWritten),
    signal,
  );
  clients.demand(await clients.collect());
  Object.assign(check, { acknowledged: { ...clients.owed }, fresh: clients.count - countBefore });
  const hosts = (check.released ?? check).view.members.map(({ host }) => host);
  check.testimonies = await observeMembers(context, hosts);
  const complaints = judgeCheck(check);
  if (complaints.length > 0) return complaints;
  const { value, revision } = check.testimonies[0].hash;
  say(
    `check ${history.checks.length}`,
    `passed: ${check.released ? 'released' : 'healthy and settled'} after ${seconds} s; ${hosts.join(', ')} each hold all ` +
      `${Object.keys(check.acknowledged).length} writes, with hash ${value} at revision ${revision}`,
  );
  return [];
}

/** Forms the cluster and runs all rounds. Returns the complaints of the first round that fails. */
export async function campaign(run: Run, bounds: Bounds): Promise<string[]> {
  const { arena, signal, say } = run;
  await arena.open();
  const founders = HOSTS.slice(0, 3);
  const spec = { ...SPEC, awaitHosts: true, etcdVersion: arena.versions.first.version };
  const { clusterId } = await withDeadline(
    run,
    'forming the cluster',
    arena.site.form(CLUSTER, founders, spec),
  );
  await arena.renewCredentials();
  say('formed', `${clusterId} on ${founders.join(', ')}`);

  const dice = new Dice(bounds.seed);
  const operator = new Operator(run, new Dice(dice.between(0, 2 ** 32)));
  const steps = new Steps(run);
  const clients = new Clients(arena);
  try {
    for (const plan of planRounds(bounds)) {
      const complaints = await runRound({ ...run, operator, clients, dice }, steps, plan);
      signal.throwIfAborted();
      if (complaints.length > 0) return complaints;
    }
    return [];
  } finally {
    await clients.stop();
  }
}
