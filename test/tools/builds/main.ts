// Builds all that the long tests would build as they go, where it would starve those that run meanwhile.

import { EARLY_3_7, etcdRelease, NEWEST } from '../../support/etcd-versions.ts';
import { natsServerOf } from '../matrix/programs.ts';

for (const version of [...Object.keys(NEWEST), EARLY_3_7]) await etcdRelease(version);
await natsServerOf('2.15');
