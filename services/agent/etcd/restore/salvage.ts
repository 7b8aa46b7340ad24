import { constants, copyFile, mkdir, open, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { type Assignment, memberSettings } from '../../../../shared/contracts/assignment.ts';
import { errorMessage, QuorateError, type Reason } from '../../../../shared/contracts/errors.ts';
import type { Settings } from '../../../../shared/contracts/settings.ts';
import { spellFlags } from '../../../../shared/etcd/flag-spellings.ts';
import { formatFlags } from '../../../../shared/etcd/flags.ts';
import { CLOSED, getStoppableLine } from '../../../../shared/etcd/log-lines.ts';
import { streamAsSnapshot } from '../../../../shared/etcd/storage/database.ts';
import { copyLogForReplay, readLogStamp } from '../../../../shared/etcd/storage/raft-log.ts';
import { agentPaths } from '../../host/options.ts';
import type { Program } from '../binaries/installed.ts';
import { inspectData } from '../data-folder.ts';
import { findEtcd } from '../process.ts';
import { checkDiskSpace, type RestoreDeps } from './deps.ts';
import { measureMember } from './disk-usage.ts';
import { describeExit, runEtcdProgram } from './program.ts';
import { SCRATCH_SOCKETS, scratchDataFolder, scratchEtcdFlags } from './scratch.ts';

/** These settings affect what a raft entry does when it is applied. The timeouts set the shortest life of a lease. */
const REPLAYED_SETTINGS =
  /^(quota-backend-bytes|heartbeat-interval|election-timeout|bcrypt-cost|.*lease-checkpoint.*)$/;
/** A run of etcd that was stopped before it could close its database is repeated, up to this many runs in all. */
const MAX_RUNS = 20;

const snapFolder = (dataFolder: string): string => join(dataFolder, 'member', 'snap');

async function assertStopped(folder: string, { host }: Assignment, stamp: string): Promise<void> {
  if (!(await findEtcd(folder)) && stamp === (await readLogStamp(folder))) return;
  throw new QuorateError({
    code: 'salvage-pending',
    host,
    message: `etcd on ${host} has yet to stop, and its data is copied only then`,
    hint: 'Its agent is stopping it.',
  });
}

async function copyData(from: string, to: string, memberId: string, signal: AbortSignal): Promise<void> {
  await copyLogForReplay(from, to, memberId, signal);
  await mkdir(snapFolder(to), { mode: 0o700 });
  for (const name of (await readdir(snapFolder(from))).filter((it) => /^db$|\.snap(\.db)?$/.test(it))) {
    signal.throwIfAborted();
    await copyFile(join(snapFolder(from), name), join(snapFolder(to), name), constants.COPYFILE_FICLONE);
  }
}

/**
 * The settings are matched in the spelling of 3.5, which has a flag for each where later versions have one list of
 * gates.
 */
function pickReplayedSettings(settings: Settings, version: string): Settings {
  const relevant = Object.entries(spellFlags(settings, '3.5')).filter(([flag]) =>
    REPLAYED_SETTINGS.test(flag),
  );
  return spellFlags(Object.fromEntries(relevant), version);
}

/**
 * Has etcd apply the copied log to the copied database, and stops it at once, before any lease can expire. This etcd
 * listens only on sockets in the scratch folder, and no client calls it, so the cluster's auth does not matter.
 */
async function replay(etcd: Program, scratch: string, assignment: Assignment, signal: AbortSignal) {
  const flags = {
    ...pickReplayedSettings(memberSettings(assignment), etcd.version),
    ...scratchEtcdFlags(scratch, assignment.host),
    'force-new-cluster': true,
  };
  const args = formatFlags(flags);
  const caughtUp = getStoppableLine(etcd.version);
  for (let run = 1; ; run++) {
    const result = await runEtcdProgram(etcd.path, args, {
      cwd: scratch,
      signal,
      onLine: (line, stop) => line.includes(caughtUp) && stop(),
    });
    const hasLogged = (words: string) => result.lines.some((line) => line.includes(words));
    if (hasLogged(caughtUp) && hasLogged(CLOSED)) return;
    if (!hasLogged(caughtUp) || run === MAX_RUNS)
      throw new Error(`etcd, replaying a copy, ${describeExit(result)}`);
    await Promise.all(
      Object.values(SCRATCH_SOCKETS).map((socket) => rm(join(scratch, socket), { force: true })),
    );
  }
}

async function* salvageData(deps: RestoreDeps, assignment: Assignment, signal: AbortSignal) {
  const folder = agentPaths(deps.options).data(assignment);
  await deps.claimVolume();
  const data = await inspectData(folder, assignment);
  if (data.kind !== 'written' || data.memberId !== assignment.identity?.memberId) {
    throw new QuorateError({
      code: 'data-lost',
      host: assignment.host,
      message: `${folder} on ${assignment.host} no longer holds the raft log of its member`,
      hint: 'The recovery is called off, since there is nothing to salvage there.',
    });
  }
  const stamp = await readLogStamp(folder);
  await assertStopped(folder, assignment, stamp);
  const binary = await deps.binaryFor(assignment);
  if ('code' in binary) throw new QuorateError(binary);
  const size = await measureMember(folder);
  const full = await checkDiskSpace(deps, assignment, size, 'a copy of the member’s data');
  if (full) throw new QuorateError(full);

  const scratch = await deps.scratch.open();
  try {
    await copyData(folder, scratchDataFolder(scratch), data.memberId, signal);
    await assertStopped(folder, assignment, stamp);
    await replay(binary, scratch, assignment, signal);
    const database = await open(join(snapFolder(scratchDataFolder(scratch)), 'db'));
    try {
      yield* streamAsSnapshot(database);
    } finally {
      await database.close();
    }
  } finally {
    await deps.scratch.close(scratch);
  }
}

export async function* salvage(
  deps: RestoreDeps,
  assignment: Assignment,
  signal: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const { host, cluster } = assignment;
  try {
    yield* salvageData(deps, assignment, signal);
  } catch (error) {
    if (error instanceof QuorateError || signal.aborted) throw error;
    const reason: Reason = {
      code: 'salvage-failed',
      host,
      message: `the data of ${host} cannot be salvaged: ${errorMessage(error)}`,
      hint: `It has not been changed, and this is tried again. Or call it off (quorate cancel ${cluster}), and recover --from another host or restore a snapshot.`,
    };
    throw new QuorateError(reason, { cause: error });
  }
}
