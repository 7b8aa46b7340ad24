// A seeded run that begins with a cluster under old supervisors. It has seeds of its own, apart from those of
// `simulate.ts`.

import { watchCoverage } from './coverage.ts';
import { CA_FIELDS, type Existing, startExisting } from './existing.ts';
import { Dice } from './fakes/dice.ts';
import { NEW } from './fakes/programs.ts';
import { judgeImport, judgeSupervisors } from './judges/import.ts';
import { judgeOutcome } from './judges/outcome.ts';
import type { Operator } from './operator.ts';
import { createJudgedWorld, describeRun } from './simulate.ts';
import { calm, runStorm } from './storm.ts';
import type { Substitutes, World } from './world.ts';

const IMPORTING = { stormMs: [2000, 25_000], commandEveryMs: 2000, faultEveryMs: [700, 1500, 4000] };
const AFTERWARDS = { stormMs: [1000, 6000], commandEveryMs: 1200, faultEveryMs: [1000, 2000, 5000] };
/** Quorate repairs no cluster before its import is finished, so these faults wait until then. */
const LASTING_FAULTS = [
  'loseDisk',
  'moveHost',
  'replaceWithVolume',
  'replaceWithoutVolume',
  'cloneHost',
] as const;
const ATTEMPTS = 3;

/** Sends one random command about the import, or runs root's command on a host. */
async function act(world: World, operator: Operator, { supervisors }: Existing, terms: object) {
  const { dice } = world;
  const view = await operator.view('x');
  const { phase } = view?.imported ?? {};
  const isChanging = phase === 'taking' || phase === 'returning';
  const verb = dice.weighted({
    import: isChanging ? 1 : 8,
    observe: 2,
    cancel: phase === 'taking' ? 2.5 : 1,
    release: phase === 'finished' ? 0 : 0.5,
    root: supervisors.some(({ lacksRoot }) => lacksRoot) ? 6 : 0,
    other: view && phase !== 'finished' ? 1.5 : 0,
  });
  if (verb === 'root') for (const it of dice.some(supervisors, dice.pick([1, 5]))) it.runRoot();
  else if (verb === 'other') await operator.send('x', dice.pick(['pause', 'resume', 'snapshot-save']));
  else if (verb === 'cancel' || verb === 'release') await operator.send('x', verb);
  else await operator.send('x', 'import', { ...terms, observe: verb === 'observe' });
}

/** Imports, cancels and imports again under faults, finishes the import, and goes on with ordinary operations. */
export async function simulateImport(seed: number, substitutes?: Substitutes) {
  const planDice = new Dice(~seed);
  const size = planDice.pick([1, 2, 3, 3, 3, 3, 3, 5]);
  const hosts = ['a', 'b', 'c', 'd', 'e', 'f'].slice(0, size + 1);
  const judged = createJudgedWorld(seed, hosts, ['x'], substitutes);
  const { world, operator, nemesis } = judged;
  const feats = watchCoverage(operator, () => nemesis.strikes);
  operator.attentive = seed % 5 === 0;
  const tls = planDice.weighted({ off: 5, key: 3, 'key later': 2 });
  if (planDice.chance(0.3)) world.start('controller-2');
  for (const host of hosts) world.boot(host);
  for (const { programs } of world.hosts.values()) programs.installed.push(NEW);
  const existing = await startExisting(world, {
    voters: hosts.slice(0, size),
    learner: planDice.chance(0.12) ? hosts[size] : undefined,
    tls: tls !== 'off',
    needsRoot: planDice.chance(0.5),
  });
  judgeImport(world, operator, nemesis.damage, existing);
  if (planDice.chance(0.7)) for (const it of existing.supervisors) it.runRoot();
  const terms = { hosts: existing.hosts, allowDowntime: size < 3, ...(tls === 'key' && CA_FIELDS) };

  const settle = async () => {
    const [view] = world.violations.length === 0 ? await judgeOutcome(world, operator) : [];
    if (world.violations.length === 0) judgeSupervisors(world, existing, view);
    return view;
  };
  const allowLasting = LASTING_FAULTS.map((name) => nemesis.spare(name));
  const endImportFaults = nemesis.addImport();
  world.time.after(0, () => act(world, operator, existing, terms));
  await runStorm(judged, planDice, IMPORTING, () => act(world, operator, existing, terms));
  calm(judged);
  let view = await settle();

  const finalTerms = { ...terms, ...(tls !== 'off' && CA_FIELDS) };
  const isFinished = () => view?.imported.phase === 'finished' && (tls === 'off' || view.ca);
  for (let tries = 0; world.violations.length === 0 && !isFinished(); tries++) {
    if (tries === ATTEMPTS) world.violate('an import finishes once all is calm', view?.summary);
    await world.time.drive(operator.send('x', 'import', finalTerms));
    view = await settle();
  }
  if (world.violations.length > 0) return describeRun(seed, judged, feats, []);

  for (const change of [endImportFaults, ...allowLasting]) change();
  operator.theme = planDice.pick([undefined, undefined, 'all', 'rollout', 'certificates']);
  if (operator.theme) nemesis.addMaintenance();
  await runStorm(judged, planDice, AFTERWARDS, () => operator.act());
  calm(judged);
  const views = world.violations.length === 0 ? await judgeOutcome(world, operator) : [];
  return describeRun(seed, judged, feats, views);
}
