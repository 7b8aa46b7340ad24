import { covers } from '../../domain/access/scope.ts';
import { hasFreePorts, hasRoom } from '../../domain/engine/choose-hosts.ts';
import { checkReleases } from '../../domain/engine/etcd-fitness.ts';
import { firstStartObstacles } from '../../domain/engine/start-obstacles.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { newMember } from '../../domain/model/new-cluster.ts';
import type { Host } from '../../domain/model/state.ts';
import { checkHasCertificates } from '../import/certificates.ts';
import { backoffMs } from './acts.ts';
import { AUTOPILOT } from './limits.ts';

export const isSpareFor = (cluster: string, host: Host | undefined): boolean =>
  host?.spareFor?.some((pattern) => covers(pattern, cluster)) ?? false;

/** Whether a host passes the checks that a `replace` onto it would make, and those that its dry run would. */
function suitsCluster(host: Host, assessment: Assessment): boolean {
  const { cluster, input } = assessment;
  const member = newMember({ member: '', host: host.name }, cluster.incarnation);
  return (
    hasRoom(host, cluster.spec, input) &&
    firstStartObstacles(member, assessment).length === 0 &&
    !checkReleases([member], false, assessment) &&
    !checkHasCertificates(host.name, cluster, input)
  );
}

/** Whether a spare has lately failed this cluster, by not joining it or by having to be replaced itself. */
const hasFailed = ({ name }: Host, assessment: Assessment): boolean =>
  backoffMs(
    AUTOPILOT.firstGapMs.failedSpare,
    assessment,
    ({ act, host, to }) => (act === 'call-off' && to === name) || (act === 'replace' && host === name),
  ) > 0;

/** Returns the spares that are meant for a cluster and have no member of it. */
const offeredSpares = ({ cluster, input }: Assessment): Host[] =>
  [...input.fleet.spares.values()].filter(
    (spare) => isSpareFor(cluster.name, spare) && !cluster.members.some(({ host }) => host === spare.name),
  );

/** Returns the spares that could take a member of a cluster now. */
export const usableSpares = (assessment: Assessment): Host[] =>
  offeredSpares(assessment).filter(
    (spare) => !hasFailed(spare, assessment) && suitsCluster(spare, assessment),
  );

/** Says of each spare that is meant for a cluster, and is not usable, why that is so. */
export function describeUnusable(assessment: Assessment): string[] {
  const { cluster, input } = assessment;
  const whyNot = (spare: Host) => {
    if (input.host(spare.name).presence !== 'online') return 'is not reporting';
    if (spare.drained) return 'is drained';
    if (hasFailed(spare, assessment)) return `has lately failed ${cluster.name}`;
    if (!hasFreePorts(spare, cluster.spec, input)) return 'has no free ports';
    return suitsCluster(spare, assessment) ? undefined : 'is unfit, as a dry run of replace explains';
  };
  return offeredSpares(assessment).flatMap((spare) => {
    const why = whyNot(spare);
    return why ? `${spare.name} ${why}` : [];
  });
}
