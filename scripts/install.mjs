// Installs the dependencies, unless node_modules already matches the lock file.

import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

/** @typedef {Record<string, { version?: string, integrity?: string, optional?: boolean }>} Packages */

/** npm writes this file last, so an interrupted install does not count as a finished one. */
const INSTALLED = 'node_modules/.package-lock.json';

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

/**
 * @param {string} lockFile
 * @returns {Packages}
 */
const readPackages = (lockFile) => JSON.parse(readFileSync(lockFile, 'utf8')).packages;

function isUpToDate() {
  if (!existsSync(INSTALLED)) return false;
  const installed = readPackages(INSTALLED);
  return Object.entries(readPackages('package-lock.json')).every(([path, wanted]) => {
    if (path === '') return true;
    const present = installed[path];
    // Optional packages are mostly other platforms' binaries.
    if (!present) return wanted.optional;
    return present.version === wanted.version && present.integrity === wanted.integrity && existsSync(path);
  });
}

if (!isUpToDate()) {
  // Everything goes to stderr, because stdout belongs to the program that runs next.
  console.error('Installing dependencies');
  const { status } = spawnSync('npm', NPM_CI, { stdio: ['ignore', 2, 2] });
  if (status !== 0) process.exit(1);
}
