import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import type { Etcd3 } from 'etcd3';
import { hasCode } from '../../../shared/contracts/errors.ts';
import { decodeKeyValue } from '../../../shared/etcd/changes.ts';
import { BoltReader } from '../../../shared/etcd/storage/bolt.ts';
import { abortable } from '../../../shared/runtime/abort.ts';
import { withFile } from '../../../shared/runtime/files.ts';
import { parseMemberList } from '../../support/member-list.ts';
import { until } from '../../support/until.ts';
import { etcdClient } from '../../support/writer.ts';
import { CLUSTER, type Testbed } from './arena.ts';
import type { Check, MemberObservation, SettledState } from './history.ts';
import { judgeSettled } from './judges.ts';
import type { Run } from './run.ts';

/** A page of this size is well under the 4 MB limit of a reply. */
const KEYS_A_PAGE = 10_000;

async function observe(
  { arena, history, signal }: Run,
  released: SettledState['released'],
): Promise<SettledState> {
  const answer = await arena.site.quorate.cluster(CLUSTER, { signal }).then(
    (view) => ({ view }),
    (error) => {
      const gone = hasCode(error, 'unknown-cluster');
      if (!gone && !hasCode(error, 'unreachable')) throw error;
      return { view: null, gone };
    },
  );
  const operations = structuredClone(history.operations);
  return { ...answer, released, operations, etcds: arena.etcds(), exits: await arena.exits() };
}

/** Returns the state once there is nothing left to wait for, or at the deadline. It restarts nothing. */
export async function waitUntilSettled(run: Run, deadline: number, released: SettledState['released']) {
  for (;;) {
    const calm = await observe(run, released);
    if (judgeSettled(calm).length === 0 || calm.exits.length > 0 || performance.now() > deadline) return calm;
    await delay(500, undefined, { signal: run.signal });
  }
}

/** Reads every key. Unless the read is `serializable`, the member first applies all earlier writes. */
async function readAll(client: Etcd3, serializable = false) {
  const values: Record<string, string> = {};
  const end = Buffer.of(0);
  for (let key = end; ; ) {
    const { kvs, more, header } = await client.kv.range({
      key,
      range_end: end,
      limit: KEYS_A_PAGE,
      serializable,
    });
    for (const pair of kvs) values[pair.key.toString()] = pair.value.toString();
    if (!more) return { values, revision: Number(header.revision) };
    key = Buffer.concat([kvs.at(-1).key, end]);
  }
}

export const readKeys = (arena: Testbed, host: string, serializable: boolean) =>
  until(`${host} answers`, async () => {
    const client = etcdClient(arena.endpoint(host), 10_000, arena.credentials);
    const { values } = await readAll(client, serializable).finally(() => client.close());
    return new Set(Object.keys(values));
  });

/** Lists the keys in a snapshot file. The campaign's clients delete none. */
const readKeysInFile = (path: string) =>
  withFile(path, async (file) => {
    const database = await BoltReader.open(file);
    const keys: string[] = [];
    for await (const items of database.walk(await database.bucket('key')))
      keys.push(...items.map(({ value }) => decodeKeyValue(value).key));
    return keys;
  });

/** Builds the last saved point and verifies it, and then saves a snapshot. Each may first have to outwait an outage. */
export async function trySnapshots({ arena, signal }: Run): Promise<Check['snapshots']> {
  const { snapshots } = arena.site.quorate;
  const file = join(arena.site.dir, 'point.db');
  const isCaughtUp = async () => {
    const { warnings, snapshots } = await arena.site.quorate.cluster(CLUSTER, { signal });
    return (
      snapshots.changes === 'saving' &&
      !warnings.some(({ code }) => /^(snapshot|changes|server-backup)/.test(code))
    );
  };
  await abortable(
    until('changes are being saved, and the bucket has caught up', isCaughtUp, 120_000),
    signal,
  );
  const { id } = await snapshots.build(CLUSTER, { toRevision: 'latest' }, { signal });
  await snapshots.verify(CLUSTER, { id, signal });
  await snapshots.get(CLUSTER, file, { id, signal, overwrite: true });
  const saved = await snapshots.save(CLUSTER, { signal });
  return {
    saved,
    newest: await snapshots.find(CLUSTER, undefined, { signal }),
    keysAtPoint: await readKeysInFile(file),
  };
}

async function listMembers({ network }: Testbed, host: string) {
  return parseMemberList(await network.etcdctl(host, 'member', 'list'));
}

async function observeMember(
  arena: Testbed,
  host: string,
  at: number | undefined,
): Promise<MemberObservation> {
  const client = etcdClient(arena.endpoint(host), 10_000, arena.credentials);
  try {
    const { values, revision: latest } = await readAll(client);
    const revision = at ?? latest;
    // etcd3's own hashKV() always throws.
    const { hash } = await client.maintenance.client.exec('Maintenance', 'HashKV', { revision });
    const { version } = await client.maintenance.status();
    return { host, values, version, hash: { revision, value: hash }, listed: await listMembers(arena, host) };
  } finally {
    client.close();
  }
}

/**
 * Reads each member in turn, and takes all hashes at one revision. A failed call is repeated, but an answer is final.
 */
export async function observeMembers({ arena, signal }: Run, hosts: string[]) {
  const observations: MemberObservation[] = [];
  for (const host of hosts) {
    const heard = until(`${host} answers`, () => observeMember(arena, host, observations[0]?.hash.revision));
    observations.push(await abortable(heard, signal));
  }
  return observations;
}
