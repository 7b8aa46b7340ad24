import { minorVersion } from '../../../shared/etcd/version.ts';
import { etcd35, getNewestEtcd } from '../../support/etcd-versions.ts';
import { programs } from '../../support/site.ts';
import { versionOf } from '../matrix/programs.ts';

/**
 * Returns the etcd that the cluster is formed on, and the one that it is upgraded to. One of them is the etcd under
 * test.
 */
export async function versionsToRun() {
  const own = { etcd: programs.etcd, version: await versionOf(programs.etcd) };
  const minor = minorVersion(own.version);
  if (minor === 4) return { first: own, next: await etcd35() };
  return { first: await getNewestEtcd(`3.${minor - 1}`), next: own };
}

export type Versions = Awaited<ReturnType<typeof versionsToRun>>;
