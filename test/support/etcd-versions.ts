import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { buildWithGo } from '../tools/matrix/go.ts';
import { folderFor, getDebianServers, versionOf } from '../tools/matrix/programs.ts';

/** The newest release of each minor version that is maintained. */
export const NEWEST = { '3.5': '3.5.37', '3.6': '3.6.18', '3.7': '3.7.5' };

/** The last release that panics on the entries which 3.5 has logged. */
export const EARLY_3_7 = '3.7.3';

/** Returns etcd 3.4 and its etcdctl, from Debian bookworm. The first call on a machine fetches them into the cache. */
export async function etcd34() {
  const { etcd, etcdctl } = await getDebianServers('bookworm');
  return { etcd, etcdctl, version: await versionOf(etcd) };
}

/** Returns an early etcd 3.5 and its tools, from Debian trixie. It does not need Go. */
export async function etcd35() {
  const { etcd, etcdctl } = await getDebianServers('trixie');
  const etcdutl = join(dirname(etcdctl), 'etcdutl');
  if (!existsSync(etcdutl)) throw new Error(`${dirname(etcdctl)} has no etcdutl: delete it, and run again`);
  return { etcd, etcdctl, etcdutl, version: await versionOf(etcd) };
}

/**
 * Returns a release such as `3.6.14`, or the newest of `3.6`, with its tools. The first call on a machine builds them
 * with Go.
 */
export async function etcdRelease(wanted: string) {
  const version: string = NEWEST[wanted] ?? wanted;
  const folder = folderFor(`etcd-${version}`);
  await buildWithGo(folder, version, {
    etcd: 'go.etcd.io/etcd/server/v3',
    etcdctl: 'go.etcd.io/etcd/etcdctl/v3',
    etcdutl: 'go.etcd.io/etcd/etcdutl/v3',
  });
  const [etcd, etcdctl, etcdutl] = ['etcd', 'etcdctl', 'etcdutl'].map((name) => join(folder, name));
  return { etcd, etcdctl, etcdutl, version };
}

/** Returns the newest build of a minor version that the tests have. */
export const getNewestEtcd = (minor: string) => (minor === '3.4' ? etcd34() : etcdRelease(minor));
