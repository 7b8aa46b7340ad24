import { randomBytes } from 'node:crypto';
import { etcdClient } from '../../support/writer.ts';

const VALUE_BYTES = 64 * 1024;

/** Writes until the database has this many bytes. */
export async function fill(endpoint: string, bytes: number) {
  const client = etcdClient(endpoint, 60_000);
  const value = randomBytes(VALUE_BYTES);
  for (let batch = 0; Number((await client.maintenance.status()).dbSize) < bytes; batch++)
    await Promise.all(
      Array.from({ length: 32 }, (_, n) => client.put(`bulk/${batch}/${n}`).value(value).exec()),
    );
  client.close();
}
