import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { bundle } from './bundle.mjs';
import { root, say } from './project.mjs';

const WARM_UP_TIMEOUT_MS = 60_000;

/**
 * Every byte of a script costs time at each start, so clients get one without the services. entry.cjs chooses.
 * @type {Record<string, RegExp | undefined>} The files whose late imports each script leaves out.
 */
const SCRIPTS = { full: undefined, client: /cli\/commands\/(dev|server|agent|backup)[\w-]*\.ts$/ };

/** The entry, the scripts that it runs, and V8's compiled code for the client's. */
export async function compileCli() {
  /** @type {import('./output.mjs').Files} */
  const files = new Map([['quorate.cjs', readFileSync(join(root, 'scripts/lib/entry.cjs'), 'utf8')]]);
  for (const [name, without] of Object.entries(SCRIPTS)) files.set(`${name}.js`, await script(without));
  const cache = warmUp(files);
  return cache ? files.set('client.cache', cache) : files;
}

/**
 * A script and no ES module, since Node 20 takes a code cache only for those. What is imported late still runs late.
 * @param {RegExp | undefined} without
 */
async function script(without) {
  const [code = ''] = (
    await bundle('cli', {
      entryPoints: ['services/cli/main.ts'],
      // These load files that lie beside them, but for undici, which is large and seldom needed.
      external: ['etcd3', 'fastify', 'prom-client', 'undici'],
      format: 'cjs',
      supported: { 'dynamic-import': false },
      define: { 'import.meta.url': '__url' },
      // Names stay, for stack traces.
      minifyWhitespace: true,
      minifySyntax: true,
      lineLimit: 200,
      plugins: [{ name: 'trim', setup: (build) => trim(build, without) }],
    })
  ).values();
  // esbuild escapes all but regular expressions. One wide character would double the script's size in memory.
  const ascii = code.replace(
    /[\u0080-\uffff]/g,
    (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
  return `// ${createHash('sha256').update(ascii).digest('hex')}\n(function (require, __url) {${ascii}})`;
}

/**
 * @param {import('esbuild').PluginBuild} build
 * @param {RegExp | undefined} without
 */
function trim(build, without) {
  // esbuild keeps all of zod, with its dozens of languages, unless it is imported as a namespace.
  build.onLoad({ filter: /\.ts$/ }, ({ path }) => ({
    contents: readFileSync(path, 'utf8').replace("import { z } from 'zod'", "import * as z from 'zod'"),
    loader: 'ts',
  }));
  build.onResolve({ filter: /^\./ }, ({ kind, importer }) =>
    kind === 'dynamic-import' && without?.test(importer) ? { external: true } : undefined,
  );
}

/**
 * V8 compiles a function when it is first called, so the cache is taken from a run.
 * @param {import('./output.mjs').Files} files
 */
function warmUp(files) {
  const cwd = mkdtempSync(join(tmpdir(), 'quorate-warm-up-'));
  try {
    for (const [file, content] of files) writeFileSync(join(cwd, file), content);
    // With no NODE_OPTIONS: V8 takes a cache only under the flags that it was made with.
    const { stderr } = spawnSync(process.execPath, [join(root, 'scripts/lib/warm-up.cjs')], {
      cwd,
      env: {},
      encoding: 'utf8',
      timeout: WARM_UP_TIMEOUT_MS,
      killSignal: 'SIGKILL',
    });
    if (existsSync(join(cwd, 'client.cache'))) return readFileSync(join(cwd, 'client.cache'));
    say(`${stderr}The CLI has no code cache, and will start more slowly.`);
    return undefined;
  } finally {
    rmSync(cwd, { recursive: true });
  }
}
