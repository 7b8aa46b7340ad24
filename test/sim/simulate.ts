import type { ClusterView } from '../../shared/contracts/views.ts';
import { watchCoverage } from './coverage.ts';
import { Dice } from './fakes/dice.ts';
import { NEW, OLD } from './fakes/programs.ts';
import { FaultInjector } from './faults.ts';
import { judgeAutopilot } from './judges/autopilot.ts';
import { judgeCertificates } from './judges/certificates.ts';
import { judgeDrains } from './judges/drain.ts';
import { judgeIdentity } from './judges/identity.ts';
import { judgeDecisions, judgeStages } from './judges/log.ts';
import { judgeOutcome } from './judges/outcome.ts';
import { judgePromises } from './judges/promises.ts';
import { judgeQuorum } from './judges/quorum.ts';
import { judgeRelease } from './judges/release.ts';
import { judgeRestores } from './judges/restore.ts';
import { judgeRollouts } from './judges/rollout.ts';
import { judgeSnapshots } from './judges/snapshots.ts';
import { judgeTrust } from './judges/trust.ts';
import { judgingVerdicts } from './judges/verdicts.ts';
import type { Theme } from './maintenance.ts';
import { Operator } from './operator.ts';
import { calm, type JudgedWorld, runStorm } from './storm.ts';
import { type Substitutes, World } from './world.ts';

/** Creates a world with every judge attached, its control plane started and its hosts still off. */
export function createJudgedWorld(
  seed: number,
  hosts: string[],
  clusters: string[],
  substitutes?: Substitutes,
) {
  const planner = judgingVerdicts(() => world, substitutes?.planner);
  const world = new World(seed, hosts, { ...substitutes, planner });
  const operator = new Operator(world, clusters);
  const nemesis = new FaultInjector(world);
  judgeQuorum(world, operator);
  judgeDecisions(world);
  judgeCertificates(world, operator, nemesis.damage);
  judgeTrust(world, operator, nemesis.damage);
  judgeStages(world, nemesis.damage);
  judgeIdentity(world, operator, nemesis.damage);
  judgePromises(world, operator, nemesis.damage);
  judgeRollouts(world, nemesis.damage);
  judgeRestores(world, operator, nemesis.damage);
  judgeSnapshots(world, nemesis.damage);
  judgeRelease(world, nemesis.damage);
  judgeDrains(world, operator, nemesis.damage);
  judgeAutopilot(world, nemesis.damage);
  world.startWriting();
  world.start('controller-1');
  world.start('projector');
  return { world, operator, nemesis };
}

/** Most runs are one short, dense burst, which finds races at the least cost. Long runs let damage pile up. */
const SIZES = {
  short: {
    hosts: [3, 4, 4],
    founders: [1, 2, 3, 3, 3],
    stormMs: [300, 3000],
    commandEveryMs: 1200,
    faultEveryMs: [400, 1000, 2000],
    twoClusters: 0.03,
  },
  medium: {
    hosts: [4, 5],
    founders: [1, 2, 3, 3, 3, 4],
    stormMs: [3000, 9000],
    commandEveryMs: 2500,
    faultEveryMs: [700, 1500, 3000],
    twoClusters: 0.1,
  },
  long: {
    hosts: [4, 5, 6],
    founders: [1, 2, 3, 3, 3, 3, 5],
    stormMs: [9000, 25_000],
    commandEveryMs: 2500,
    faultEveryMs: [700, 1500, 4000],
    twoClusters: 0.2,
  },
  maintenance: {
    hosts: [3, 4, 4, 5],
    founders: [1, 2, 3, 3, 3, 3, 3, 5],
    stormMs: [1000, 8000],
    commandEveryMs: 1200,
    faultEveryMs: [1000, 2000, 5000],
    twoClusters: 0.04,
  },
};
/** etcd adds no member until its voters have been connected for 5 s, and a short burst would be over by then. */
const MATURE_MS = 6000;
const FORMED_MS = 1500;

/** Even seeds run maintenance operations on a running cluster. */
const pickTheme = (seed: number, planDice: Dice): Theme | undefined =>
  seed % 2 === 0
    ? planDice.weighted({ rollout: 4, restore: 2, recover: 2, all: 2, certificates: 4 })
    : undefined;

/**
 * Runs random commands under random faults, then ends the faults and checks the outcome. The seed decides everything.
 */
export async function simulate(seed: number, substitutes?: Substitutes) {
  const planDice = new Dice(~seed);
  const theme = pickTheme(seed, planDice);
  const size = SIZES[theme ? 'maintenance' : planDice.weighted({ short: 85, medium: 11, long: 4 })];
  const hosts = ['a', 'b', 'c', 'd', 'e', 'f'].slice(0, planDice.pick(size.hosts));
  const clusters = planDice.chance(size.twoClusters) ? ['x', 'y'] : ['x'];
  const judged = createJudgedWorld(seed, hosts, clusters, substitutes);
  const { world, operator, nemesis } = judged;
  const { dice, time } = world;
  const feats = watchCoverage(operator, () => nemesis.strikes);
  operator.founders = size.founders;
  operator.attentive = seed % 5 === 0;
  const tls = planDice.weighted({ off: 50, on: 40, brief: 10 });
  operator.security = tls === 'brief' ? { certTtlMs: Math.round(planDice.between(5000, 30_000)) } : { tls };
  // A short-lived certificate has already expired on a clock that is an hour off.
  if (tls === 'brief') nemesis.spare('skew');
  if (theme) {
    operator.theme = theme;
    nemesis.addMaintenance();
    // Clusters are formed on the first version listed, so some runs have a version to downgrade from.
    const installed = dice.chance(0.4) ? [NEW, OLD] : [OLD, NEW];
    for (const { programs } of world.hosts.values()) programs.installed = [...installed];
    // A snapshot of this size needs three chunks.
    if (dice.chance(0.05)) world.network.snapshotPages = 600;
  }
  if (dice.chance(0.3)) world.start('controller-2');
  const boots = hosts.map((host) =>
    time.after(dice.chance(0.05) ? dice.between(0, 8000) : 0, () => world.boot(host)),
  );
  time.after(dice.between(0, 100), () => operator.clusters.map((cluster) => operator.form(cluster)));
  if (size !== SIZES.long && dice.chance(0.6)) await world.run(MATURE_MS);
  else if (theme) await world.run(FORMED_MS);
  if (theme === 'recover') {
    nemesis.strike('loseMajority', dice.between(6000, 20_000));
    await world.run(dice.between(1000, 7000));
    void operator
      .view('x')
      .then((view) => view && operator.lookAfter('x', 'recover', { confirm: view.incarnation }));
  }

  await runStorm(judged, planDice, size, () => operator.act());
  for (const cancel of boots) cancel();
  calm(judged);
  const views = world.violations.length === 0 ? await judgeOutcome(world, operator) : [];
  return describeRun(seed, judged, feats, views);
}

export function describeRun(
  seed: number,
  { world, operator, nemesis }: JudgedWorld,
  feats: Set<string>,
  views: ClusterView[],
) {
  return {
    seed,
    violations: world.violations,
    transcript: () => world.transcript(),
    virtualMs: world.time.now,
    faults: nemesis.strikes,
    commands: operator.sent,
    feats,
    stuck: views.some((view) => view && !view.settled),
  };
}

type Run = Awaited<ReturnType<typeof simulate>>;

export const formatRun = ({ seed, violations, transcript }: Run, flags = '') =>
  [...transcript(), '', ...violations, `To run it again: npm run sim -- ${flags}--seed ${seed}`].join('\n');
