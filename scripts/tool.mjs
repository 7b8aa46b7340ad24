import { become } from './lib/run.mjs';
import { build, cli, entryOf, tool } from './lib/targets.mjs';

const [name, ...args] = process.argv.slice(2);
const target = tool(name);
// These use the services' source in their own process; the others start the built CLI.
await build(['sim', 'schemas'].includes(name) ? [target] : [cli, target]);
await become(entryOf(target), args);
