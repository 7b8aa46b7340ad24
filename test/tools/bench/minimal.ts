import { join } from 'node:path';
import { build, stop } from 'esbuild';
import type { Site } from '../../support/site.ts';

/** Bundles a program of this folder into the site's folder, and returns the command that runs it. */
export async function minimalClient(site: Site, name = 'minimal-client'): Promise<string[]> {
  const outfile = join(site.dir, `${name}.cjs`);
  await build({
    entryPoints: [`test/tools/bench/${name}.ts`],
    outfile,
    bundle: true,
    minify: true,
    platform: 'node',
    // As the CLI is: Node starts CommonJS sooner than an ES module.
    format: 'cjs',
  });
  await stop();
  return [process.execPath, outfile];
}
