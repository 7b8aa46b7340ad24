// Builds the packages that have their own Node, from what `build.mjs cli` has built. See docs/deployment.md.

import { createHash } from 'node:crypto';
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { packArchive } from './release/archive.mjs';
import { packDeb, requireDpkg } from './release/deb.mjs';
import { inspectNode } from './release/node.mjs';
import { Refusal } from './release/refusal.mjs';
import { stageRelease } from './release/stage.mjs';

const USAGE = 'usage: npm run dist -- [--node FILE] [--node-licence FILE] [--out FOLDER] [--no-deb]';

function readFlags() {
  try {
    return parseArgs({
      options: {
        node: { type: 'string', default: process.env.QUORATE_DIST_NODE || process.execPath },
        'node-licence': { type: 'string' },
        out: { type: 'string', default: 'dist/release' },
        'no-deb': { type: 'boolean' },
      },
    }).values;
  } catch (error) {
    throw new Refusal(`${error.message}\n${USAGE}`);
  }
}

async function main() {
  const flags = readFlags();
  const node = inspectNode(flags.node, flags['node-licence']);
  if (!flags['no-deb']) requireDpkg();
  const out = resolve(flags.out);
  process.umask(0o022);
  mkdirSync(out, { recursive: true });

  const scratch = mkdtempSync(join(tmpdir(), 'quorate-dist-'));
  try {
    const release = stageRelease(scratch, node);
    const packers = flags['no-deb'] ? [packArchive] : [packArchive, packDeb];
    const names = [...(await Promise.all(packers.map((pack) => pack(release, out)))), 'install.sh'];
    copyFileSync('compose/install.sh', join(out, 'install.sh'));
    const sha256 = (name) =>
      createHash('sha256')
        .update(readFileSync(join(out, name)))
        .digest('hex');
    writeFileSync(join(out, 'SHA256SUMS'), names.map((name) => `${sha256(name)}  ${name}\n`).join(''));
    console.error(
      `Packed Quorate ${release.build} with Node ${node.version}, for glibc ${node.glibc} or later.`,
    );
    for (const name of [...names, 'SHA256SUMS']) console.log(join(flags.out, name));
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

await main().catch((error) => {
  if (!(error instanceof Refusal)) throw error;
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
});
