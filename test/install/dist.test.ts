// What `npm run dist` builds and refuses. test/hosts installs its packages.

import { execFileSync, spawnSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { ARCHIVE, DEB, release } from '../support/guide.ts';

const folder = mkdtempSync(join(tmpdir(), 'quorate-dist-test-'));
afterAll(() => rmSync(folder, { recursive: true }));

const run = (cwd: string, program: string, ...args: string[]) =>
  execFileSync(program, args, { cwd, encoding: 'utf8' });

test('the archive runs from any folder, and has every library that the program loads', async () => {
  const packages = await release();
  expect(run(packages, 'sha256sum', '--check', 'SHA256SUMS')).toBe(
    `${ARCHIVE}: OK\n${DEB}: OK\ninstall.sh: OK\n`,
  );
  const root = join(folder, "it's $here");
  mkdirSync(root);
  run(root, 'tar', '-xzf', join(packages, ARCHIVE), '--strip-components=1');
  symlinkSync(join(root, 'bin/quorate'), join(folder, 'quorate'));
  expect(run(folder, './quorate', '--version')).toContain(manifest.version);
  expect(readFileSync(join(root, 'libexec/node.LICENSE'), 'utf8')).toContain(
    'Copyright Node.js contributors',
  );

  const program = readFileSync(join(root, manifest.bin.quorate), 'utf8');
  const loaded = Object.keys(manifest.dependencies).filter((name) => program.includes(`("${name}")`));
  expect(loaded).toEqual(expect.arrayContaining(['@aws-sdk/client-s3', 'etcd3', 'undici']));
  const script = `for (const name of ${JSON.stringify(['reflect-metadata', ...loaded])}) console.log(require(name) && require.resolve(name))`;
  for (const path of run(root, 'libexec/node', '--eval', script).trim().split('\n'))
    expect(path).toContain(root);
});

/** A Node that has one more library loaded, as one that is linked to it would. */
function nodeWithZlib() {
  const path = join(folder, 'node');
  writeFileSync(path, `#!/bin/sh\nLD_PRELOAD=libz.so.1 exec '${process.execPath}' "$@"\n`, { mode: 0o755 });
  return path;
}

test.for([
  [
    'a Node that needs other libraries',
    () => ['--node', nodeWithZlib()],
    /not self-contained: it needs .*lib/,
  ],
  ['a program that is no Node', () => ['--node', 'true'], /true is no Node that runs on this machine/],
  ["a file that is not Node's licence", () => ['--node-licence', 'tsconfig.json'], /is not Node's licence/],
  ['a flag that it does not know', () => ['--rpm'], /usage: npm run dist/],
])('it refuses %s, and writes nothing', ([, flags, complaint]) => {
  const out = join(folder, 'refused');
  const result = spawnSync(process.execPath, ['scripts/dist.mjs', '--out', out, ...flags()], {
    encoding: 'utf8',
  });
  expect(result).toMatchObject({ status: 1, stderr: expect.stringMatching(complaint) });
  expect(existsSync(out)).toBe(false);
});
