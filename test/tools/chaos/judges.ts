import type { Check, Leftovers, ListedMember, SettledState } from './history.ts';

// Each judge looks only at the record, and returns a list of complaints that is empty if the record is good.

const EXAMPLES = 5;

/** A full disk or a wrong clock causes these warnings, which must go away once the fault has ended. */
const TRANSIENT_WARNING = /^(agent-error|(server-)?disk-full|log-unwritable)$|clock/;

/** Returns the view that the members are compared with. A released cluster must stay as it was last shown. */
const expectedView = ({ view, released }: SettledState) => released?.view ?? view;

function recovered({ view, released, gone }: SettledState) {
  if (released && view) return ['the released cluster is still shown'];
  if (gone) return released ? [] : ['the server no longer knows the cluster'];
  if (!view) return ['no projector answers'];
  return [
    ...view.warnings
      .filter(({ code }) => TRANSIENT_WARNING.test(code))
      .map(({ message }) => `a warning has outlasted its cause: ${message}`),
    ...(view.health === 'healthy' ? [] : [`the cluster is ${view.health}: ${view.summary}`]),
    ...(view.settled ? [] : ['the cluster has not settled']),
  ];
}

const operationsEnded = ({ operations }: SettledState) =>
  operations.flatMap(({ kind, text, outcome, detail }) => {
    if (outcome === 'open') return `"${text}" has not ended`;
    // A member that has no room for its next start is rolled back, as it should be.
    if (outcome === 'reverted' && /no space left|disk/.test(detail ?? '')) return [];
    if (outcome === (kind === 'bad setting' ? 'done' : 'reverted')) return `"${text}" ended as ${outcome}`;
    return outcome === 'failed' ? `"${text}" failed: ${detail}` : [];
  });

const servicesLasted = ({ exits }: SettledState) => exits.map((exit) => `${exit} without being killed`);

const releasedRunOn = ({ released, etcds }: SettledState) =>
  (released?.etcds ?? [])
    .filter(({ pid }) => !etcds.some((etcd) => etcd.pid === pid))
    .map(({ host }) => `the released member on ${host} has been stopped`);

function oneEtcdEach(calm: SettledState) {
  const [view, { etcds }] = [expectedView(calm), calm];
  if (!view) return [];
  const members = view.members.map(({ host }) => host);
  return [...new Set([...members, ...etcds.map(({ host }) => host)])].flatMap((host) => {
    const running = etcds.filter((etcd) => etcd.host === host).length;
    const due = members.includes(host) ? 1 : 0;
    return running === due ? [] : `${host} runs ${running} etcd processes, and should run ${due}`;
  });
}

function sameCluster({ view, clusterId, replaced }: Check) {
  if (!view) return [];
  if (replaced)
    return view.clusterId === clusterId ? [`the restored cluster has the old id ${clusterId}`] : [];
  return view.clusterId === clusterId ? [] : [`the cluster was ${clusterId}, and is now ${view.clusterId}`];
}

/** Without this, a check that learnt nothing would pass. */
function enoughEvidence(check: Check) {
  const [view, { testimonies, fresh }] = [expectedView(check), check];
  const unheard = (view?.members ?? []).filter(({ host }) => !testimonies.some((it) => it.host === host));
  return [
    ...unheard.map(({ host }) => `the member on ${host} was not read`),
    ...(fresh > 0 ? [] : ['no write has been acknowledged since the last check']),
  ];
}

const writesKept = ({ acknowledged, testimonies }: Check) =>
  testimonies.flatMap(({ host, values }) => {
    const lost = Object.keys(acknowledged).filter((key) => values[key] !== acknowledged[key]);
    if (lost.length === 0) return [];
    return `${host} has lost ${lost.length} acknowledged writes, such as ${lost.slice(0, EXAMPLES).join(', ')}`;
  });

function hashesAgree({ testimonies }: Check) {
  const hashes = testimonies.map(({ hash }) => `${hash.value} at revision ${hash.revision}`);
  if (new Set(hashes).size <= 1) return [];
  return [`the hashes differ: ${testimonies.map(({ host }, n) => `${host} has ${hashes[n]}`).join(', ')}`];
}

const formatMemberList = (members: ListedMember[]) =>
  members
    .map((it) => `${it.host} ${it.id} ${it.peerUrl} ${it.clientUrl} ${it.learner ? 'learner' : 'voter'}`)
    .sort()
    .join('; ');

function listsMatchView(check: Check) {
  const [view, { testimonies }] = [expectedView(check), check];
  if (!view) return [];
  const shown = formatMemberList(
    view.members.map((member) => ({ ...member, learner: member.stage !== 'voter' })),
  );
  return testimonies
    .filter(({ listed }) => formatMemberList(listed) !== shown)
    .map(
      ({ host, listed }) =>
        `etcdctl on ${host} lists [${formatMemberList(listed)}], and the view has [${shown}]`,
    );
}

const upgraded = ({ version, testimonies }: Check) =>
  testimonies
    .filter((it) => version !== undefined && it.version !== version)
    .map((it) => `${it.host} runs etcd ${it.version} after the upgrade to ${version}`);

/** The schedule may have taken another snapshot since, which then holds at least as much. */
function newestIsNewest({ snapshots }: Check) {
  if (!snapshots) return [];
  const { saved, newest } = snapshots;
  if (newest.incarnation === saved.incarnation && newest.revision >= saved.revision) return [];
  return [`snapshot ${newest.id} is given as the newest, and holds less than ${saved.id}`];
}

function changesSaved({ snapshots, owedAtPoint = [] }: Check) {
  const saved = new Set(snapshots?.keysAtPoint);
  const missing = owedAtPoint.filter((key) => !saved.has(key));
  return missing.length > 0
    ? [`the saved changes lack ${missing.length} acknowledged writes, such as ${missing[0]}`]
    : [];
}

/** Runs the judges whose complaints may still go away with time. */
export const judgeSettled = (calm: SettledState) =>
  [recovered, operationsEnded, servicesLasted, oneEtcdEach, releasedRunOn].flatMap((judge) => judge(calm));

export const judgeCheck = (check: Check) => [
  ...judgeSettled(check),
  ...[
    sameCluster,
    enoughEvidence,
    writesKept,
    hashesAgree,
    listsMatchView,
    upgraded,
    newestIsNewest,
    changesSaved,
  ].flatMap((judge) => judge(check)),
];

export const judgeLeftovers = ({ processes, namespaces, folders }: Leftovers) =>
  [...processes, ...namespaces, ...folders].map((it) => `left behind: ${it}`);
