import { keepYoungGenerationSmall } from '../../shared/service/heap.ts';

const args = process.argv.slice(2);
// This has to precede the loading of the other modules.
if (args[0] === 'agent') keepYoungGenerationSmall();
void import('./run.ts').then(({ run }) => run(args));
