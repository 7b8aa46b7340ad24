import { errnoCode, UsageError } from '../../shared/contracts/errors.ts';
import { PASSWORD_CHARS } from '../../shared/contracts/login.ts';
import { decodeText } from '../../shared/runtime/files.ts';
import { readInput } from './input.ts';

/** The longest password fits in this many bytes in any encoding. */
const MAX_BYTES = 8 * PASSWORD_CHARS;

/**
 * Reads a password from a one-line file, or from standard input for `-`. Spaces are kept and line endings are not. No
 * message repeats the path, since the user may have passed the password itself.
 */
export async function readPassword(path: string): Promise<string> {
  const unusable = (why: string, hint?: string) =>
    new UsageError(`${path === '-' ? 'standard input' : '--password-file names a file that'} ${why}`, hint);
  if (path === '-' && process.stdin.isTTY)
    throw unusable(
      'is a terminal, which would show the password',
      'Pipe it in: read -rs PASSWORD; printf %s "$PASSWORD" | quorate login set … --password-file -',
    );
  const bytes = await readInput(path, MAX_BYTES).catch((error) => {
    throw unusable(errnoCode(error) === 'ENOENT' ? 'does not exist' : `cannot be read (${errnoCode(error)})`);
  });
  const password = decodeText(bytes).replace(/^[\r\n]+|[\r\n]+$/g, '');
  if (password === '') throw unusable('is empty');
  if (password.length > PASSWORD_CHARS) throw unusable(`has more than ${PASSWORD_CHARS} characters`);
  if (/[\0\ufffd]/.test(password))
    throw unusable('is not text in UTF-8, nor in UTF-16 with a byte order mark');
  if (/[\r\n]/.test(password))
    throw unusable('has more than one line', 'Give the password and nothing else.');
  return password;
}
