import { become } from './lib/run.mjs';
import { build, cli, entryOf, tool } from './lib/targets.mjs';

const [name, ...args] = process.argv.slice(2);
const target = tool(name);
// The simulator runs the services' source in its own process; the others start the built CLI.
await build(name === 'sim' ? [target] : [cli, target]);
await become(entryOf(target), args);
