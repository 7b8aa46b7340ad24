import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { serversOf, versionOf } from '../matrix/programs.ts';

/** etcd 3.5 and its tools, from Debian trixie. The first call on a machine fetches them into the cache. */
export async function etcd35() {
  const { etcd, etcdctl } = await serversOf('trixie');
  const etcdutl = join(dirname(etcdctl), 'etcdutl');
  if (!existsSync(etcdutl)) throw new Error(`${dirname(etcdctl)} has no etcdutl: delete it, and run again`);
  return { etcd, etcdctl, etcdutl, version: await versionOf(etcd) };
}
