// Builds the CLI and the SDK, or with --cli the CLI alone.
import { build, cli, lib } from './lib/targets.mjs';

await build(process.argv.includes('--cli') ? [cli] : [cli, lib]);
