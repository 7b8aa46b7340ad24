import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { errnoCode, errorMessage, QuorateError } from '../../../../shared/contracts/errors.ts';
import type { Snapshot } from '../../../../shared/contracts/snapshots.ts';
import { type Clock, sleep } from '../../../../shared/runtime/clock.ts';

/** This is enough to send 8 GiB at 5 MiB a second. */
const HOOK_MINUTES = 30;
/**
 * After a hook has failed, its error output is awaited for this long. A process that it started may keep the pipe open.
 */
const STDERR_GRACE_MS = 200;
const SHOWN_CHARS = 300;

/**
 * Runs the operator's program on a snapshot's file, with no shell. At its timeout, or when the server stops, the
 * program is killed with all its children.
 */
export async function runHook(
  program: string,
  { path, cluster, snapshot }: { path: string; cluster: string; snapshot: Snapshot },
  clock: Clock,
  signal: AbortSignal,
): Promise<void> {
  signal.throwIfAborted();
  // The server's own variables can hold credentials.
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('QUORATE_'));
  const env = {
    ...Object.fromEntries(inherited),
    SNAPSHOT_CLUSTER: cluster,
    SNAPSHOT_ID: snapshot.id,
    SNAPSHOT_CAUSE: snapshot.cause,
    SNAPSHOT_TAKEN_AT: snapshot.takenAt,
    SNAPSHOT_SHA256: snapshot.sha256,
  };
  const child = spawn(program, [path], { env, stdio: ['ignore', 'ignore', 'pipe'], detached: true });
  let errorOutput = '';
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    errorOutput = (errorOutput + text).slice(-SHOWN_CHARS);
  });
  const drained = new Promise((resolve) => child.stderr.once('close', resolve));

  let failure: string | undefined;
  const kill = (why: string) => {
    failure = why;
    try {
      if (child.pid !== undefined) process.kill(-child.pid, 'SIGKILL');
    } catch (error) {
      if (errnoCode(error) !== 'ESRCH') failure = `${why}, and could not be ended (${errorMessage(error)})`;
    }
  };
  const stop = () => kill('was ended, since the server is stopping');
  const cancelTimeout = clock.after(HOOK_MINUTES * 60_000, () =>
    kill(`took more than ${HOOK_MINUTES} minutes`),
  );
  signal.addEventListener('abort', stop);
  try {
    const [status, killedBy] = await once(child, 'exit');
    if (status === 0) return;
    failure ??= killedBy ? `was killed by ${killedBy}` : `exited with status ${status}`;
    await Promise.race([drained, sleep(clock, STDERR_GRACE_MS, signal)]);
  } catch (error) {
    failure = `could not be started (${errnoCode(error) ?? errorMessage(error)})`;
  } finally {
    cancelTimeout();
    signal.removeEventListener('abort', stop);
    child.stderr.destroy();
  }
  const lastLine = errorOutput
    .trim()
    .split('\n')
    .at(-1)
    ?.replace(/\p{Cc}/gu, ' ');
  throw new QuorateError({
    code: 'snapshot-hook-failed',
    message: `the hook ${program} ${failure} on snapshot ${snapshot.id} of ${cluster}${lastLine ? `: ${lastLine}` : ''}`,
    hint: `The snapshot is stored, and the hook is run again. Try it on the server: ${program} ${path}`,
  });
}
