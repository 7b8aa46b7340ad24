// What version 1 stored. Every later version must open it, so when a test here fails, mend the code and not the files.

import { cp, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { buildCredentials } from '../../../services/access/bus/accounts.ts';
import { readGrants } from '../../../services/access/folder.ts';
import { inspectData } from '../../../services/agent/etcd/data-folder.ts';
import { openAgentFolder, readRecords } from '../../../services/agent/host/agent-folder.ts';
import { readKnownVolume } from '../../../services/agent/host/mounts/known-volume.ts';
import { type AgentOptions, agentPaths } from '../../../services/agent/host/options.ts';
import { readAgentStatus } from '../../../services/agent/host/status.ts';
import { FileStore } from '../../../services/controller/snapshots/stores/files.ts';
import { openBackup } from '../../../services/server/backup/contents.ts';
import { type Entry, flattenEntry, readEntry } from '../../../shared/contracts/log.ts';
import { Fleet } from '../../../shared/domain/model/fleet.ts';
import { Verifier } from '../../../shared/etcd/snapshot-file.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { readCredentials } from '../../../shared/sdk/credentials.ts';

const V1 = resolve('test/fixtures/v1');
const lines = (await readFile(join(V1, 'log.jsonl'), 'utf8')).trim().split('\n');
const entries: Entry[] = lines.map((line) => JSON.parse(line));

function folded() {
  const fleet = new Fleet();
  return { fleet, changes: entries.map((entry) => fleet.apply(entry)) };
}

/** Opening a folder may write to it. */
async function copyOfAgentFolder() {
  const dir = await mkdtemp(join(tmpdir(), 'quorate-fixture-'));
  onTestFinished(() => rm(dir, { recursive: true }));
  await cp(join(V1, 'agent'), dir, { recursive: true });
  return { host: 'a', dir, etcdDir: '/dev/shm/etcd' } as AgentOptions;
}

test('every entry of a version 1 log is read, with none of its fields lost', () => {
  for (const entry of entries) {
    const reading = readEntry(entry);
    // `sending` only makes two sendings of an event differ, and no reader wants it.
    const { sending: _, ...written } = JSON.parse(entry.body);
    expect(reading.decision ?? reading.event ?? reading, `entry ${entry.seq}`).toMatchObject(written);
  }
  // All the types that version 1 has.
  expect(new Set(entries.flatMap(flattenEntry).map(({ type }) => type)).size).toBe(56);
});

test('a version 1 log folds to the fleet that wrote it', () => {
  const { fleet, changes } = folded();
  expect(changes.filter(({ kind }) => kind === 'junk')).toEqual([]);
  expect(
    [...fleet.hosts.values()].map(({ name, address, drained }) => [name, address, drained]).sort(),
  ).toEqual([
    ['a', '10.0.0.1', false],
    ['c', '10.0.0.5', false],
    ['d', '10.0.0.4', false],
  ]);
  expect(fleet.hostEvenIfForgotten('b')).toMatchObject({ forgotten: true });
  expect(fleet.clusters.get('old')).toMatchObject({ destroyed: true, members: [], open: [] });
  expect(fleet.clusters.get('free')).toMatchObject({
    released: true,
    seed: { snapshot: { cause: 'recover', host: 'a' } },
    members: [],
    open: [],
  });

  const prod = fleet.clusters.get('prod');
  expect(prod).toMatchObject({
    destroyed: false,
    paused: false,
    certificates: [{ name: 'app', transient: false }],
    spec: {
      pki: { sans: ['etcd.example.com'] },
      settings: { 'snapshot-count': '500' },
      etcdVersion: '3.5.16',
      snapshots: { keep: 48 },
    },
    bootstrap: { founders: [{ host: 'a' }, { host: 'b' }, { host: 'c' }] },
    members: [
      { host: 'a', role: 'voter', stage: 'voter', founder: true, witness: false },
      { host: 'c', role: 'voter', stage: 'voter', witness: false, registeredUrl: 'https://10.0.0.5:2380' },
      { host: 'd', role: 'voter', stage: 'voter', founder: false, witness: true, version: '3.5.16' },
      { host: 'e', role: 'none', stage: 'pending' },
    ],
    open: [{ kind: 'add', goals: [{ until: 'voter', host: 'e' }] }],
  });
  expect([prod.step, prod.rollout, prod.successor, ...prod.orders]).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
  expect(prod.departed.map(({ host, retired }) => [host, retired])).toEqual([
    ['d', true],
    ['b', true],
  ]);
});

test('a version 1 agent folder opens as the host that the log knows, with its members', async () => {
  const options = await copyOfAgentFolder();
  const { fleet } = folded();
  const prod = fleet.clusters.get('prod');
  expect(await openAgentFolder(options)).toBe(fleet.hosts.get('a').agent);
  expect(await readKnownVolume(options)).toMatchObject({ point: '/dev/shm' });
  const { members } = await readAgentStatus(options.dir);
  const free = members.filter(({ cluster }) => cluster === 'free');
  expect(free.map(({ stage }) => stage).sort()).toEqual(['released', 'stopped', 'stopped', 'stopped']);
  expect(members.filter((member) => !free.includes(member))).toMatchObject([
    { cluster: 'old', stage: 'stopped', retired: true, undelivered: [] },
    { cluster: 'prod', id: prod.members[0].id, stage: 'failed', undelivered: [{ type: 'member.failed' }] },
  ]);

  const records = await readRecords(options.dir);
  for (const record of records) {
    const stored = await readFile(agentPaths(options).record(record.assignment), 'utf8');
    expect(record).toMatchObject(JSON.parse(stored));
  }
  const { assignment } = records.find((record) => record.assignment.cluster === 'prod');
  // Were the log to be folded to another lineage, the agent would seem ahead of it, and halt the cluster.
  expect(prod.recentDecisions.at(-1)).toEqual(assignment.decision);
  expect(assignment.identity.clusterId).toBe(prod.bootstrap.clusterId);
  const data = agentPaths({ ...options, etcdDir: join(V1, 'etcd') }).data(assignment);
  expect(await inspectData(data, assignment)).toEqual({ kind: 'prepared' });
});

test('a version 1 folder of snapshots has those that the log calls saved, and gives their bytes', async () => {
  const store = new FileStore({ dir: join(V1, 'snapshots') }, { clock: systemClock, log: console });
  const saved = entries.flatMap(flattenEntry).filter(({ type }) => type === 'snapshot.saved');
  expect(saved.map(({ snapshot }) => snapshot.cause)).toEqual(['recover', 'manual', 'upgrade']);
  for (const { cluster, snapshot } of saved) {
    expect(await store.list(cluster)).toContainEqual(snapshot);
    const verifier = new Verifier();
    verifier.update(await store.read(cluster, snapshot.id, 0, snapshot.bytes));
    expect(snapshot).toMatchObject(verifier.finish(snapshot.id));
  }
  const { id } = JSON.parse(await readFile(join(V1, 'snapshots', '.store.json'), 'utf8'));
  expect(await store.identity()).toBe(id);
});

test("a version 1 backup opens, with a server's grants, credentials and access events", async () => {
  const backup = await openBackup(join(V1, 'server.backup'), 'fixture');
  onTestFinished(backup.close);
  const types = [];
  for await (const entry of backup.entries()) types.push(readEntry(entry).event.type);
  expect(types).toEqual([...Array(3).fill('access.granted'), 'access.revoked']);

  const dir = await mkdtemp(join(tmpdir(), 'quorate-fixture-'));
  onTestFinished(() => rm(dir, { recursive: true }));
  for (const [name, text] of Object.entries(backup.files)) await writeFile(join(dir, name), text);
  const grants = await readGrants(dir);
  expect([...grants.values()].map(({ name, revoked }) => [name, revoked])).toEqual([
    ['a', false],
    ['operator', false],
    ['vera', true],
  ]);
  const operator = await readCredentials(join(dir, 'operator.json'));
  expect(buildCredentials(new Secret(backup.secret), grants.get('operator'), operator)).toEqual(operator);
});
