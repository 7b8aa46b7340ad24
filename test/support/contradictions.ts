import type { ClusterView } from '../../shared/contracts/views.ts';

const AVAILABLE = { forming: false, healthy: true, degraded: true, unavailable: false, unknown: null };
const OPENING = {
  forming: /is forming/,
  healthy: /is healthy/,
  degraded: /is degraded: .*It serves writes/,
  unavailable: /is unavailable|is being destroyed/,
  unknown: /is in an unknown state|is being released/,
};
/** The reasons that only a member which is down can have. */
const DOWN_REASONS = ['etcd-exited', 'etcd-unresponsive', 'member-unreachable', 'member-cut-off'];

const parseHosts = (names = '') => names.split(/, | and /).filter(Boolean);

/** Returns the hosts that a summary says are in a state, as in "a and b are down". */
const hostsInState = (state: string, summary: string) =>
  parseHosts(new RegExp(`[:;] ([^:;]+) (?:is|are) ${state}[.;]`).exec(summary)?.[1]);

/** Returns the ways in which a view contradicts itself. It uses only what a reader of the view sees. */
export function findContradictions(view: ClusterView): string[] {
  const { health, available, failureTolerance, summary, members, leader, warnings } = view;
  const found: string[] = [];
  const must = (holds: unknown, what: string) => holds || found.push(`${what} (${summary})`);
  const noQuorum = summary.includes('with no quorum');
  const healthOf = (host: string) => members.find((it) => it.host === host)?.health;
  const voters = members.filter(({ role }) => role === 'voter');
  // A learner stays one until the import is finished.
  const isImporting = view.imported !== undefined && view.imported.phase !== 'finished';
  const majority = (voters.length >> 1) + 1;
  const up = voters.filter((it) => it.health === 'up').length;
  const down = voters.filter((it) => it.health === 'down').length;
  // A view does not list unmanaged voters, and lists a member until its removal is in the log.
  const listsTheVoters =
    !/changed outside|does not account/.test(summary) &&
    !warnings.some(({ code }) => code.startsWith('drift-') || code.startsWith('log-')) &&
    !voters.some(({ reason }) => reason?.message.startsWith('the removal of'));

  must(available === AVAILABLE[health], `available is ${available}`);
  must(OPENING[health].test(summary), `health is ${health}`);
  const stated = /can lose (\d+)|cannot lose/.exec(summary);
  const tolerance = available ? Number(stated?.[1] ?? 0) : available === null ? null : 0;
  must(failureTolerance === tolerance, `failureTolerance is ${failureTolerance}`);
  must(leader === null || (!noQuorum && healthOf(leader) === 'up'), `${leader} leads`);
  if (available && listsTheVoters) {
    must(voters.length - down >= majority, `it serves with ${down} of ${voters.length} voters down`);
    must(failureTolerance <= Math.max(0, up - majority), `only ${up} of ${voters.length} voters are up`);
  }

  for (const member of members) {
    const { host, reason } = member;
    const is = `${host} is ${member.health}, with the reason ${reason?.code}`;
    if (health === 'healthy')
      must(
        member.health === 'up' &&
          (member.role === 'voter' || isImporting) &&
          !member.leaving &&
          !member.drained,
        is,
      );
    if (member.role !== 'none' && member.health === 'down') {
      must(reason, is);
      if (health === 'degraded' || noQuorum) must(new RegExp(`\\b${host}\\b[^:]*$`).test(summary), is);
    }
    // The member that replaces a leaving one on the same host is in the summary, and not yet in the view.
    if (member.leaving) continue;
    if (DOWN_REASONS.includes(reason?.code)) must(member.health === 'down', is);
    if (hostsInState('down', summary).includes(host))
      must(member.health === 'down' && !reason?.hint.startsWith('Nothing to do'), is);
    if (hostsInState('not heard of', summary).includes(host)) must(member.health === 'unknown', is);
  }

  const reasons = [
    ...members.flatMap(({ reason }) => reason ?? []),
    ...view.operations.flatMap(({ waitingFor }) => waitingFor),
    ...warnings,
  ];
  for (const { code, hint } of reasons) {
    const advises = `${code} advises "${hint}"`;
    if (code === 'quorum-awaited') must(!available, advises);
    if (hint.includes('Every voter runs') && listsTheVoters) must(up === voters.length, advises);
    if (hint.includes('an election should end this') && listsTheVoters) must(up >= majority, advises);
    if (hint.includes('If a majority will not return')) must(!available, advises);
    if (DOWN_REASONS.includes(code) && hint.includes('quorate replace')) must(!noQuorum, advises);
    const blamed = parseHosts(/Nothing to do on .*: see to (.*)\.$/.exec(hint)?.[1]);
    must(
      blamed.every((host) => healthOf(host) !== 'up'),
      advises,
    );
  }
  return found;
}
