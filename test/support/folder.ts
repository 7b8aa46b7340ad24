import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

/** Creates an empty folder that is deleted when the test ends. */
export async function newFolder() {
  const dir = await mkdtemp(join(tmpdir(), 'quorate-'));
  onTestFinished(() => rm(dir, { recursive: true, force: true }));
  return dir;
}
