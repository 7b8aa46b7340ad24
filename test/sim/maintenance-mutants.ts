// Each of these mutants breaks one guarantee of a rollout, a snapshot, a restore or a release.

import type { Restorer } from '../../services/agent/snapshots/restorer.ts';
import type { Assignment } from '../../shared/contracts/assignment.ts';
import type { ClusterEvent } from '../../shared/contracts/events.ts';
import { plan } from '../../shared/domain/engine/plan.ts';
import type { Assessment } from '../../shared/domain/health/assessment.ts';
import { memberRef } from '../../shared/domain/model/state.ts';
import type { Etcd } from '../../shared/etcd/client.ts';
import { NEW } from './fakes/programs.ts';
import { overriding } from './mutants.ts';
import type { Substitutes } from './world.ts';

/** Returns a planner that tries `rule` before the real rules. */
const withRule = (rule: (assessment: Assessment) => ClusterEvent[] | undefined | false): Substitutes => ({
  planner(assessment, newId) {
    const events = rule(assessment);
    return events ? { kind: 'act', events } : plan(assessment, newId);
  },
});

const withRestorer = (change: (real: Restorer) => Partial<Restorer>): Substitutes => ({
  machine: (real) => ({ ...real, restorer: { ...real.restorer, ...change(real.restorer) } }),
});

/** Returns an agent that mistakes one intent for another. */
const mistaking = (meant: Assignment['intent'], taken: Assignment['intent']): Substitutes => ({
  agentBus: (real) =>
    overriding(real, {
      subscribe: (subject, handler, queue) => {
        const garble = (body: string) => body.replace(`"intent":"${meant}"`, `"intent":"${taken}"`);
        const listen = (message) => handler({ ...message, body: garble(message.body) });
        return real.subscribe(subject, listen, queue);
      },
    }),
});

/** This planner treats a member's rollout step as done as soon as the member has stopped. */
export const advancesOnStop = withRule(({ cluster: { step }, members }) => {
  const member = members.find(({ incarnation, own }) => incarnation === step?.action.member && !own?.process);
  return (
    member && [
      { type: 'rollout.advanced', ...memberRef(member) },
      { type: 'step.closed', step: step.id, outcome: 'done' },
    ]
  );
});

export const endsAfterOneMember = withRule(
  ({ cluster: { rollout } }) => rollout?.done.length === 1 && [{ type: 'rollout.ended', outcome: 'done' }],
);

export const skipsTheSnapshot = withRule(({ cluster: { orders } }) => {
  const order = orders.find(({ cause }) => cause === 'upgrade');
  return order && [{ type: 'snapshot.called-off', snapshot: order.id }];
});

export const overlooksTheLeader: Substitutes = {
  etcd: (real) =>
    overriding<Etcd>(real, { status: async (of) => ({ ...(await real.status(of)), leader: 'ff' }) }),
};

/** The agent has no copy of its own, and starts whatever the package manager has left. */
export const runsWhatIsInstalled: Substitutes = {
  machine: (real) => ({
    ...real,
    async start(assignment, ...rest) {
      const etcdVersion = (await real.etcdVersions()).find((version) => version === NEW);
      return real.start({ ...assignment, spec: { ...assignment.spec, etcdVersion } }, ...rest);
    },
  }),
};

export const reusesASnapshot: Substitutes = {
  etcd(real) {
    const first: Uint8Array[] = [];
    return overriding<Etcd>(real, {
      async *snapshot(of, signal) {
        if (first.length === 0) for await (const chunk of real.snapshot(of, signal)) first.push(chunk);
        yield* first;
      },
    });
  },
};

/** Retention cannot tell a snapshot that a person asked for from one of the schedule. */
export const prunesEverything: Substitutes = {
  store: (real) => ({
    ...real,
    list: async (cluster) => (await real.list(cluster)).map((it) => ({ ...it, cause: 'schedule' })),
  }),
};

export const swapsAtOnce = withRule(
  ({ cluster: { successor } }) =>
    successor?.bootstrap.seed && [{ type: 'cluster.restored', incarnation: successor.incarnation }],
);

export const startsBeforeTheSwap = mistaking('prepare', 'run');

export const keepsTheRevision = withRestorer((real) => ({
  restore({ bootstrap, ...assignment }, snapshot, signal) {
    const seed = { ...bootstrap.seed, bump: 0 };
    return real.restore({ ...assignment, bootstrap: { ...bootstrap, seed } }, snapshot, signal);
  },
}));

export const readsPositionsBackwards = withRestorer((real) => ({
  async position(assignment) {
    const { index } = await real.position(assignment);
    return { term: 1, index: 1_000_000 - index };
  },
}));

/** A recovery that has begun ignores a read that succeeds. */
export const ignoresAQuorum: Substitutes = {
  planner: (assessment, newId) =>
    plan(assessment.cluster.successor ? { ...assessment, observations: [] } : assessment, newId),
};

export const retiresTheReleased = mistaking('release', 'retire');
