import type { SimHost } from '../fakes/host.ts';
import type { World } from '../world.ts';
import { onLog } from './truth.ts';

const RULE = 'a copy of a machine starts nothing and gets nothing';

/**
 * Checks that a copy of a machine starts nothing and gets nothing. The copy is on only while the original's members
 * run.
 */
export function judgeCopy(world: World, copy: SimHost) {
  const violate = (what: string) => copy.on && world.violate(RULE, `the copy of ${copy.name} ${what}`);
  copy.watchers.push({ launching: () => violate('starts etcd') });
  world.watchers.push({
    signing: (_, { names }) => names?.includes(copy.address) && violate('is certified'),
  });
  onLog(
    world,
    ({ type, address }) =>
      type === 'host.registered' && address === copy.address && violate('takes its name'),
  );
}
