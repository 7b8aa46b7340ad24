import { existsSync, readFileSync } from 'node:fs';
import { mkdtemp, readFile, rmdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { TestContext } from 'vitest';
import type { Site } from './site.ts';
import { until } from './until.ts';

const ROOT = '/sys/fs/cgroup';

/** Returns the root of the hierarchy that has a controller. In version 2, every group can be frozen. */
function findHierarchy(controller: string) {
  if (existsSync(join(ROOT, controller, 'tasks'))) return { root: join(ROOT, controller), version: 1 };
  const file = join(ROOT, 'cgroup.subtree_control');
  const enabled = existsSync(file) ? ['freezer', ...readFileSync(file, 'utf8').split(/\s/)] : [];
  return enabled.includes(controller) ? { root: ROOT, version: 2 } : undefined;
}

/**
 * Moves a process into a new control group, which is deleted with the site. `set` takes a file and its value for each
 * version of control groups.
 */
export async function confine(site: Site, skip: TestContext['skip'], pid: number, controller: string) {
  const hierarchy = findHierarchy(controller);
  const folder = hierarchy && (await mkdtemp(join(hierarchy.root, 'quorate-test-')).catch(() => undefined));
  if (!folder) skip(`no control group with the controller ${controller} can be made here`);
  const set = (first: [string, string], second = first) => {
    const [file, value] = hierarchy.version === 1 ? first : second;
    return writeFile(join(folder, file), value);
  };
  // A process that exits meanwhile fails an attempt.
  site.onClose(() =>
    until(`${folder} is deleted`, async () => {
      const left = await readFile(join(folder, 'cgroup.procs'), 'utf8');
      for (const it of left.split('\n').filter(Boolean))
        await writeFile(join(hierarchy.root, 'cgroup.procs'), it);
      await rmdir(folder);
      return true;
    }),
  );
  await set(['cgroup.procs', `${pid}`]);
  return { folder, set };
}
