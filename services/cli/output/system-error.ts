import { existsSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { errnoCode, errorMessage, type Reason } from '../../../shared/contracts/errors.ts';
import { isDiskFull } from '../../../shared/runtime/files.ts';

/** Returns the part of the error's path that is a file where a folder is needed. Node names only the whole path. */
function findBlockingFile(error: NodeJS.ErrnoException): string | undefined {
  const needsFolder = error.code === 'ENOTDIR' || (error.code === 'EEXIST' && error.syscall === 'mkdir');
  if (!needsFolder || error.path === undefined) return undefined;
  let nearest = error.path;
  while (!existsSync(nearest) && nearest !== dirname(nearest)) nearest = dirname(nearest);
  return statSync(nearest, { throwIfNoEntry: false })?.isFile() ? nearest : undefined;
}

/** Turns an error that is not Quorate's own, such as one from the file system, into a reason. */
export function explainSystemError(error: unknown): Reason {
  const file = error instanceof Error ? findBlockingFile(error) : undefined;
  if (file !== undefined) {
    return {
      code: 'file-in-the-way',
      message: `${file} is a file, where a folder is needed`,
      hint: 'Name another path, or move that file away.',
    };
  }
  if (isDiskFull(error))
    return {
      code: 'failed',
      message: errorMessage(error),
      hint: 'The disk is full. Free room, and try again.',
    };
  const aboutPath = ['EACCES', 'EROFS', 'ENOTDIR'].includes(errnoCode(error) ?? '');
  const hint = aboutPath ? 'Check that path, and that this user may use it.' : '';
  return { code: 'failed', message: errorMessage(error), hint };
}
