import type { ClusterEvent } from '../../../contracts/events.ts';
import type { Imported } from '../../../contracts/import.ts';
import { newMember } from '../new-cluster.ts';
import type { Cluster, Member } from '../state.ts';
import { type EventAbout, type EventContext, endMembers } from './members.ts';
import { withPki } from './pki.ts';

const withImported = (cluster: Cluster, imported: Imported): Cluster => ({
  ...cluster,
  spec: { ...cluster.spec, imported },
});

function withSurvey(
  cluster: Cluster,
  event: ClusterEvent & { type: 'import.surveyed' },
  context: EventContext,
): Cluster {
  const { clusterId, settings } = event;
  // Members that were taken with downtime can only be handed back with it.
  const imported = { ...event.imported, allowDowntime: cluster.spec.imported?.allowDowntime ?? false };
  const members = event.members.map(
    ({ member, learner, ...listed }): Member => ({
      ...(cluster.members.find(({ incarnation }) => incarnation === member) ??
        newMember({ member, host: listed.host }, cluster.incarnation)),
      ...listed,
      role: learner ? 'learner' : 'voter',
      version: imported.hosts[listed.host]?.version,
      operation: context.operation,
    }),
  );
  const gone = cluster.members.filter((it) => !event.members.some(({ member }) => member === it.incarnation));
  return {
    ...endMembers(cluster, gone, context, true),
    spec: { ...cluster.spec, settings, imported },
    bootstrap: { clusterId, founders: [] },
    membershipGeneration: context.generation,
    members,
  };
}

export function evolveImport(cluster: Cluster, event: EventAbout<'import'>, context: EventContext): Cluster {
  if (event.type === 'import.surveyed') return withSurvey(cluster, event, context);
  const { imported, pki } = cluster.spec;
  if (!imported) return cluster;
  switch (event.type) {
    case 'import.ca-supplied':
      return withPki(cluster, { ...event.pki, restartAt: context.generation }, context);
    case 'import.peers-certified':
      return pki ? withPki(cluster, { ...pki, inheritsPeerCertificates: undefined }, context) : cluster;
    case 'import.started':
      return withImported(cluster, {
        ...imported,
        phase: 'taking',
        task: event.task,
        allowDowntime: event.allowDowntime,
      });
    case 'import.cancelled':
      return withImported(cluster, { ...imported, phase: 'returning', task: event.task });
    case 'import.ended':
      return withImported(cluster, {
        ...imported,
        phase: event.outcome === 'done' ? 'finished' : 'observing',
        task: undefined,
      });
    case 'import.member-taken':
    case 'import.member-returned': {
      const setup = imported.hosts[event.host];
      const changed = setup && { [event.host]: { ...setup, taken: event.type === 'import.member-taken' } };
      return withImported(cluster, { ...imported, hosts: { ...imported.hosts, ...changed } });
    }
  }
}
