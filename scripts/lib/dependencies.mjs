import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { withLock } from './lock.mjs';
import { readIfPresent, root, say } from './project.mjs';
import { runTool } from './run.mjs';

/** @typedef {Record<string, { version?: string, integrity?: string, optional?: boolean }>} Packages */

const NPM_CI = [
  'ci',
  '--include=dev',
  '--include=optional',
  // No dependency needs its install script, and our own `prepare` would come back here.
  '--ignore-scripts',
  // The npm that runs this script hands its own flags down through the environment.
  '--global=false',
  '--dry-run=false',
  '--no-audit',
  '--no-fund',
];

export async function installDependencies() {
  if (upToDate()) return;
  await withLock('install', async () => {
    if (upToDate()) return;
    say('Installing dependencies');
    await runTool('npm', NPM_CI);
  });
}

/** npm writes its record of node_modules last, so an interrupted install does not pass. */
function upToDate() {
  const record = readIfPresent(join(root, 'node_modules', '.package-lock.json'));
  if (!record) return false;
  /** @type {Packages} */
  const installed = JSON.parse(record).packages;
  /** @type {Packages} */
  const locked = JSON.parse(readFileSync(join(root, 'package-lock.json'), 'utf8')).packages;
  return Object.entries(locked).every(([path, wanted]) => {
    if (path === '') return true;
    const present = installed[path];
    // Optional packages are mostly other platforms' binaries.
    if (!present) return wanted.optional;
    const same = present.version === wanted.version && present.integrity === wanted.integrity;
    return same && existsSync(join(root, path));
  });
}
