import { formatDuration } from '../../contracts/duration.ts';
import type { Reason } from '../../contracts/errors.ts';
import {
  describeSupervisor,
  findHostSetup,
  type Imported,
  INHERITED_FILES,
  inheritedFolderName,
  listInheritedFlags,
  type OldSupervisor,
} from '../../contracts/import.ts';
import { quote } from '../../contracts/parse.ts';
import type { ListedEtcd } from '../../contracts/survey.ts';
import { count, list } from '../../runtime/words.ts';

const UNTOUCHED = 'Nothing was changed.';

const importLine = (cluster: string, hosts: string[]): string =>
  `quorate import ${cluster} --hosts ${hosts.join(',')} --yes`;

export const clusterObserved = (cluster: string, hosts: string[], verb: string): Reason => ({
  code: 'cluster-observed',
  message: `${cluster} is only observed until its import is finished, so Quorate refuses to ${verb} it`,
  hint: `To take it over: ${importLine(cluster, hosts)}. To stop observing it: quorate release ${cluster}`,
});

export const takeoverUnfinished = (cluster: string): Reason => ({
  code: 'still-changing',
  message: `some members of ${cluster} have been taken over, or are changing hands`,
  hint: `Let the import finish, or wait until this has handed them all back: quorate cancel ${cluster}`,
});

export const partlyTaken = (cluster: string, hosts: string[], taken: string[]): Reason => ({
  code: 'takeover-failed',
  message: `the import of ${cluster} has stopped, and Quorate runs only the ${taken.length > 1 ? 'members' : 'member'} on ${list(taken)}`,
  hint: `To go on: ${importLine(cluster, hosts)}. To hand back what was taken: quorate cancel ${cluster}`,
});

export const staysObserved = (cluster: string): Reason => ({
  code: 'cluster-observed',
  message: `${cluster} goes back to its old supervisors, and Quorate goes on observing it`,
  hint: `To stop that too: quorate release ${cluster}`,
});

export const alreadyManaged = (cluster: string): Reason => ({
  code: 'cluster-differs',
  message: `Quorate already has this cluster, or another, under the name ${cluster}`,
  hint: `See "quorate status ${cluster}". ${UNTOUCHED}`,
});

export const severalClusters = (ids: string[]): Reason => ({
  code: 'several-clusters',
  message: `the hosts run several etcd clusters on their agents' ports: ${list(ids)}`,
  hint: 'Name the one to import in --cluster-id.',
});

export const severalOnHost = (host: string): Reason => ({
  code: 'member-not-listed',
  host,
  message: `several members of the cluster listen on the ports of the agent on ${host}, and a host can have only one`,
  hint: 'Run one agent for each, with its own --host, --dir and --ports.',
});

export const otherClusterOnHost = (host: string, has: string[], wanted: string | undefined): Reason => ({
  code: 'etcd-not-found',
  host,
  message:
    has.length > 0
      ? `the etcd on ${host} is a member of the cluster ${list(has)}, and not of ${wanted}`
      : `no etcd that Quorate does not run already listens on the ports of the agent on ${host}`,
  hint: `Check --hosts, that etcd runs there, and that the agent's --ports cover its client and peer ports. ${UNTOUCHED}`,
});

export const memberNotListed = ({
  id,
  name,
  peerUrls,
}: Pick<ListedEtcd, 'id' | 'name' | 'peerUrls'>): Reason => ({
  code: 'member-not-listed',
  message: `the cluster has the member ${name === '' ? id : `${quote(name)} (${id})`} at ${list(peerUrls)}, which is on none of the listed hosts`,
  hint: `Start an agent on its host, and add that to --hosts. If the member is gone for good: etcdctl member remove ${id}`,
});

export const membersDiffer = (what: string, values: { host: string; value: string }[]): Reason => ({
  code: 'members-differ',
  message: `the members differ in their ${what}: ${values.map(({ host, value }) => `${host} has ${value}`).join(', ')}`,
  hint: `Finish that change with the tools that began it, and import then. ${UNTOUCHED}`,
});

export const settingsNotShared = (cluster: string, flags: string[]): Reason => ({
  code: 'members-differ',
  message: `the members differ in ${list(flags)}. Each host keeps its own, and a new host gets etcd's default`,
  hint: `To give all the same, once the import is finished: quorate restart ${cluster} --set ${flags[0]}=VALUE`,
});

export const learnerPromoted = (host: string): Reason => ({
  code: 'learner-promoted',
  host,
  message: `the member on ${host} is a learner, and becomes a voter once all members are taken over`,
  hint: 'Quorate keeps no lasting learners. If it must not vote, remove it before the import.',
});

