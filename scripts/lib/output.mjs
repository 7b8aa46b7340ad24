import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { withLock } from './lock.mjs';
import { dist, readIfPresent, root, say } from './project.mjs';

/**
 * @typedef {Map<string, string | Buffer>} Files Each file's content by its path in the folder.
 *
 * @typedef {object} Target
 * @property {string} name Its folder under dist.
 * @property {string[]} sources The folders that it is made from.
 * @property {string} entry The file that leads to all the others.
 * @property {boolean} [unpublished] Keeps the folder out of the npm package.
 * @property {() => Promise<Files>} compile
 *
 * @typedef {object} Stamp
 * @property {string} fingerprint
 * @property {string[]} files
 * @property {Record<string, number>} retiredAt Files of earlier builds, and since when.
 */

const STAMP = '.build.json';
const RECIPE = ['package.json', 'package-lock.json', 'tsconfig.json', 'tsconfig.lib.json', 'scripts'];

/** A process started from an earlier build may still import one of that build's chunks. */
const KEEP_RETIRED_MS = 6 * 60 * 60_000;

/**
 * Brings a folder of dist up to date, while other processes may be running from it.
 * @param {Target} target
 */
export async function refresh(target) {
  const dir = join(dist, target.name);
  if (isCurrent(dir, fingerprintOf(target))) return;
  await withLock(target.name, async () => {
    // Taken before compiling, so that an edit made meanwhile causes another build.
    const fingerprint = fingerprintOf(target);
    if (isCurrent(dir, fingerprint)) return;
    say(`Building dist/${target.name}`);
    writeBuild(target, await target.compile(), fingerprint);
  });
}

/** @param {Target} target */
function fingerprintOf(target) {
  const hash = createHash('sha256');
  for (const file of [...RECIPE, ...target.sources].flatMap(filesAt).sort()) {
    hash.update(`${file}\0${readIfPresent(join(root, file))}\0`);
  }
  return hash.digest('hex');
}

/**
 * @param {string} path
 * @returns {string[]}
 */
function filesAt(path) {
  if (!statSync(join(root, path), { throwIfNoEntry: false })?.isDirectory()) return [path];
  const names = readdirSync(join(root, path)).filter((name) => !name.startsWith('.'));
  return names.flatMap((name) => filesAt(join(path, name)));
}

/**
 * @param {string} dir
 * @returns {Stamp}
 */
function readStamp(dir) {
  const text = readIfPresent(join(dir, STAMP));
  return text ? JSON.parse(text) : { fingerprint: '', files: [], retiredAt: {} };
}

/**
 * @param {string} dir
 * @param {string} fingerprint
 */
function isCurrent(dir, fingerprint) {
  const stamp = readStamp(dir);
  return stamp.fingerprint === fingerprint && stamp.files.every((file) => existsSync(join(dir, file)));
}

/**
 * @param {Target} target
 * @param {Files} files
 * @param {string} fingerprint
 */
function writeBuild({ name, entry, unpublished }, files, fingerprint) {
  const dir = join(dist, name);
  const previous = readStamp(dir);
  // If this is cut short, the folder must not pass for the previous build either.
  replace(join(dir, STAMP), JSON.stringify({ ...previous, fingerprint: '' }));
  // The entry goes last, so that whatever it imports is already there.
  const ordered = [...files].sort(([a], [b]) => Number(a === entry) - Number(b === entry));
  for (const [file, content] of ordered) replace(join(dir, file), content);

  /** @type {Stamp['retiredAt']} */
  const retiredAt = {};
  for (const file of [...previous.files, ...Object.keys(previous.retiredAt)]) {
    if (files.has(file)) continue;
    const since = previous.retiredAt[file] ?? Date.now();
    if (Date.now() - since < KEEP_RETIRED_MS) retiredAt[file] = since;
    else rmSync(join(dir, file), { force: true });
  }
  const ignored = [unpublished ? '*' : '.*', ...Object.keys(retiredAt).map((file) => `/${file}`)];
  replace(join(dir, '.npmignore'), `${ignored.join('\n')}\n`);
  replace(join(dir, STAMP), JSON.stringify({ fingerprint, files: [...files.keys()], retiredAt }));
}

/**
 * Writes, then renames, so that a reader sees the old file or the new one.
 * @param {string} file
 * @param {string | Buffer} content
 */
function replace(file, content) {
  if (readIfPresent(file) === content) return;
  const draft = join(dirname(file), `.draft-${process.pid}`);
  mkdirSync(dirname(file), { recursive: true });
  const isProgram = typeof content === 'string' && content.startsWith('#!');
  writeFileSync(draft, content, { mode: isProgram ? 0o755 : 0o644 });
  renameSync(draft, file);
}
