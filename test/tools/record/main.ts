// Records the fixtures that later versions must open: an event log, and an agent's folder and a folder of
// snapshots as their own code writes them.

import { existsSync } from 'node:fs';
import { rmdir, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { prepareData } from '../../../services/agent/etcd/data-folder.ts';
import { openAgentFolder } from '../../../services/agent/host/agent-folder.ts';
import { saveKnownVolume } from '../../../services/agent/host/mounts/known-volume.ts';
import { type AgentOptions, agentPaths } from '../../../services/agent/host/options.ts';
import { FileStore } from '../../../services/controller/snapshots/stores/files.ts';
import { AccessEvent } from '../../../shared/contracts/access.ts';
import { AuditEvent } from '../../../shared/contracts/audit.ts';
import { ClusterEvent, HostEvent, STAGES } from '../../../shared/contracts/events.ts';
import { flattenEntry } from '../../../shared/contracts/log.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { writeJson } from '../../../shared/runtime/files.ts';
import { simulateAllEvents } from './story.ts';

const [folder] = process.argv.slice(2);
if (!folder || existsSync(folder)) {
  console.error('usage: npm run record -- NEW-FOLDER');
  process.exit(2);
}

// Nothing is written to this folder. It is on a separate volume on any Linux, so the agent records that volume.
const etcdDir = '/dev/shm/etcd';
const options = { host: 'a', dir: resolve(folder, 'agent'), etcdDir } as AgentOptions;
const { entries, records, snapshots } = await simulateAllEvents(await openAgentFolder(options));

const paths = agentPaths({ dir: options.dir, etcdDir: resolve(folder, 'etcd') });
await saveKnownVolume(options);
await rmdir(paths.logs);
for (const record of records) {
  await writeJson(paths.record(record.assignment), record);
  if (!record.retired) await prepareData(paths.data(record.assignment), record.assignment);
}
const store = new FileStore({ dir: join(folder, 'snapshots') }, { clock: systemClock, log: console });
await store.identity();
for (const { cluster, snapshot, bytes } of snapshots) {
  const draft = await store.begin(cluster, bytes.length, snapshot.id);
  await draft.append(bytes);
  await draft.commit(() => snapshot);
}
await rmdir(join(folder, 'snapshots', '.partial'));
await writeFile(join(folder, 'log.jsonl'), entries.map((entry) => `${JSON.stringify(entry)}\n`).join(''));

const recorded = new Set<string>(entries.flatMap(flattenEntry).map(({ type }) => type));
const missing = [
  ...STAGES.map((stage) => `member.${stage}`),
  ...[...ClusterEvent.options, ...HostEvent.options, ...AuditEvent.options].map(
    ({ shape }) => shape.type.value,
  ),
  ...AccessEvent.shape.type.options,
].filter((type) => !recorded.has(type));
console.log(`${entries.length} entries with ${recorded.size} types of event, and ${records.length} records`);
if (missing.length > 0) console.error(`The story brings about none of these: ${missing.join(', ')}`);
process.exitCode = missing.length > 0 ? 1 : 0;
