// npm runs `prepare` when it packs this project or installs it from git, which both need dist. It also runs it after
// `npm ci` in a checkout, which should stay quick.

import { realpathSync } from 'node:fs';

const {
  npm_command: command = '',
  npm_config_local_prefix: project,
  npm_config_global: global,
} = process.env;
const installsOwnDependencies =
  ['ci', 'install'].includes(command) &&
  global !== 'true' &&
  project &&
  realpathSync(project) === process.cwd();

if (!installsOwnDependencies) await import('./build.mjs');
