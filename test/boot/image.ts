import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { withScratch } from '../../shared/binaries/cache.ts';
import { run } from '../../shared/binaries/run.ts';
import { debianMirror, folderFor } from '../tools/matrix/programs.ts';

const SCRIPT = resolve('test/boot/image.sh');

/** The folder of the guests' disk image, kernel and initrd. It is built once for each version of its script. */
export async function baseImage() {
  const digest = createHash('sha256').update(readFileSync(SCRIPT)).digest('hex').slice(0, 12);
  const folder = folderFor(`debian-image-${digest}`);
  if (existsSync(folder)) return folder;
  console.error(`Building a Debian image in ${folder}`);
  await withScratch(process.env, async (scratch) => {
    const draft = join(scratch, 'image');
    await mkdir(draft);
    await run('sh', [SCRIPT, draft, await debianMirror()], { env: process.env, timeoutMs: 3_600_000 });
    await mkdir(folderFor(''), { recursive: true });
    await rename(draft, folder);
  });
  return folder;
}
