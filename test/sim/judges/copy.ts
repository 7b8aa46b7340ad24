import type { SimHost } from '../fakes/host.ts';
import type { World } from '../world.ts';
import { onLog } from './truth.ts';

const RULE = 'a copy of a machine starts nothing and gets nothing';

/** Judges a copy of a machine for as long as it is on, which is only while the original is at work. */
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
