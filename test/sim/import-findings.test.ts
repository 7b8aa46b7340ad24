// Each of these stories shows a fault that the import once had.

import { expect, test } from 'vitest';
import { type ImportContext, scenarioOnExisting, THREE, takeSome } from './import-scenarios.ts';

async function expectToEndAs(imported: object, scenario: ReturnType<typeof scenarioOnExisting>) {
  const { violations, transcript, view } = await scenario();
  expect(violations, transcript.join('\n')).toEqual([]);
  expect(view.imported).toMatchObject(imported);
}

const HANDED_BACK = { phase: 'observing', taken: [] };

/** Has every member that is not taken yet exit when its agent starts it. */
function breakTheRest({ supervisors }: ImportContext) {
  for (const old of supervisors) if (!old.hasLetGo) old.failsUnderAgentMs = 300;
}

test('a member that fails after a cancel does not keep the others from being handed back', () =>
  expectToEndAs(
    HANDED_BACK,
    scenarioOnExisting({ voters: THREE }, async (context) => {
      const { world, supervisors, send } = context;
      await takeSome(context, 1);
      breakTheRest(context);
      await world.run(5000, () => supervisors.filter(({ hasLetGo }) => hasLetGo).length === 2);
      await send('cancel');
    }),
  ));

test('a member waits for root if root’s command is killed while it goes back', () =>
  expectToEndAs(
    HANDED_BACK,
    scenarioOnExisting({ voters: ['a'], needsRoot: true }, async (context) => {
      const { world, send, hosts, supervisors } = context;
      const [old] = supervisors;
      old.runRoot();
      breakTheRest(context);
      await send('import', { hosts, allowDowntime: true });
      await world.run(10_000, () => old.successors.length > 0);
      old.root.trap(3, () => old.root.kill());
    }),
  ));

test('an old etcd that started while its agent waited for root is not stopped without a quorum check', () =>
  expectToEndAs(
    { phase: 'finished' },
    scenarioOnExisting({ voters: THREE, needsRoot: true }, async ({ world, send, hosts, supervisors }) => {
      for (const old of supervisors) old.runRoot();
      await send('import', { hosts });
      const isStopping = ({ host }) =>
        [...host.records.values()].some(({ custody }) => custody === 'stopping');
      await world.run(10_000, () => supervisors.some(isStopping));
      const old = supervisors.find(isStopping);
      const other = hosts.find((host) => host !== old.host.name);
      world.powerOff(old.host.name);
      world.boot(old.host.name);
      await world.run(3000);
      world.powerOff(other);
      await world.run(3000);
      old.runRoot();
      await world.run(3000);
      world.boot(other);
    }),
  ));

test('a cancel may still cause the downtime that the takeover was allowed, after a second look at the cluster', () =>
  expectToEndAs(
    HANDED_BACK,
    scenarioOnExisting({ voters: ['a', 'b'] }, async ({ group, supervisors, complete, send, hosts }) => {
      supervisors.find(({ host }) => host.name === group.leader.host).failsUnderAgentMs = 300;
      await complete('import', { hosts, allowDowntime: true });
      await complete('import', { hosts, observe: true });
      await send('cancel');
    }),
  ));
