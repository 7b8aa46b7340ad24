// Builds in advance the servers that the long tests need, since a build during a run would starve the other tests.

import { EARLY_3_7, etcdRelease, NEWEST } from '../../support/etcd-versions.ts';
import { getAge, getSeaweed, natsServerOf } from '../matrix/programs.ts';

for (const version of [...Object.keys(NEWEST), EARLY_3_7]) await etcdRelease(version);
await natsServerOf('2.15');
await getSeaweed();
await getAge();
