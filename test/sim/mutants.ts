// A mutant is a faulty part that is substituted from outside the product. Each of these brings back one known failure.

import { plan } from '../../shared/domain/engine/plan.ts';
import { isWanted, memberRef } from '../../shared/domain/model/state.ts';
import type { Etcd } from '../../shared/etcd/client.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import type { Substitutes } from './world.ts';

/** Returns `real` with some of its methods replaced. */
export const overriding = <T extends object>(real: T, methods: Partial<T>): T =>
  new Proxy(real, {
    get: (_, key) => methods[key] ?? (typeof real[key] === 'function' ? real[key].bind(real) : real[key]),
  });

/** A member counts as started only once its client port answers, which needs a majority. */
export const waitsForAReply: Substitutes = {
  etcd: (real) =>
    overriding<Etcd>(real, { probePeer: (to) => real.status(to).then(() => real.probePeer(to)) }),
};

export const givesUpAfter50s: Substitutes = {
  planner(assessment, newId) {
    const { cluster, input: world } = assessment;
    const late = cluster.open.find(({ startedAt }) => world.wall.getTime() - Date.parse(startedAt) > 50_000);
    if (!late) return plan(assessment, newId);
    const reason = { code: 'out-of-time', message: 'gave up', hint: '' };
    return { kind: 'act', events: [{ type: 'operation.superseded', operation: late.id, reason }] };
  },
};

export const ignoresTheMount: Substitutes = {
  machine: (real) => ({ ...real, check: async () => undefined }),
};

/** The planner ignores the new address of a leaving member, although its vote is still needed. */
export const forgetsLeavers: Substitutes = {
  planner(assessment, newId) {
    const leaving = assessment.members
      .filter(({ unwantedSince }) => unwantedSince !== undefined)
      .map(({ host }) => host);
    const { fleet } = assessment.input;
    const hosts = new Map(fleet.hosts);
    for (const { host, placement } of assessment.members) {
      if (leaving.includes(host)) hosts.set(host, { ...hosts.get(host), address: placement.address });
    }
    return plan(
      { ...assessment, input: { ...assessment.input, fleet: overriding(fleet, { hosts }) } },
      newId,
    );
  },
};

/** Whatever a gate is asked for, it passes once etcd is running. */
export const gatesOnRunning: Substitutes = {
  projectorBus: (real) =>
    overriding(real, {
      subscribe: (subject, handler, queue) => {
        const weaken = (body: string) => JSON.stringify({ ...JSON.parse(body), for: ['available'] });
        const listen = (message) =>
          handler(message.subject.includes('.wait.') ? { ...message, body: weaken(message.body) } : message);
        return real.subscribe(subject, listen, queue);
      },
    }),
};

export const hasNoGuard: Substitutes = {
  planner: (assessment, newId) => plan(assessment, newId, () => undefined),
};

/** A slow read is treated as a successful one, so the executor's last check finds nothing wrong. */
export const takesSilenceForAnswers: Substitutes = {
  etcd: (real, clock) =>
    overriding<Etcd>(real, { read: (through) => Promise.race([real.read(through), sleep(clock, 100)]) }),
};

/** A voter that does not answer is treated as gone for good. */
export const dropsTheSilent: Substitutes = {
  planner(assessment, newId) {
    const silent = assessment.members.find((member) => member.because === 'unreachable' && isWanted(member));
    if (!silent?.hasVoted) return plan(assessment, newId);
    return { kind: 'act', events: [{ type: 'membership.unwanted', ...memberRef(silent) }] };
  },
};

/** Any data folder, even an empty one, is treated as holding the member's own raft log. */
export const trustsAnyDisk: Substitutes = {
  machine: (real) => ({ ...real, inspect: async ({ identity }) => ({ kind: 'written', ...identity }) }),
};
