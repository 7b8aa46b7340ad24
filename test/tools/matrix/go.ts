import { existsSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { withScratch } from '../../../shared/binaries/cache.ts';
import { canRun } from '../../../shared/binaries/locate.ts';
import { run } from '../../../shared/binaries/run.ts';

/** Two cores compile etcd in two minutes when nothing is cached. This only has to end a build that hangs. */
const BUILD_TIMEOUT_MS = 30 * 60_000;

/**
 * Builds programs from their makers' Go modules into `folder`, unless it is there. `modules` has the module of each
 * program by name. Go checks them against its checksum database.
 */
export async function buildWithGo(folder: string, version: string, modules: Record<string, string>) {
  if (existsSync(folder)) return;
  const names = Object.keys(modules).join(', ');
  if (!(await canRun('go'))) throw new Error(`${names} ${version} must be built, and Go is not on PATH`);
  console.error(`Building ${names} ${version} with Go`);
  await withScratch(process.env, async (cwd) => {
    const env = { ...process.env, CGO_ENABLED: '0' };
    const go = (...args: string[]) => run('go', args, { env, cwd, timeoutMs: BUILD_TIMEOUT_MS });
    // `go install` refuses etcd's modules because of their `replace` lines, which Go ignores in a dependency.
    await go('mod', 'init', 'build');
    await go('get', '-tool', ...Object.values(modules).map((module) => `${module}@v${version}`));
    for (const [name, module] of Object.entries(modules)) await go('build', '-o', `bin/${name}`, module);
    await mkdir(dirname(folder), { recursive: true });
    await rename(join(cwd, 'bin'), folder).catch((error) => {
      // Another test file has built the same meanwhile.
      if (!existsSync(folder)) throw error;
    });
  });
}
