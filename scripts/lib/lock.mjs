import { mkdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, dist, readIfPresent, say } from './project.mjs';

const POLL_MS = 50;
/** No step lasts this long, so the holder's process id must have been given to another process. */
const EXPIRY_MS = 10 * 60_000;
/** A lock is empty for an instant after it is made, and for good if its maker was killed just then. */
const EMPTY_EXPIRY_MS = 5_000;

/**
 * Lets one process of this checkout at a time do the named step.
 * @param {string} step
 * @param {() => Promise<void>} work
 */
export async function withLock(step, work) {
  const file = join(dist, `.${step}.lock`);
  mkdirSync(dist, { recursive: true });
  for (let polls = 0; !take(file); polls++) {
    if (polls === 20) say(`Waiting for another process that holds ${file}`);
    if (isAbandoned(file)) rmSync(file, { force: true });
    else await sleep(POLL_MS);
  }
  const release = () => rmSync(file, { force: true });
  process.once('exit', release);
  try {
    await work();
  } finally {
    process.off('exit', release);
    release();
  }
}

/** @param {string} file */
function take(file) {
  try {
    writeFileSync(file, String(process.pid), { flag: 'wx' });
    return true;
  } catch (error) {
    if (codeOf(error) === 'EEXIST') return false;
    throw error;
  }
}

/** @param {string} file */
function isAbandoned(file) {
  const holder = Number(readIfPresent(file));
  const made = statSync(file, { throwIfNoEntry: false });
  if (!made) return false;
  if (Date.now() - made.mtimeMs > (holder ? EXPIRY_MS : EMPTY_EXPIRY_MS)) return true;
  try {
    if (holder) process.kill(holder, 0);
    return holder === process.pid;
  } catch (error) {
    return codeOf(error) === 'ESRCH';
  }
}
