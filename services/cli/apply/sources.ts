import { createReadStream } from 'node:fs';
import { FILE_LIMITS } from '../../../shared/apply/cluster-file.ts';
import type { Source } from '../../../shared/apply/read.ts';
import { errnoCode, errorMessage, QuorateError, UsageError } from '../../../shared/contracts/errors.ts';

const CAUSES: Partial<Record<string, string>> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'you may not read it',
};

/** Reading stops just past the size limit, so that an endless pipe is refused like a large file. */
async function readSource(path: string): Promise<Source> {
  const file = path === '-' ? 'stdin' : path;
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === '-' ? process.stdin : createReadStream(path)) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > FILE_LIMITS.bytes) break;
    }
  } catch (error) {
    throw new QuorateError({
      code: 'invalid-file',
      message: `${file}: ${CAUSES[errnoCode(error) ?? ''] ?? errorMessage(error)}`,
      hint: 'Give each file with a -f of its own, or "-f -" for stdin.',
    });
  }
  return { file, bytes: Buffer.concat(chunks) };
}

export async function readSources(paths: string[]): Promise<Source[]> {
  const twice = paths.find((path, index) => paths.indexOf(path) !== index);
  if (twice !== undefined) throw new UsageError(`-f ${twice} is given twice`);
  const sources: Source[] = [];
  for (const path of paths) sources.push(await readSource(path));
  return sources;
}
