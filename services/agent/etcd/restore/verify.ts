// This file restores a snapshot into a scratch etcd, which listens only on sockets in a private folder.

import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { freemem, tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import * as z from 'zod';
import { QuorateError } from '../../../../shared/contracts/errors.ts';
import type { ScratchRequest, ScratchResult } from '../../../../shared/contracts/transfer.ts';
import type { Hash } from '../../../../shared/etcd/client.ts';
import { formatFlags } from '../../../../shared/etcd/flags.ts';
import { EXIT_LINES, getStoppableLine } from '../../../../shared/etcd/log-lines.ts';
import { compareVersions, isUsable, servesData } from '../../../../shared/etcd/releases.ts';
import { minorVersion } from '../../../../shared/etcd/version.ts';
import { WORKING_BYTES } from '../../../../shared/operations/recover/room.ts';
import { cannotVerify, verifyFailed } from '../../../../shared/reasons/snapshots.ts';
import { childController } from '../../../../shared/runtime/abort.ts';
import { bytes } from '../../../../shared/runtime/words.ts';
import { readFreeSpace } from '../../host/disk.ts';
import type { Program } from '../binaries/installed.ts';
import type { RestoreDeps } from './deps.ts';
import { describeExit, type Output, runEtcdProgram } from './program.ts';
import { SCRATCH_SOCKETS, scratchEtcdFlags, scratchMemberFlags } from './scratch.ts';
import { chooseTool } from './tools.ts';

const NAME = 'scratch';
/** What an etcd needs besides its database and its index of keys. */
const BASE_MEMORY_BYTES = 128 * 1024 ** 2;

const HashResponse = z.object({
  header: z.object({ revision: z.int() }),
  hash: z.int().default(0),
  compact_revision: z.int().default(0),
});

/** Prefers the version that took the snapshot, since only its hash can be compared, and then the nearest later one. */
function chooseEtcd(programs: Program[], { snapshot }: ScratchRequest): Program | undefined {
  const fit = programs.filter(
    ({ version }) => isUsable(version) && servesData(version, snapshot.dataVersion),
  );
  const nearest = (a: Program, b: Program) =>
    minorVersion(a.version) - minorVersion(b.version) || compareVersions(b.version, a.version);
  return fit.find(({ version }) => version === snapshot.etcdVersion) ?? fit.sort(nearest)[0];
}

/** The scratch etcd takes twice the snapshot. As much again as the snapshot must stay free for the host's members. */
async function findShortage({ options, scratch }: RestoreDeps, size: number): Promise<string | undefined> {
  await scratch.removeUnused();
  const disk = (await readFreeSpace(options.etcdDir)).bytes;
  const diskNeeded = 3 * size + 2 * WORKING_BYTES;
  if (disk < diskNeeded)
    return `it needs ${bytes(diskNeeded)} free under ${options.etcdDir}, and has ${bytes(disk)}`;
  const memory = freemem();
  const memoryNeeded = size + BASE_MEMORY_BYTES;
  return memory < memoryNeeded
    ? `it needs ${bytes(memoryNeeded)} of free memory, and has ${bytes(memory)}`
    : undefined;
}

/** Says why a program has failed. Unless the host was short of something, that counts against the snapshot. */
function programFailure(path: string, output: Output, { cluster, snapshot }: ScratchRequest, host: string) {
  const why = `${basename(path)} ${describeExit(output)}`;
  const isHostsFault =
    output.exit.signal === 'SIGKILL' ||
    [EXIT_LINES.diskFull, EXIT_LINES.diskError, EXIT_LINES.outOfResources].some((line) => line.test(why));
  return new QuorateError(
    isHostsFault ? cannotVerify(host, why) : verifyFailed(cluster, snapshot.id, host, why),
  );
}

/** The peer port gives the hash even if the snapshot has etcd's auth turned on. Revision 0 means the newest. */
async function fetchHash(
  socketPath: string,
  revision: number,
  signal: AbortSignal,
): Promise<Hash | undefined> {
  // Most agents never verify a snapshot, and this library takes 5 MiB.
  const { Client } = await import('undici');
  const client = new Client('http://localhost', { socketPath, headersTimeout: 0 });
  try {
    const request = { method: 'GET', path: '/members/hashkv', body: JSON.stringify({ revision }), signal };
    const { statusCode, body } = await client.request(request);
    if (statusCode !== 200) return undefined;
    const { header, hash, compact_revision } = HashResponse.parse(await body.json());
    return { hash: hash.toString(16), revision: header.revision, compactRevision: compact_revision };
  } finally {
    await client.destroy();
  }
}

/** Starts etcd on the restored data, and kills it once it serves and has given its hash. */
async function hashInEtcd(
  etcd: Program,
  scratch: string,
  request: ScratchRequest,
  host: string,
  signal: AbortSignal,
) {
  // The path of a socket is limited to about 100 bytes, which the scratch folder's alone may exceed.
  const cwd = await mkdtemp(join(tmpdir(), 'quorate-scratch-'));
  const ending = childController(signal);
  let onServing: () => void;
  const serving = new Promise<undefined>((resolve) => {
    onServing = () => resolve(undefined);
  });
  const running = runEtcdProgram(etcd.path, formatFlags(scratchEtcdFlags(scratch, NAME)), {
    cwd,
    signal: ending.signal,
    background: true,
    onLine: (line) => line.includes(getStoppableLine(etcd.version)) && onServing(),
  });
  try {
    const exited = await Promise.race([serving, running]);
    if (exited) throw programFailure(etcd.path, exited, request, host);
    const socket = join(cwd, SCRATCH_SOCKETS.peer);
    const { hashed, lastRevision } = request.snapshot;
    // etcd may refuse to name a revision that it has compacted, which the newest can be.
    const hash =
      (await fetchHash(socket, hashed?.revision ?? lastRevision ?? 0, signal)) ??
      (await fetchHash(socket, 0, signal));
    if (hash) return hash;
    throw new QuorateError(
      verifyFailed(request.cluster, request.snapshot.id, host, 'etcd cannot hash its keys'),
    );
  } finally {
    ending.abort();
    await Promise.allSettled([running]);
    await rm(cwd, { recursive: true, force: true });
  }
}

export async function verifySnapshot(
  deps: RestoreDeps,
  request: ScratchRequest,
  content: AsyncIterable<Uint8Array>,
  signal: AbortSignal,
): Promise<ScratchResult> {
  const { host } = deps.options;
  const unfit = (why: string) => new QuorateError(cannotVerify(host, why));
  const etcd = chooseEtcd(await deps.programs(), request);
  if (!etcd)
    throw unfit(`it has no etcd that reads data of ${request.snapshot.dataVersion ?? 'that version'}`);
  const tool = chooseTool(await deps.tools.list(), false, etcd.version);
  if (!tool) throw unfit(`it has no etcdutl or etcdctl that restores for etcd ${etcd.version}`);
  await deps.claimVolume();
  const shortage = await findShortage(deps, request.snapshot.bytes);
  if (shortage) throw unfit(shortage);

  const scratch = await deps.scratch.open();
  try {
    const file = join(scratch, 'snapshot.db');
    await writeFile(file, content, { mode: 0o600, signal });
    const args = ['snapshot', 'restore', file, ...formatFlags(scratchMemberFlags(scratch, NAME))];
    const restored = await runEtcdProgram(tool.path, args, { cwd: scratch, signal, background: true });
    if (restored.exit.code !== 0) throw programFailure(tool.path, restored, request, host);
    await rm(file);
    return { ...(await hashInEtcd(etcd, scratch, request, host, signal)), etcdVersion: etcd.version };
  } finally {
    await deps.scratch.close(scratch);
  }
}
