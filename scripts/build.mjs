// Builds the targets that are named, or else the two that the package ships: node scripts/build.mjs [cli] [sdk] [tools]

import './install.mjs';
import { spawnSync } from 'node:child_process';
import { rmSync } from 'node:fs';

// A static import would be resolved before a fresh clone has installed it.
const { build } = await import('esbuild');

const PAGE = 'services/projector/dashboard/page';

/** @type {import('esbuild').BuildOptions} */
const FOR_NODE = { bundle: true, platform: 'node', target: 'node20', sourcemap: true, sourcesContent: false };

/** @type {Record<string, () => Promise<unknown>>} */
const TARGETS = {
  // The program is one file. A service that runs during an upgrade so never loads a part of the next release, and a
  // checkpoint can name the build that wrote it by the hash of that file.
  async cli() {
    await build({
      ...FOR_NODE,
      entryPoints: ['services/cli/main.ts'],
      outfile: 'dist/cli/quorate.cjs',
      // The first three load files that lie beside them, and the next two must be the copies that etcd3 uses. The
      // others are large, and most commands never need them.
      external: [
        'etcd3',
        'fastify',
        'prom-client',
        '@grpc/grpc-js',
        'protobufjs',
        'undici',
        '@peculiar/x509',
        'reflect-metadata',
        'yaml',
        'cockatiel',
        '@aws-sdk/*',
        'age-encryption',
        '@scure/base',
      ],
      // V8 keeps the source in memory, and at two bytes a character if any comment has one beyond Latin-1. Names stay, for
      // stack traces, and so do short lines, since Node prints the line of an uncaught error.
      minifyWhitespace: true,
      lineLimit: 120,
      banner: {
        js: "#!/usr/bin/env node\n'use strict';\nconst moduleUrl = require('node:url').pathToFileURL(__filename).href;",
      },
      define: { 'import.meta.url': 'moduleUrl' },
    });
    await build({
      entryPoints: [
        { in: `${PAGE}/main.tsx`, out: 'app' },
        { in: `${PAGE}/styles/index.css`, out: 'app' },
        `${PAGE}/index.html`,
        `${PAGE}/icon.svg`,
      ],
      outbase: PAGE,
      outdir: 'dist/cli/dashboard',
      loader: { '.html': 'copy', '.svg': 'copy' },
      bundle: true,
      format: 'esm',
      target: ['chrome123', 'firefox120', 'safari17.5'],
      minify: true,
    });
  },

  async sdk() {
    rmSync('dist/lib', { recursive: true, force: true });
    const tsc = ['node_modules/typescript/bin/tsc', '--project', 'tsconfig.lib.json'];
    if (spawnSync(process.execPath, tsc, { stdio: ['ignore', 2, 2] }).status !== 0) process.exit(1);
  },

  // The simulator, the benchmarks and the other programs that live with the tests.
  tools: () =>
    build({
      ...FOR_NODE,
      entryPoints: ['test/tools/**/main.ts'],
      outbase: 'test/tools',
      outdir: 'dist/tools',
      entryNames: '[dir]',
      format: 'esm',
      packages: 'external',
    }),
};

const named = process.argv.slice(2);
for (const name of named.length > 0 ? named : ['cli', 'sdk']) await TARGETS[name]();
