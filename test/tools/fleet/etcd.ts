import { createHash } from 'node:crypto';
import { open, readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import type { Endpoint } from '../../../shared/etcd/client.ts';
import { BoltWriter } from '../../../shared/etcd/storage/bolt-writer.ts';
import { CONTENTS } from '../../sim/fakes/data.ts';
import { ModelEtcd } from '../../sim/fakes/etcd.ts';

/**
 * Returns a modelled etcd whose snapshots are real, empty databases. A real server reads the revision of each snapshot,
 * and takes another for as long as it has none to save changes after. `path` is a file that this may write.
 */
export async function withRealSnapshots(path: string) {
  const file = await open(path, 'w');
  const writer = new BoltWriter(file, 4096);
  await writer.writeBucket(Buffer.from('key'), []);
  await writer.finish().finally(() => file.close());
  const empty = await readFile(path);

  return class extends ModelEtcd {
    override async *snapshot(of: Endpoint) {
      const pages = Buffer.from(empty);
      (await buffer(super.snapshot(of))).copy(pages, CONTENTS.from, CONTENTS.from, CONTENTS.to);
      yield Buffer.concat([pages, createHash('sha256').update(pages).digest()]);
    }
  };
}
