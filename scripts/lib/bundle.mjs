import { join, relative } from 'node:path';
import { dist, fail, root } from './project.mjs';

/**
 * Runs esbuild, and gives the text of each file by its path in `dist/<name>`.
 * @param {string} name
 * @param {import('esbuild').BuildOptions} options
 */
export async function bundle(name, options) {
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
