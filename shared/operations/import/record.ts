import type { Imported } from '../../contracts/import.ts';
import type { DecisionContext } from '../../domain/engine/request.ts';
import type { Cluster } from '../../domain/model/state.ts';
import { joinPems } from './certificates.ts';
import type { Review } from './review.ts';

/** Returns the record of what was found. A member that was observed before keeps its incarnation. */
export function recordSurvey(
  { members, plan }: Review,
  cluster: Cluster | undefined,
  dryRun: boolean,
  { newId }: DecisionContext,
) {
  const before = cluster?.spec.imported;
  const identified = members
    // A dry run lists its steps in this order, since no agent reports who leads before the cluster is recorded.
    .toSorted((a, b) => (dryRun ? Number(a.found?.leads ?? 0) - Number(b.found?.leads ?? 0) : 0))
    .map((it) => {
      const known = cluster?.members.find(
        ({ host, id, stage }) => host === it.host && id === it.listed.id && stage !== 'released',
      );
      return { ...it, member: known?.incarnation ?? newId() };
    });
  const { tls = false, peerTls = tls } = members[0]?.setup.placement ?? {};
  const imported: Imported = {
    id: before?.id ?? newId(),
    phase: 'observing',
    allowDowntime: false,
    clientTls: tls,
    peerTls,
    clientAuth: members.find(({ found }) => found)?.found?.clientAuth ?? before?.clientAuth ?? 'none',
    serverTrust: joinPems(members.map((it) => it.tls?.serverTrust ?? [])),
    hosts: Object.fromEntries(
      identified.map(({ host, setup, member, found }) => [
        host,
        {
          ...setup,
          settings: plan.members.find((it) => it.host === host)?.settings ?? {},
          member,
          taken: !found,
        },
      ]),
    ),
  };
  const listed = identified.map(
    ({ host, member, setup: { placement }, listed: { id, learner, peerUrls } }) => ({
      member,
      host,
      id,
      placement,
      learner,
      registeredUrl: peerUrls[0] ?? '',
      witness: false,
      founder: false,
      hasStarted: true,
    }),
  );
  return {
    type: 'import.surveyed' as const,
    clusterId: plan.clusterId ?? '',
    members: listed,
    settings: plan.settings,
    imported,
  };
}
