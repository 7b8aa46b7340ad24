import { execFileSync } from 'node:child_process';
import { open, readFile, rename, rm, stat, truncate, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { inspectData } from '../../../services/agent/etcd/data-folder.ts';
import { diagnose } from '../../../services/agent/etcd/diagnosis.ts';
import { readLastRun } from '../../../services/agent/etcd/log.ts';
import { startEtcd } from '../../../services/agent/etcd/process.ts';
import { minorVersion } from '../../../shared/etcd/version.ts';
import { programs, Site } from '../../support/site.ts';
import { until } from '../../support/until.ts';
import { etcdClient } from '../../support/writer.ts';
import { versionOf } from '../../tools/matrix/programs.ts';

const WAL = 'member/wal/0000000000000000-0000000000000000.wal';
const DB = 'member/snap/db';
const PAGE = 4096;

let site: Site;
let client: string;
let peer: string;
let copies = 0;

function start(folder: string, ...more: string[]) {
  const args = [
    ...[
      '--name=a',
      `--data-dir=${folder}`,
      `--initial-cluster=a=${peer}`,
      '--logger=zap',
      '--snapshot-count=10',
    ],
    ...[`--listen-client-urls=${client}`, `--advertise-client-urls=${client}`],
    ...[`--listen-peer-urls=${peer}`, `--initial-advertise-peer-urls=${peer}`],
    ...more,
  ];
  return startEtcd({
    binary: { path: programs.etcd, version: '' },
    args,
    env: {},
    address: '127.0.0.1',
    log: `${folder}.log`,
  });
}

let written: { memberId: string; clusterId: string };

beforeAll(async () => {
  site = await Site.create();
  [client, peer] = [site.ports.take(), site.ports.take()].map((port) => `http://127.0.0.1:${port}`);
  const etcd = await start(join(site.dir, 'whole'));
  const writer = etcdClient(client);
  const { header } = await until('etcd serves', () => writer.put('k').value('v').exec());
  written = {
    memberId: BigInt(header.member_id).toString(16),
    clusterId: BigInt(header.cluster_id).toString(16),
  };
  for (let n = 0; n < 30; n++) await writer.put(`k${n}`).value(`value-${n}-`.padEnd(300, 'v'));
  writer.close();
  await etcd.stop(10_000);
});
afterAll(() => site.close());

/** What the agent makes of etcd's exit on a copy of the data that `harm` was done to. */
async function diagnosisAfter(harm: (folder: string) => Promise<unknown>, ...flags: string[]) {
  const folder = join(site.dir, `copy-${++copies}`);
  // cp keeps the raft log's 64 MB of reserved space a hole, where the system can.
  execFileSync('cp', ['-R', join(site.dir, 'whole'), folder]);
  await harm(folder);
  const exit = await (await start(folder, ...flags)).exited;
  return diagnose('a', await readLastRun(`${folder}.log`), exit, `${folder}.log`);
}

async function overwrite(path: string, position: number, bytes: Buffer) {
  const file = await open(path, 'r+');
  await file.write(bytes, 0, bytes.length, position).finally(() => file.close());
}

test('the head of a real raft log names the member and the cluster that etcd names', async () => {
  expect(await inspectData(join(site.dir, 'whole'), { member: 'm' })).toMatchObject({
    kind: 'written',
    ...written,
  });
});

test.for([
  {
    damage: 'flipped bytes in the raft log',
    says: /crc mismatch/,
    harm: async (folder) => {
      const wal = join(folder, WAL);
      await overwrite(wal, (await readFile(wal)).indexOf('value-20-'), Buffer.from('XXXX'));
    },
  },
  {
    damage: 'a raft log without its first file',
    says: /wal: file not found/,
    harm: (folder) =>
      rename(join(folder, WAL), join(folder, 'member/wal/0000000000000005-0000000000000099.wal')),
  },
  {
    damage: 'a database of garbage',
    says: /invalid database/,
    harm: (folder) => writeFile(join(folder, DB), Buffer.alloc(16 * PAGE, 'garbage')),
  },
  {
    damage: "garbage in the database's pages",
    says: /panic: |fatal error: /,
    harm: async (folder) => {
      const { size } = await stat(join(folder, DB));
      await overwrite(join(folder, DB), 2 * PAGE, Buffer.alloc(size - 2 * PAGE, 'garbage'));
    },
  },
  {
    damage: 'a database cut short',
    says: /fault|panic: |too small/,
    harm: (folder) => truncate(join(folder, DB), 2 * PAGE + 100),
  },
  {
    damage: 'a deleted database',
    says: /failed to recover v3 backend/,
    harm: (folder) => rm(join(folder, DB)),
  },
])('$damage is data-damaged, in the words of etcd', async ({ harm, says }) => {
  expect(await diagnosisAfter(harm)).toMatchObject({
    code: 'data-damaged',
    message: expect.stringMatching(says),
  });
});

test.for(['--auto-compaction-retention=x', '--heartbeat-interval=900', '--log-level=x', '--auth-token=x'])(
  '%s is a rejected setting, and no cause for a rebuild',
  async (flag) => {
    expect((await diagnosisAfter(async () => undefined, flag)).code).toBe('setting-rejected');
  },
);

// 3.7 starts from the last snapshot that the raft log names, whether or not its file is there.
const replaysWholeLog = minorVersion(await versionOf(programs.etcd)) < 7;

test.skipIf(replaysWholeLog)('a deleted snap folder is data-damaged from 3.7 on', async () => {
  const harm = (folder) => rm(join(folder, 'member/snap'), { recursive: true });
  expect((await diagnosisAfter(harm)).code).toBe('data-damaged');
});

test.runIf(replaysWholeLog)('etcd makes up for a deleted snap folder from a whole raft log', async () => {
  const folder = join(site.dir, 'no-snap');
  execFileSync('cp', ['-R', join(site.dir, 'whole'), folder]);
  await rm(join(folder, 'member/snap'), { recursive: true });
  const etcd = await start(folder);
  const reader = etcdClient(client);
  site.onClose(() => reader.close());
  expect(await until('etcd serves', () => reader.get('k29').string())).toMatch(/^value-29-/);
  await etcd.stop(10_000);
});
