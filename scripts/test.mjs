import { join } from 'node:path';
import { root } from './lib/project.mjs';
import { become } from './lib/run.mjs';
import { build, cli } from './lib/targets.mjs';

await build([cli]);
await become(join(root, 'node_modules', 'vitest', 'vitest.mjs'), ['run', ...process.argv.slice(2)]);
