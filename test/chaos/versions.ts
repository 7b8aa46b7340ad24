import { versionOf } from '../matrix/programs.ts';
import { etcd34, etcd35 } from '../support/etcd-versions.ts';
import { programs } from '../support/site.ts';

/** The etcd that the cluster is formed on, and the one that it is upgraded to. One of them is the etcd under test. */
export async function versionsToRun() {
  const own = { etcd: programs.etcd, version: await versionOf(programs.etcd) };
  if (own.version.startsWith('3.4.')) return { first: own, next: await etcd35() };
  return { first: await (own.version.startsWith('3.5.') ? etcd34() : etcd35()), next: own };
}

export type Versions = Awaited<ReturnType<typeof versionsToRun>>;
