import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { installDependencies } from './dependencies.mjs';
import { refresh } from './output.mjs';
import { dist, fail, root } from './project.mjs';
import { runTool } from './run.mjs';

/** @typedef {import('./output.mjs').Target} Target */

/** Bundled CommonJS packages call `require` for Node's own modules, and an ES module has none. */
const REQUIRE_BANNER =
  "import { createRequire as __createRequire } from 'node:module';\n" +
  'const require = __createRequire(import.meta.url);';

/** @type {Target} */
export const cli = {
  name: 'cli',
  sources: ['services', 'shared'],
  entry: 'quorate.js',
  async compile() {
    const files = await bundle(this.name, {
      entryPoints: { quorate: 'services/cli/main.ts' },
      // Most of these load files that lie beside them, and our policies must come from etcd3's cockatiel.
      external: ['etcd3', 'cockatiel', 'pino', 'fastify', 'prom-client'],
    });
    for (const [file, text] of await dashboard()) files.set(join('dashboard', file), text);
    const text = files.get(this.entry) ?? '';
    return files.set(this.entry, text.startsWith('#!') ? text : `#!/usr/bin/env node\n${text}`);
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
    splitting: false,
    minify: true,
    banner: {},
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
  compile: () => bundle(name, { entryPoints: [`test/${name}/main.ts`], packages: 'external' }),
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

/**
 * @param {string} name
 * @param {import('esbuild').BuildOptions} options
 */
async function bundle(name, options) {
  // Not imported at the top: on a fresh clone it is not installed yet.
  const esbuild = await import('esbuild');
  const outdir = join(dist, name);
  try {
    const { outputFiles } = await esbuild.build({
      absWorkingDir: root,
      outdir,
      bundle: true,
      platform: 'node',
      target: 'node20',
      format: 'esm',
      // A command loads only its own code. Chunks lie beside the entry, so that a path relative to
      // `import.meta.url` means the same in all, and are named by content, so that builds can coexist.
      splitting: true,
      chunkNames: '[name]-[hash]',
      banner: { js: REQUIRE_BANNER },
      logLevel: 'warning',
      ...options,
      write: false,
    });
    return new Map(outputFiles.map((file) => [relative(outdir, file.path), file.text]));
  } catch (error) {
    if (error instanceof Error && 'errors' in error) fail(`Failed to build dist/${name}`);
    throw error;
  } finally {
    // Its helper process would otherwise stay for as long as the program that runs next.
    await esbuild.stop();
  }
}
