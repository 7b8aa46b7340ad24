import { become } from './lib/run.mjs';
import { build, cli, entryOf, lib } from './lib/targets.mjs';

await build([cli, lib]);
await become(entryOf(cli), ['dev', ...process.argv.slice(2)]);
