import { readdir, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { QuorateError, type Reason } from '../../../../shared/contracts/errors.ts';
import { installToolFor, snapshotTooNew } from '../../../../shared/etcd/choose-version.ts';
import { formatFlags } from '../../../../shared/etcd/flags.ts';
import { servesData } from '../../../../shared/etcd/releases.ts';
import { dataVersionOf } from '../../../../shared/etcd/storage/bolt.ts';
import { syncFolder } from '../../../../shared/runtime/files.ts';
import { list } from '../../../../shared/runtime/words.ts';
import { pathsOf } from '../../host/options.ts';
import type { Seeded } from '../../snapshots/restorer.ts';
import { inspectData, prepareData } from '../data-folder.ts';
import { lackOfRoom, type RestoreDeps } from './deps.ts';
import { lastWords, runProgram } from './program.ts';
import { dataIn } from './scratch.ts';
import { chooseTool, type Tool } from './tools.ts';

function toolMissing({ host, bootstrap }: Seeded, tools: Tool[], etcdVersion: string): Reason {
  const { snapshot, bump } = bootstrap.seed;
  const found = list(tools.map(({ path, version }) => `${path} (${version})`));
  return {
    code: 'restore-tool-missing',
    host,
    message:
      tools.length > 0
        ? `${host} cannot restore snapshot ${snapshot.id} for etcd ${etcdVersion}${bump > 0 ? ' and raise its revision' : ''} with ${found}`
        : `${host} has neither etcdutl nor etcdctl, and needs one to restore snapshot ${snapshot.id}`,
    hint: `${installToolFor(etcdVersion)} Quorate then goes on by itself.`,
  };
}

/** The programs for a restore, or why it cannot begin. */
export async function meansFor(
  workshop: RestoreDeps,
  assignment: Seeded,
): Promise<{ tool: Tool; etcdVersion: string } | Reason> {
  const { snapshot, bump } = assignment.bootstrap.seed;
  const [binary, tools] = await Promise.all([workshop.binaryFor(assignment), workshop.tools.list()]);
  if ('code' in binary) return binary;
  const tool = chooseTool(tools, bump > 0, binary.version);
  if (!tool) return toolMissing(assignment, tools, binary.version);
  // The snapshot as it arrives, and the tool's copy of it.
  const full = await lackOfRoom(
    workshop,
    assignment,
    2 * snapshot.bytes,
    `restoring snapshot ${snapshot.id}`,
  );
  return full ?? { tool, etcdVersion: binary.version };
}

/** The tool would restore it, and etcd would refuse it only once the old members have been stopped. */
async function assertServable(file: string, { host, cluster, bootstrap }: Seeded, etcdVersion: string) {
  const dataVersion = await dataVersionOf(file);
  if (dataVersion === undefined || servesData(etcdVersion, dataVersion)) return;
  const what = `snapshot ${bootstrap.seed.snapshot.id}`;
  const hint = `Call the restore off (quorate cancel ${cluster}) and upgrade first, or form a cluster from it with --etcd-version ${dataVersion}.`;
  throw new QuorateError(snapshotTooNew(host, etcdVersion, what, dataVersion, hint));
}

function argumentsFor(
  { host, incarnation, identity, bootstrap }: Seeded,
  file: string,
  into: string,
): string[] {
  const { initialCluster } = identity;
  const { bump } = bootstrap.seed;
  const flags = {
    'data-dir': into,
    name: host,
    'initial-advertise-peer-urls': initialCluster.find((member) => member.host === host)?.peerUrl,
    'initial-cluster': initialCluster.map((member) => `${member.host}=${member.peerUrl}`).join(','),
    'initial-cluster-token': incarnation,
    // The server has checked the file against the hash at its end, and the fetch that it is still that file.
    'skip-hash-check': true,
    ...(bump > 0 ? { 'bump-revision': bump, 'mark-compacted': true } : {}),
  };
  return ['snapshot', 'restore', file, ...formatFlags(flags)];
}

async function assertIdentity(folder: string, assignment: Seeded): Promise<void> {
  const { memberId, clusterId } = assignment.identity;
  const data = await inspectData(folder, assignment);
  if (data.kind === 'written' && data.memberId === memberId && data.clusterId === clusterId) return;
  const made = data.kind === 'written' ? `member ${data.memberId} of ${data.clusterId}` : 'no raft log';
  throw new Error(`the tool made ${made}, where member ${memberId} of ${clusterId} was due`);
}

/** The tools leave some of what they write in the page cache. */
async function syncTree(folder: string): Promise<void> {
  for (const name of await readdir(folder, { recursive: true })) await syncFolder(join(folder, name));
}

export async function restoreSeed(
  workshop: RestoreDeps,
  assignment: Seeded,
  snapshot: AsyncIterable<Uint8Array>,
  signal: AbortSignal,
): Promise<void> {
  const target = pathsOf(workshop.options).data(assignment);
  if ((await inspectData(target, assignment)).kind === 'written') return;
  const means = await meansFor(workshop, assignment);
  if ('code' in means) throw new QuorateError(means);
  await workshop.claimVolume();
  const scratch = await workshop.scratch.open();
  try {
    const [file, data] = [join(scratch, 'snapshot.db'), dataIn(scratch)];
    await writeFile(file, snapshot, { mode: 0o600, signal });
    await assertServable(file, assignment, means.etcdVersion);
    const { path } = means.tool;
    const ending = await runProgram(path, argumentsFor(assignment, file, data), { cwd: scratch, signal });
    if (ending.exit.code !== 0) throw new Error(`${basename(path)} ${lastWords(ending)}`);
    await rm(file);
    await assertIdentity(data, assignment);
    await syncTree(data);
    await prepareData(data, assignment);
    signal.throwIfAborted();
    // This fails if the target holds anything, which is then not ours to remove.
    await rename(data, target);
    await syncFolder(dirname(target));
  } finally {
    await workshop.scratch.close(scratch);
  }
}
