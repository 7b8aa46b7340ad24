import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Site } from './site.ts';
import { until } from './until.ts';
import { etcdClient } from './writer.ts';

/** As both ends of a range, this means every key. */
const ALL = Buffer.of(0);

/** Waits until a cluster has a base snapshot, and its changes are being saved. */
export const whenSaving = (site: Site, cluster: string) =>
  site.viewWhere(cluster, ({ snapshots }) => snapshots.changes === 'saving');

/** Makes calls with a client of its own. */
export function withEtcd<T>(
  endpoint: string,
  use: (client: ReturnType<typeof etcdClient>) => PromiseLike<T>,
) {
  const client = etcdClient(endpoint, 30_000);
  return Promise.resolve(use(client)).finally(() => client.close());
}

/** Returns the revision of the write. */
export const write = (endpoint: string, key: string, value: string | Buffer) =>
  withEtcd(endpoint, async (client) => Number((await client.put(key).value(value)).header.revision));

/** Returns every key with its value, its revisions, its version and its lease. */
export const readAll = async (client: ReturnType<typeof etcdClient>, revision = 0) =>
  (await client.kv.range({ key: ALL, range_end: ALL, revision })).kvs;

/** Returns the keys with their values, once the endpoint serves. */
export const contentsOf = (endpoint: string) =>
  until(`${endpoint} serves`, async () =>
    Object.fromEntries((await withEtcd(endpoint, readAll)).map(({ key, value }) => [`${key}`, `${value}`])),
  );

/** Returns the paths of the segments in the site's snapshot folder, oldest first. */
export async function segmentFiles(site: Site, cluster: string) {
  const folder = join(site.snapshotDir, cluster, 'changes');
  const names = await readdir(folder, { recursive: true });
  return names
    .filter((name) => name.includes('.changes'))
    .sort()
    .map((name) => join(folder, name));
}
