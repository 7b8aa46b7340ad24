import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { constants, copyFile, mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import { messageOf, QuorateError } from '../../../../shared/contracts/errors.ts';
import type { Settings } from '../../../../shared/contracts/settings.ts';
import { flagsFor } from '../../../../shared/etcd/flag-spellings.ts';
import { formatFlags } from '../../../../shared/etcd/flags.ts';
import { CAUGHT_UP, CLOSED, getStoppableLine } from '../../../../shared/etcd/log-lines.ts';
import { usedBytesOf } from '../../../../shared/etcd/storage/bolt.ts';
import { copyLogForReplay, stampOf } from '../../../../shared/etcd/storage/raft-log.ts';
import { pathsOf } from '../../host/options.ts';
import type { Program } from '../binaries/installed.ts';
import { inspectData } from '../data-folder.ts';
import { findEtcd } from '../process.ts';
import { lackOfRoom, type RestoreDeps } from './deps.ts';
import { bytesUnder } from './disk-usage.ts';
import { lastWords, runProgram } from './program.ts';
import { dataIn } from './scratch.ts';

const CHUNK_BYTES = 512 * 1024;
/** The settings that bear on what an entry does. The timeouts set a lease's shortest life. */
const REPLAYED_SETTINGS =
  /^(quota-backend-bytes|heartbeat-interval|election-timeout|bcrypt-cost|.*lease-checkpoint.*)$/;
/** A run of etcd that was stopped before it could close its database is repeated, up to this many runs in all. */
const MAX_RUNS = 5;

const snapOf = (dataFolder: string): string => join(dataFolder, 'member', 'snap');

async function assertStopped(folder: string, { host }: Assignment, stamp: string): Promise<void> {
  if (!(await findEtcd(folder)) && stamp === (await stampOf(folder))) return;
  throw new QuorateError({
    code: 'salvage-pending',
    host,
    message: `etcd on ${host} has yet to stop, and its data is copied only then`,
    hint: 'Its agent is stopping it.',
  });
}

async function copyData(from: string, to: string, memberId: string, signal: AbortSignal): Promise<void> {
  await copyLogForReplay(from, to, memberId, signal);
  await mkdir(snapOf(to), { mode: 0o700 });
  for (const name of (await readdir(snapOf(from))).filter((it) => /^db$|\.snap(\.db)?$/.test(it))) {
    signal.throwIfAborted();
    await copyFile(join(snapOf(from), name), join(snapOf(to), name), constants.COPYFILE_FICLONE);
  }
}

/** They are picked as 3.5 spells them, since it has a flag for each where later versions have one list of gates. */
function replayedSettings(settings: Settings, version: string): Settings {
  const bearing = Object.entries(flagsFor(settings, '3.5')).filter(([flag]) => REPLAYED_SETTINGS.test(flag));
  return flagsFor(Object.fromEntries(bearing), version);
}

/**
 * Has etcd apply the copy's log to its database, and stops it at once, before any lease can expire. It listens only on
 * sockets in the private folder, and no client calls it, so it does not matter whether the cluster asks for passwords.
 */
async function replay(etcd: Program, scratch: string, { host, spec }: Assignment, signal: AbortSignal) {
  const [client, peer] = ['client:0', 'peer:0'];
  const flags = {
    ...replayedSettings(spec.settings, etcd.version),
    'data-dir': dataIn(scratch),
    name: host,
    'force-new-cluster': true,
    'listen-client-urls': `unix://${client}`,
    'advertise-client-urls': `unix://${client}`,
    'listen-peer-urls': `unix://${peer}`,
    'initial-advertise-peer-urls': `unix://${peer}`,
    'initial-cluster': `${host}=unix://${peer}`,
    logger: 'zap',
    'log-outputs': 'stderr',
  };
  const args = formatFlags(flags);
  for (let run = 1; ; run++) {
    const ending = await runProgram(etcd.path, args, {
      cwd: scratch,
      signal,
      stopAt: (line) => line.includes(getStoppableLine(etcd.version)),
    });
    const said = (words: string) => ending.lines.some((line) => line.includes(words));
    if (said(CAUGHT_UP) && said(CLOSED)) return;
    if (!said(CAUGHT_UP) || run === MAX_RUNS) throw new Error(`etcd, replaying a copy, ${lastWords(ending)}`);
    await Promise.all([client, peer].map((socket) => rm(join(scratch, socket), { force: true })));
  }
}

/** A closed database as etcd would stream it: the pages in use, then their SHA-256. */
async function* asSnapshot(db: string, signal: AbortSignal): AsyncGenerator<Uint8Array> {
  const hash = createHash('sha256');
  const end = (await usedBytesOf(db)) - 1;
  for await (const chunk of createReadStream(db, { end, highWaterMark: CHUNK_BYTES, signal })) {
    hash.update(chunk);
    yield chunk;
  }
  yield hash.digest();
}

async function* snapshotOf(workshop: RestoreDeps, assignment: Assignment, signal: AbortSignal) {
  const folder = pathsOf(workshop.options).data(assignment);
  await workshop.claimVolume();
  const data = await inspectData(folder, assignment);
  if (data.kind !== 'written' || data.memberId !== assignment.identity?.memberId) {
    throw new QuorateError({
      code: 'data-lost',
      host: assignment.host,
      message: `${folder} on ${assignment.host} no longer holds the raft log of its member`,
      hint: 'The recovery is called off, since there is nothing to salvage there.',
    });
  }
  const stamp = await stampOf(folder);
  await assertStopped(folder, assignment, stamp);
  const binary = await workshop.binaryFor(assignment);
  if ('code' in binary) throw new QuorateError(binary);
  const size = await bytesUnder(join(folder, 'member'));
  const full = await lackOfRoom(workshop, assignment, size, 'a copy of the member’s data');
  if (full) throw new QuorateError(full);

  const scratch = await workshop.scratch.open();
  try {
    await copyData(folder, dataIn(scratch), data.memberId, signal);
    await assertStopped(folder, assignment, stamp);
    await replay(binary, scratch, assignment, signal);
    yield* asSnapshot(join(snapOf(dataIn(scratch)), 'db'), signal);
  } finally {
    await workshop.scratch.close(scratch);
  }
}

export async function* salvage(
  workshop: RestoreDeps,
  assignment: Assignment,
  signal: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const { host, cluster } = assignment;
  try {
    yield* snapshotOf(workshop, assignment, signal);
  } catch (error) {
    if (error instanceof QuorateError || signal.aborted) throw error;
    const reason: Reason = {
      code: 'salvage-failed',
      host,
      message: `the data of ${host} cannot be salvaged: ${messageOf(error)}`,
      hint: `It has not been changed, and this is tried again. Or call it off (quorate cancel ${cluster}), and recover --from another host or restore a snapshot.`,
    };
    throw new QuorateError(reason, { cause: error });
  }
}
