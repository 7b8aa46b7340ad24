import { readdir, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { QuorateError, type Reason } from '../../../../shared/contracts/errors.ts';
import { installToolHint, snapshotTooNew } from '../../../../shared/etcd/choose-version.ts';
import { formatFlags } from '../../../../shared/etcd/flags.ts';
import { servesData } from '../../../../shared/etcd/releases.ts';
import { describeDatabase } from '../../../../shared/etcd/storage/database.ts';
import { syncFolder } from '../../../../shared/runtime/files.ts';
import { list } from '../../../../shared/runtime/words.ts';
import { agentPaths } from '../../host/options.ts';
import type { Seeded } from '../../snapshots/restorer.ts';
import { inspectData, prepareData } from '../data-folder.ts';
import { checkDiskSpace, type RestoreDeps } from './deps.ts';
import { describeExit, runEtcdProgram } from './program.ts';
import { scratchDataFolder } from './scratch.ts';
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
    hint: `${installToolHint(etcdVersion)} Quorate then goes on by itself.`,
  };
}

/** Chooses the programs for a restore, or says why the restore cannot begin. */
export async function planRestore(
  deps: RestoreDeps,
  assignment: Seeded,
): Promise<{ tool: Tool; etcdVersion: string } | Reason> {
  const { snapshot, bump } = assignment.bootstrap.seed;
  const [binary, tools] = await Promise.all([deps.binaryFor(assignment), deps.tools.list()]);
  if ('code' in binary) return binary;
  const tool = chooseTool(tools, bump > 0, binary.version);
  if (!tool) return toolMissing(assignment, tools, binary.version);
  // The disk must hold both the fetched snapshot and the tool's copy of it.
  const full = await checkDiskSpace(
    deps,
    assignment,
    2 * snapshot.bytes,
    `restoring snapshot ${snapshot.id}`,
  );
  return full ?? { tool, etcdVersion: binary.version };
}

/**
 * Refuses a snapshot of a newer etcd. The tool would restore it, and etcd would refuse it only after the old members
 * had been stopped.
 */
async function assertServable(file: string, { host, cluster, bootstrap }: Seeded, etcdVersion: string) {
  const { dataVersion } = await describeDatabase(file);
  if (dataVersion === undefined || servesData(etcdVersion, dataVersion)) return;
  const what = `snapshot ${bootstrap.seed.snapshot.id}`;
  const hint = `Call the restore off (quorate cancel ${cluster}) and upgrade first, or form a cluster from it with --etcd-version ${dataVersion}.`;
  throw new QuorateError(snapshotTooNew(host, etcdVersion, what, dataVersion, hint));
}

function buildRestoreArgs(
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
    // The server has checked the file against the hash at its end, and the fetch has checked that it is the same file.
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

/** The restore tools do not fsync everything that they write. */
async function syncTree(folder: string): Promise<void> {
  for (const name of await readdir(folder, { recursive: true })) await syncFolder(join(folder, name));
}

export async function restoreSnapshot(
  deps: RestoreDeps,
  assignment: Seeded,
  snapshot: AsyncIterable<Uint8Array>,
  signal: AbortSignal,
): Promise<void> {
  const target = agentPaths(deps.options).data(assignment);
  if ((await inspectData(target, assignment)).kind === 'written') return;
  const plan = await planRestore(deps, assignment);
  if ('code' in plan) throw new QuorateError(plan);
  await deps.claimVolume();
  const scratch = await deps.scratch.open();
  try {
    const [file, data] = [join(scratch, 'snapshot.db'), scratchDataFolder(scratch)];
    await writeFile(file, snapshot, { mode: 0o600, signal });
    await assertServable(file, assignment, plan.etcdVersion);
    const { path } = plan.tool;
    const result = await runEtcdProgram(path, buildRestoreArgs(assignment, file, data), {
      cwd: scratch,
      signal,
    });
    if (result.exit.code !== 0) throw new Error(`${basename(path)} ${describeExit(result)}`);
    await rm(file);
    await assertIdentity(data, assignment);
    await syncTree(data);
    await prepareData(data, assignment);
    signal.throwIfAborted();
    // The rename fails if the target holds any files, and Quorate must not remove those.
    await rename(data, target);
    await syncFolder(dirname(target));
  } finally {
    await deps.scratch.close(scratch);
  }
}
