import { become } from './lib/run.mjs';
import { bench, build, cli, entryOf, lib } from './lib/targets.mjs';

await build([cli, lib, bench]);
await become(entryOf(bench), process.argv.slice(2));
