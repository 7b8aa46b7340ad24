// Short stories of a cluster that runs under old supervisors. `import-mutants.ts` has the parts that make them fail.

import { type Existing, type ExistingOptions, startExisting } from './existing.ts';
import { judgeImport, judgeSupervisors } from './judges/import.ts';
import { defineScenario, type ScenarioContext } from './scenarios.ts';
import type { Substitutes, World } from './world.ts';

export const THREE = ['a', 'b', 'c'];

export type ImportContext = ScenarioContext & Existing;

/** Returns a scenario that begins with a cluster that Quorate does not know, and that runs under the import's judges. */
export const scenarioOnExisting =
  (options: ExistingOptions, script: (context: ImportContext) => Promise<unknown>) =>
  async (substitutes?: Substitutes) => {
    let world: World;
    let existing: Existing;
    const { view } = await defineScenario(
      [...options.voters, ...[options.learner ?? []].flat()],
      async (context) => {
        ({ world } = context);
        existing = await startExisting(world, options);
        judgeImport(world, context.operator, context.nemesis.damage, existing);
        await script({ ...context, ...existing });
      },
    )(substitutes);
    if (world.violations.length === 0) judgeSupervisors(world, existing, view);
    return { violations: world.violations, transcript: world.transcript(), view };
  };

/** Starts a takeover, and runs until it has taken this many members. */
export async function takeSome({ world, send, hosts }: ImportContext, count: number) {
  await send('import', { hosts });
  const taken = () => world.broker.entries.filter(({ body }) => body.includes('import.member-taken'));
  await world.run(60_000, () => taken().length === count);
}

export const observedLearner = scenarioOnExisting({ voters: ['a'], learner: 'b' }, ({ complete, hosts }) =>
  complete('import', { hosts, observe: true }),
);

export const takeOver = scenarioOnExisting({ voters: THREE }, ({ complete, hosts }) =>
  complete('import', { hosts }),
);

export const cancelled = scenarioOnExisting({ voters: THREE }, async (context) => {
  await takeSome(context, 1);
  await context.complete('cancel', {});
});

export const failsUnderAgent = scenarioOnExisting(
  { voters: THREE },
  async ({ complete, hosts, supervisors }) => {
    for (const old of supervisors) old.failsUnderAgentMs = 300;
    await complete('import', { hosts });
  },
);

/** Five voters could spare two members, so only the import's own rule keeps the second from stopping. */
export const slowTakeover = scenarioOnExisting({ voters: [...THREE, 'd', 'e'] }, async (context) => {
  for (const host of context.world.hosts.values()) host.bootMs = 500;
  await takeSome(context, 2);
});
