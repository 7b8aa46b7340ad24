// Faulty parts, each of which breaks one promise of an import.

import type { Imports } from '../../services/agent/ports.ts';
import { plan } from '../../shared/domain/engine/plan.ts';
import { newCopy } from './fakes/data.ts';
import type { SimHost } from './fakes/host.ts';
import type { Substitutes } from './world.ts';

const withImports = (change: (real: Imports, host: SimHost) => Partial<Imports>): Substitutes => ({
  machine: (real, host) => ({ ...real, imports: { ...real.imports, ...change(real.imports, host) } }),
});

/** The old etcd is stopped, but its supervisor wants it again once the agent has started its own. */
export const onlyKillsTheProcess = withImports((real, host) => ({
  stopOld: (assignment) =>
    real
      .stopOld(assignment)
      .then(() => void host.network.time.after(200, () => Object.assign(host.old, { hasLetGo: false }))),
}));

/** The agent gets a copy of the data from before the last writes, and not a link to it. */
export const copiesTheData = withImports((_, host) => ({
  prepare: async ({ member }) => void host.volume.set(member, { ...host.old.folder, copy: newCopy() }),
}));

/** The survey takes each member for the next one in etcd's list. */
export const mixesUpMembers = withImports((real) => ({
  async survey(request, own) {
    const answer = await real.survey(request, own);
    const found = answer.found.map((it) => ({
      ...it,
      memberId: it.members.at(it.members.findIndex(({ id }) => id === it.memberId) - 1).id,
    }));
    return { ...answer, found };
  },
}));

/** A member that goes back keeps the agent's user as the owner of its data. */
export const keepsTheData = withImports((real, host) => ({
  startOld: (assignment) =>
    real.startOld(assignment).then(() => void Object.assign(host.old, { dataOwner: 'agent' })),
}));

/** The planner treats an observed cluster as any other, and so promotes its learner. */
export const managesTheObserved: Substitutes = {
  planner(assessment, newId) {
    const { cluster } = assessment;
    return plan(
      { ...assessment, cluster: { ...cluster, spec: { ...cluster.spec, imported: undefined } } },
      newId,
    );
  },
};

/** A member counts as taken as soon as its old etcd has stopped. */
export const movesOnAtTheStop: Substitutes = {
  planner(assessment, newId) {
    const members = assessment.members.map((it) =>
      it.own?.custody === 'trial'
        ? { ...it, health: 'up' as const, own: { ...it.own, custody: 'agent' as const } }
        : it,
    );
    return plan({ ...assessment, members }, newId, () => undefined);
  },
};

export const endsAfterOneMember: Substitutes = {
  planner(assessment, newId) {
    const { phase, hosts = {} } = assessment.cluster.spec.imported ?? {};
    const isEarly = phase === 'taking' && Object.values(hosts).some(({ taken }) => taken);
    return isEarly
      ? { kind: 'act', events: [{ type: 'import.ended', outcome: 'done' }] }
      : plan(assessment, newId);
  },
};
