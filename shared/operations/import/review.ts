// Puts together what the agents have found, and says what is in the way of an import.

import { memberClientUrl, memberPeerUrl } from '../../contracts/address.ts';
import type { Reason } from '../../contracts/errors.ts';
import { findHostSetup, type HostSetup } from '../../contracts/import.ts';
import type { Settings } from '../../contracts/settings.ts';
import type {
  FoundEtcd,
  FoundTls,
  HostSurveyAnswer,
  ImportPlan,
  ListedEtcd,
} from '../../contracts/survey.ts';
import { type Cluster, quorumSize } from '../../domain/model/state.ts';
import { sameValue } from '../../etcd/flags.ts';
import { minorVersion } from '../../etcd/version.ts';
import {
  learnerPromoted,
  memberNotListed,
  membersDiffer,
  otherClusterOnHost,
  settingsNotShared,
  severalClusters,
  severalOnHost,
  takeoverNeedsDowntime,
} from './reasons.ts';

/** A member of the cluster, and the host that it was found on. */
export interface Reviewed {
  host: string;
  listed: ListedEtcd;
  setup: HostSetup;
  tls: FoundTls | undefined;
  /** This is absent if the host's agent already runs the member. */
  found: FoundEtcd | undefined;
}

export interface Review {
  members: Reviewed[];
  plan: ImportPlan;
  warnings: Reason[];
}

export interface ReviewTerms {
  hosts: string[];
  observe: boolean;
  allowDowntime: boolean;
  clusterId?: string | undefined;
}

type Surveys = ReadonlyMap<string, HostSurveyAnswer>;

/** A host may run members of several etcd clusters. The one that is meant has a member on the most hosts. */
function chooseClusterIds(surveys: Surveys): string[] {
  const ids = [...surveys.values()].flatMap(({ found }) => found.map(({ clusterId }) => clusterId));
  const spread = (id: string) => ids.filter((it) => it === id).length;
  return [...new Set(ids)].filter((id) => ids.every((other) => spread(other) <= spread(id)));
}

function findTaken(cluster: Cluster | undefined, host: string, surveys: Surveys): Reviewed | undefined {
  const setup = cluster && findHostSetup(cluster.spec, host);
  const member = cluster?.members.find(({ incarnation }) => incarnation === setup?.member);
  if (!setup?.taken || member?.id === undefined) return undefined;
  const { name, peerUrls, clientUrls } = setup;
  const listed = { id: member.id, name, peerUrls, clientUrls, learner: member.role === 'learner' };
  const settings = { ...setup.settings, ...cluster?.spec.settings };
  return { host, listed, setup: { ...setup, settings }, tls: surveys.get(host)?.takenTls, found: undefined };
}

function findMember(host: string, clusterId: string | undefined, surveys: Surveys): Reviewed | Reason[] {
  const { found: all = [], problems = [] } = surveys.get(host) ?? {};
  const [found, another] = all.filter((it) => it.clusterId === clusterId);
  const listed = found?.members.find(({ id }) => id === found.memberId);
  if (another) return [severalOnHost(host)];
  if (found && listed) return { host, listed, setup: found.setup, tls: found.tls, found };
  if (problems.length > 0) return problems;
  const otherIds = all.map((it) => it.clusterId);
  return [otherClusterOnHost(host, otherIds, clusterId)];
}

/** Returns the members in etcd's member list that none of the hosts has. */
function checkAllListed(members: Reviewed[]): Reason[] {
  const listed = new Map(members.flatMap(({ found }) => found?.members ?? []).map((it) => [it.id, it]));
  return [...listed.values()]
    .filter(({ id }) => !members.some((it) => it.listed.id === id))
    .map(memberNotListed);
}

function checkAlike(
  members: Reviewed[],
  what: string,
  describe: (member: Reviewed) => string | undefined,
): Reason[] {
  const values = members.flatMap((member) => {
    const value = describe(member);
    return value === undefined ? [] : { host: member.host, value };
  });
  return new Set(values.map(({ value }) => value)).size > 1 ? [membersDiffer(what, values)] : [];
}

