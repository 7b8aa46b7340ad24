import { rm } from 'node:fs/promises';
import { errnoCode, errorMessage, QuorateError } from '../../../../shared/contracts/errors.ts';
import type { Snapshot } from '../../../../shared/contracts/snapshots.ts';
import type { Clock } from '../../../../shared/runtime/clock.ts';
import { type ProgramResult, runProgram } from '../../../../shared/runtime/run-program.ts';
import type { Hook } from '../store.ts';
import type { SnapshotFolder } from './folder.ts';

/** This is enough to send 8 GiB at 5 MiB a second. */
const HOOK_MINUTES = 30;
const SHOWN_CHARS = 300;

function describeFailure({ code, signal, startError, killedFor, killError }: ProgramResult): string {
  if (startError) return `could not be started (${errnoCode(startError) ?? errorMessage(startError)})`;
  if (!killedFor) return signal ? `was killed by ${signal}` : `exited with status ${code}`;
  const why =
    killedFor === 'timeout'
      ? `took more than ${HOOK_MINUTES} minutes`
      : 'was ended, since the server is stopping';
  return killError ? `${why}, and could not be ended (${errorMessage(killError)})` : why;
}

/**
 * Runs the operator's program on a snapshot's file, with no shell. At its timeout, or when the server stops, the
 * program is killed with all its children.
 */
async function runHook(
  program: string,
  { path, cluster, snapshot }: { path: string; cluster: string; snapshot: Snapshot },
  clock: Clock,
  signal: AbortSignal,
): Promise<void> {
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
  const timeoutMs = HOOK_MINUTES * 60_000;
  const options = { env, signal, timeoutMs, clock, ownGroup: true, mayLeaveChildren: true };
  const result = await runProgram(program, [path], options);
  if (result.code === 0) return;

  const lastLine = result.stderr
    .slice(-SHOWN_CHARS)
    .trim()
    .split('\n')
    .at(-1)
    ?.replace(/\p{Cc}/gu, ' ');
  throw new QuorateError({
    code: 'snapshot-hook-failed',
    message: `the hook ${program} ${describeFailure(result)} on snapshot ${snapshot.id} of ${cluster}${lastLine ? `: ${lastLine}` : ''}`,
    hint: `The snapshot is stored, and the hook is run again. Try it on the server: ${program} ${path}`,
  });
}

/** An empty `<id>.hook` file marks a snapshot that still needs the hook, so that the mark survives a restart. */
export const createHook = (program: string, folder: SnapshotFolder, clock: Clock): Hook => ({
  pending: (cluster) => folder.use(() => folder.ids(cluster, 'hook')),
  run: (cluster, snapshot, signal) =>
    folder.use(async () => {
      await runHook(
        program,
        { path: folder.path(cluster, snapshot.id, 'db'), cluster, snapshot },
        clock,
        signal,
      );
      await rm(folder.path(cluster, snapshot.id, 'hook'), { force: true });
    }),
});
