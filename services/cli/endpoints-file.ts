import { rm } from 'node:fs/promises';
import { formatDuration } from '../../shared/contracts/duration.ts';
import { errorMessage, QuorateError, wrapSystemError } from '../../shared/contracts/errors.ts';
import { readText, replaceFile } from '../../shared/runtime/files.ts';
import { runProgram } from '../../shared/runtime/run-program.ts';

/** A command that hangs would keep every later change out of the file. */
const COMMAND_TIMEOUT_MS = 5 * 60_000;

export interface Delivery {
  /** The file that is to hold the endpoints. */
  out?: string | undefined;
  /** The shell command to run when they have changed. */
  exec?: string | undefined;
}

/** A restore or a rebuild reorders the members, which is no reason to restart a client. */
export const isSameSet = (a: string[], b: string[] | undefined): boolean =>
  `${a.toSorted()}` === `${b?.toSorted()}`;

async function runCommand(
  command: string,
  cluster: string,
  urls: string[],
  signal: AbortSignal,
): Promise<void> {
  // The endpoints are passed in the environment, so that they never become a part of the shell's line.
  const env = { ...process.env, QUORATE_CLUSTER: cluster, QUORATE_ENDPOINTS: urls.join(',') };
  const result = await runProgram('/bin/sh', ['-c', command], {
    env,
    signal,
    timeoutMs: COMMAND_TIMEOUT_MS,
    ownGroup: true,
    mayLeaveChildren: true,
  });
  if (result.code === 0) return;
  const ending =
    result.code === undefined
      ? `was ended by ${result.signal ?? errorMessage(result.startError)}`
      : `exited ${result.code}`;
  const how =
    result.killedFor === 'timeout' ? `did not end within ${formatDuration(COMMAND_TIMEOUT_MS)}` : ending;
  const lastLine = result.stderr.trim().split('\n').at(-1);
  throw new QuorateError({
    code: 'exec-failed',
    message: `the command of --exec ${how}${lastLine ? `: ${lastLine}` : ''}`,
    hint: 'With --watch, it is run again until it succeeds. Otherwise, mend it and repeat this command.',
  });
}

/**
 * Writes the endpoints and runs the command, unless the file has them already. Returns whether it did either. A mark
 * beside the file outlasts a crash or a failure between the two, so that the next call runs the command.
 */
export async function deliverEndpoints(
  { out, exec }: Delivery,
  cluster: string,
  urls: string[],
  signal: AbortSignal,
): Promise<boolean> {
  const mark = `${out}.pending`;
  const unwritable = (error: unknown): never => {
    throw wrapSystemError(error, {
      code: 'file-unwritable',
      message: `cannot keep the endpoints in ${out}`,
      hint: 'Give --out a file in a folder that exists, and that this user may write to.',
    });
  };
  const written = out === undefined ? undefined : await readText(out).catch(unwritable);
  const isWritten = isSameSet(urls, written?.trim().split(','));
  if (isWritten && (exec === undefined || (await readText(mark)) === undefined)) return false;
  if (out !== undefined && !isWritten) {
    if (exec !== undefined) await replaceFile(mark, '').catch(unwritable);
    await replaceFile(out, `${urls.join(',')}\n`, { mode: 0o644 }).catch(unwritable);
  }
  if (exec !== undefined) await runCommand(exec, cluster, urls, signal);
  if (out !== undefined) await rm(mark, { force: true });
  return true;
}
