import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { bundle } from './bundle.mjs';
import { compileCli } from './cli.mjs';
import { installDependencies } from './dependencies.mjs';
import { refresh } from './output.mjs';
import { dist, root } from './project.mjs';
import { runTool } from './run.mjs';

/** @typedef {import('./output.mjs').Target} Target */

/** @type {Target} */
export const cli = {
  name: 'cli',
  sources: ['services', 'shared'],
  entry: 'quorate.cjs',
  async compile() {
    const files = await compileCli();
    for (const [file, text] of await dashboard()) files.set(join('dashboard', file), text);
    return files;
  },
};

/** The files that `loadDashboard` reads. */
function dashboard() {
  const page = 'services/projector/dashboard/page';
  return bundle('cli/dashboard', {
    entryPoints: [
      { in: `${page}/main.tsx`, out: 'app' },
      { in: `${page}/styles/index.css`, out: 'app' },
      `${page}/index.html`,
      `${page}/icon.svg`,
    ],
    loader: { '.html': 'copy', '.svg': 'copy' },
    outbase: page,
    platform: 'browser',
    target: ['chrome123', 'firefox120', 'safari17.5'],
    minify: true,
  });
}

/** @type {Target} */
export const lib = {
  name: 'lib',
  sources: ['shared'],
  entry: 'shared/sdk/index.js',
  async compile() {
    const out = mkdtempSync(join(tmpdir(), 'quorate-lib-'));
    process.once('exit', () => rmSync(out, { recursive: true, force: true }));
    const tsc = join(root, 'node_modules', 'typescript', 'bin', 'tsc');
    await runTool(process.execPath, [tsc, '--project', 'tsconfig.lib.json', '--outDir', out]);
    const paths = readdirSync(out, { recursive: true, encoding: 'utf8' });
    const files = paths.filter((path) => statSync(join(out, path)).isFile());
    const texts = new Map(files.map((file) => [file, readFileSync(join(out, file), 'utf8')]));
    rmSync(out, { recursive: true });
    return texts;
  },
};

/**
 * A program that lives with the tests, in `test/<name>/main.ts`.
 * @param {string} name
 * @returns {Target}
 */
export const tool = (name) => ({
  name,
  sources: ['services', 'shared', 'test'],
  entry: 'main.js',
  unpublished: true,
  // Chunks are named by content, so that builds can coexist.
  compile: () =>
    bundle(name, {
      entryPoints: [`test/${name}/main.ts`],
      packages: 'external',
      splitting: true,
      chunkNames: '[name]-[hash]',
    }),
});

/** @param {Target[]} targets */
export async function build(targets) {
  await installDependencies();
  for (const target of targets) await refresh(target);
}

/** @param {Target} target */
export function entryOf(target) {
  return join(dist, target.name, target.entry);
}
