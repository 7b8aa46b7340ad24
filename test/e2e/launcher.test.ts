import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { CLI } from '../support/site.ts';

const PROBE = `
process.argv = ['node', 'quorate', '--version'];
console.error(require('./quorate.cjs').script.cachedDataRejected);`;

/** Runs a copy of the build, and says whether V8 was given a cache that it took. */
function runCopy(change: (path: (file: string) => string) => void, flags: string[] = []) {
  const cwd = mkdtempSync(join(tmpdir(), 'quorate-launcher-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  cpSync(dirname(CLI), cwd, { recursive: true });
  writeFileSync(join(cwd, 'probe.cjs'), PROBE);
  change((file) => join(cwd, file));
  const { stdout, stderr } = spawnSync(process.execPath, [...flags, 'probe.cjs'], {
    cwd,
    env: {},
    encoding: 'utf8',
  });
  return { version: stdout.trim(), cached: stderr.trim() === 'false' };
}

const edit = (file: string, change: (text: string) => string) =>
  writeFileSync(file, change(readFileSync(file, 'latin1')), 'latin1');

const { version } = manifest;

test('the code cache is taken by the Node that built it, wherever the build is moved', () => {
  const sameNode = readFileSync(join(dirname(CLI), 'client.cache')).includes(
    JSON.stringify(process.versions),
  );
  expect(runCopy(() => undefined)).toEqual({ version, cached: sameNode });
});

test('the CLI runs without a cache, with one that is cut short, and under other V8 flags', () => {
  const uncached = { version, cached: false };
  expect(runCopy((path) => rmSync(path('client.cache')))).toEqual(uncached);
  expect(runCopy((path) => edit(path('client.cache'), (text) => text.slice(0, 100_000)))).toEqual(uncached);
  expect(runCopy(() => undefined, ['--no-opt'])).toEqual(uncached);
});

test('the cache of another script of the same length is not run', () => {
  const other = version.replace(/\d/g, '9');
  const rebuild = (text: string) => text.replace(/^\/\/ ./, '// -').replaceAll(`"${version}"`, `"${other}"`);
  expect(runCopy((path) => edit(path('client.js'), rebuild))).toEqual({ version: other, cached: false });
});
