import { existsSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { withScratch } from '../../shared/binaries/cache.ts';
import { run } from '../../shared/binaries/run.ts';
import { folderFor } from '../tools/matrix/programs.ts';

/** The commit that was released as 0.1.0. */
const COMMIT = 'ef67d12';

const { env } = process;
const folder = folderFor(`quorate-${COMMIT}`);
const cli = join(folder, 'dist/cli/quorate.cjs');

/** Returns why this checkout cannot build the first release, or undefined if it can. */
export async function checkFirstRelease() {
  if (existsSync(cli)) return undefined;
  return run('git', ['cat-file', '-e', `${COMMIT}^{commit}`], { env }).then(
    () => undefined,
    () =>
      `release 0.1.0 is built from commit ${COMMIT}, which this checkout lacks: clone it with its history, or run "git fetch --unshallow"`,
  );
}

/**
 * Returns the path of the first release's CLI. The first call on a machine builds it into the cache, with the
 * dependencies of its own lock file.
 */
export async function firstRelease() {
  if (existsSync(cli)) return cli;
  await withScratch(env, async (scratch) => {
    const [archive, cwd] = [join(scratch, 'source.tar'), join(scratch, 'source')];
    await run('git', ['archive', '--output', archive, COMMIT], { env });
    await mkdir(cwd);
    await run('tar', ['-xf', archive], { env, cwd });
    await run(process.execPath, ['scripts/build.mjs', '--cli'], { env, cwd });
    await mkdir(join(folder, '..'), { recursive: true });
    await rename(cwd, folder).catch((error) => {
      // Another test file has built the same meanwhile.
      if (!existsSync(cli)) throw error;
    });
  });
  return cli;
}