export const takeoverNeedsDowntime = (cluster: string, voters: number): Reason => ({
  code: 'quorum-at-risk',
  message: `${cluster} has ${count(voters, 'voter')}, so it takes no writes while one is restarted`,
  hint: 'Pass --allow-downtime to accept that. It lasts about as long as a restart of etcd.',
});

export const takeoverWaits = (cluster: string, host: string, unfit: string[]): Reason => ({
  code: 'cluster-unhealthy',
  host: unfit[0],
  message: `${host} is taken over only once ${list(unfit)} ${unfit.length > 1 ? 'serve and report' : 'serves and reports'}, with no alarm`,
  hint: `That takes a moment after a restart. If it lasts, see "quorate status ${cluster}". If a host is gone for good, remove its member with etcdctl, and run the import again with the hosts that are left.`,
});

export const takeoverFailed = (
  cluster: string,
  cause: Reason,
  host: string,
  serves: boolean,
  taken: string[],
): Reason => ({
  code: 'takeover-failed',
  host,
  message: `${host} could not be taken over, and ${serves ? 'serves under' : 'has yet to be started by'} its old supervisor: ${cause.message}`,
  hint: `Mend that, and run the import again.${taken.length > 0 ? ` To hand back ${list(taken)} instead: quorate cancel ${cluster}` : ''}`,
});

export const oldEtcdDown = (host: string, supervisor: OldSupervisor): Reason => ({
  code: 'old-etcd-down',
  host,
  message: `etcd on ${host} is not running, and Quorate only observes it`,
  hint: `Start it as you did before. It was run as ${describeSupervisor(supervisor)}.`,
});

const supplyKeyHint = (cluster: string, hosts: string[]): string =>
  `${importLine(cluster, hosts)} --ca-cert FILE --ca-key FILE`;

export const caKeyMissing = (cluster: string, hosts: string[]): Reason => ({
  code: 'ca-key-missing',
  message: `Quorate does not have the key of the CA of ${cluster}, so it can neither issue nor renew certificates. The members keep theirs, and a new member would need a certificate and a key from that CA`,
  hint: `Go on issuing them as before, or give Quorate the key at any time: ${supplyKeyHint(cluster, hosts)}`,
});

export function memberNeedsCertificates(
  cluster: string,
  host: string,
  imported: Imported,
  folder: string,
): Reason {
  const files = listInheritedFlags(imported, host).map((flag) => INHERITED_FILES[flag]);
  return {
    code: 'ca-key-missing',
    host,
    message: `a member on ${host} needs certificates from the CA of ${cluster}, and Quorate does not have that CA's key`,
    hint: `Issue them for that host's address, and put ${list(files)} in ${folder}. Or give Quorate the key: ${supplyKeyHint(cluster, Object.keys(imported.hosts))}`,
  };
}

export function renewInheritedHint(cluster: string, host: string, imported: Imported): string {
  const paths = [...new Set(Object.values(findHostSetup({ imported }, host)?.tlsFiles ?? {}))];
  const copies = `tls/${inheritedFolderName(cluster, imported)} in the --dir of the agent on ${host}`;
  const where =
    paths.length > 0
      ? `${list(paths)}. If the agent may not read those, also replace its copies in ${copies}`
      : copies;
  return `Quorate did not issue it, and does not renew it. Renew it in ${where}. To have Quorate renew it, import with --ca-cert and --ca-key.`;
}

export const didNotServe = (cluster: string, host: string, waitedMs: number): Reason => ({
  code: 'takeover-failed',
  host,
  message: `etcd on ${host} did not serve within ${formatDuration(waitedMs)} of its start by the agent`,
  hint: `Read its log: quorate logs ${cluster} ${host}`,
});

export const suitesNeedRsa = (host: string, suites: string): Reason => ({
  code: 'setting-not-kept',
  host,
  message: `the setting cipher-suites=${suites} of the etcd on ${host} needs an RSA certificate, and Quorate issues ECDSA ones`,
  hint: `Add a suite with ECDSA or unset cipher-suites, or leave --ca-key out, so that the members keep their certificates. ${UNTOUCHED}`,
});

export const peerCaShared = (cluster: string): Reason => ({
  code: 'peer-ca-shared',
  message: `the peer ports of ${cluster} trust the CA that also signs for its clients, as they did before, so a client's certificate can get past etcd's auth there`,
  hint: `To end that once the import is finished: quorate cert rotate-ca ${cluster} --keep-ca`,
});

export const importReplaced = (cluster: string): Reason => ({
  code: 'superseded',
  message: `${cluster} has been imported again, with other hosts`,
  hint: `"quorate status ${cluster}" shows where it stands.`,
});