const describeScheme = (url: string): string => (url.startsWith('https:') ? 'TLS' : 'no TLS');

function checkTakeover(name: string, members: Reviewed[], { allowDowntime }: ReviewTerms): Reason[] {
  const voters = members.filter(({ listed }) => !listed.learner).length;
  return [
    ...members.flatMap(({ found }) => found?.takeoverObstacles ?? []),
    ...checkAlike(members, 'minor version of etcd', ({ setup }) => `3.${minorVersion(setup.version)}`),
    ...(voters - 1 < quorumSize(voters) && !allowDowntime ? [takeoverNeedsDowntime(name, voters)] : []),
  ];
}

function findSharedSettings(members: Reviewed[]): Settings {
  const all = members.map(({ setup }) => setup.settings);
  return Object.fromEntries(
    Object.entries(all[0] ?? {}).filter(([flag, value]) =>
      all.every((it) => sameValue(flag, it[flag], value)),
    ),
  );
}

function planMember(
  { host, listed, setup, tls, found }: Reviewed,
  shared: Settings,
): ImportPlan['members'][number] {
  const { name, version, supervisor, dataDir, walDir, clientUrls, peerUrls } = setup;
  const voterRole = found?.leads ? 'leader' : 'voter';
  return {
    host,
    id: listed.id,
    role: listed.learner ? 'learner' : voterRole,
    taken: !found,
    name,
    version,
    supervisor,
    dataDir,
    walDir,
    clientUrls,
    peerUrls,
    settings: Object.fromEntries(Object.entries(setup.settings).filter(([flag]) => !(flag in shared))),
    tlsChecks: setup.tlsChecks,
    certificates: tls?.certificates ?? [],
  };
}

/** `cluster` is the record from an earlier run of the same import, if there is one. */
export function review(
  name: string,
  cluster: Cluster | undefined,
  terms: ReviewTerms,
  surveys: Surveys,
): Review {
  const named = cluster?.bootstrap?.clusterId ?? terms.clusterId;
  const ids = named === undefined ? chooseClusterIds(surveys) : [named];
  const [clusterId] = ids;
  const results = terms.hosts.map(
    (host) => findTaken(cluster, host, surveys) ?? findMember(host, clusterId, surveys),
  );
  const members = results.flatMap((it) => (Array.isArray(it) ? [] : it));
  const unread = results.flatMap((it) => (Array.isArray(it) ? it : []));
  const settings = findSharedSettings(members);
  const planned = members.map((member) => planMember(member, settings));
  // A member on a host that could not be read would look like one on a host that is not listed.
  const missing = unread.length > 0 ? unread : checkAllListed(members);
  const obstacles = [
    ...(ids.length > 1 && [...surveys.values()].some(({ found }) => found.length > 1)
      ? [severalClusters(ids)]
      : []),
    ...missing,
    ...members.flatMap(({ found, tls }) => [...(tls?.obstacles ?? []), ...(found?.obstacles ?? [])]),
    ...checkAlike(members, 'client URL', ({ setup }) => describeScheme(memberClientUrl(setup.placement))),
    ...checkAlike(members, 'peer URL', ({ setup }) => describeScheme(memberPeerUrl(setup.placement))),
    ...checkAlike(members, 'check of client certificates', ({ found }) => found?.clientAuth),
    ...(terms.observe || missing.length > 0 ? [] : checkTakeover(name, members, terms)),
  ];
  const ownSettings = [...new Set(planned.flatMap((it) => Object.keys(it.settings)))];
  const learners = terms.observe ? [] : members.filter(({ listed }) => listed.learner);
  return {
    members,
    plan: { clusterId: clusterId ?? null, members: planned, settings, obstacles },
    warnings: [
      ...members.flatMap(({ found }) => [
        ...(found?.warnings ?? []),
        ...((terms.observe && found?.takeoverObstacles) || []),
      ]),
      ...(ownSettings.length > 0 ? [settingsNotShared(name, ownSettings)] : []),
      ...learners.map(({ host }) => learnerPromoted(host)),
    ],
  };
}
