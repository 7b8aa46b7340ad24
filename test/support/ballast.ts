import type { Etcd3 } from 'etcd3';
import type { Site } from './site.ts';
import { etcdClient } from './writer.ts';

export const MIB = 2 ** 20;
const VALUE = Buffer.alloc(16 * 1024, 'x');

/** Writes in small values, since large ones leave so many free pages behind that a defragmentation alone makes room. */
export async function addBallast({ kv }: Etcd3, bytes: number, prefix = 'ballast/') {
  for (let n = 0; n * VALUE.length < bytes; ) {
    const keys = Array.from({ length: 16 }, () => Buffer.from(`${prefix}${n++}`));
    await kv.txn({ success: keys.map((key) => ({ request_put: { key, value: VALUE } })) });
  }
}

/** Returns a client that is patient enough for large requests, and is closed with the site. */
export function clientOf(site: Site, url: string) {
  const client = etcdClient(url, 30_000);
  site.onClose(() => client.close());
  return client;
}
