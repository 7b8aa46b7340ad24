// npm runs `prepare` when it packs this project or installs it from git, which need dist (an install from
// git runs no `prepack`). It also runs it after `npm ci` in a checkout, which should stay quick.
import { realpathSync } from 'node:fs';
import { root } from './lib/project.mjs';
import { build, cli, lib } from './lib/targets.mjs';

const {
  npm_command: command = '',
  npm_config_local_prefix: project,
  npm_config_global: global,
} = process.env;
const installsOwnDependencies =
  ['ci', 'install'].includes(command) && global !== 'true' && project && realpathSync(project) === root;

if (!installsOwnDependencies) await build([cli, lib]);
