import { join } from 'node:path';
import { root } from './lib/project.mjs';
import { become } from './lib/run.mjs';
import { build, cli, lib } from './lib/targets.mjs';

await build([cli, lib]);
await become(join(root, 'node_modules', 'vitest', 'vitest.mjs'), ['run', ...process.argv.slice(2)]);
