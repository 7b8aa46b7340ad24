// These mutants are agents that trust their disks and their clocks without checking.

import { BusError } from '../../shared/bus/bus.ts';
import { EtcdError } from '../../shared/etcd/client.ts';
import { overriding } from './mutants.ts';
import type { Substitutes } from './world.ts';

export const hearsNoNotice: Substitutes = {
  machine: (real) => ({ ...real, notices: { ...real.notices, read: async () => [], send: Boolean } }),
  etcd: (real) => overriding(real, { fence: async () => undefined }),
};

const ANSWERS_YES = JSON.stringify({ ok: true, verdict: 'admitted' });
export const trustsItsDisk: Substitutes = {
  agentBus: (real) =>
    overriding(real, {
      request: async (subject, ...rest) =>
        subject.endsWith('.admission') ? ANSWERS_YES : real.request(subject, ...rest),
    }),
  etcd: (real) =>
    overriding(real, { listedUrl: () => Promise.reject(new EtcdError('unreachable', 'it does not look')) }),
};

/** The first order to retire is lost, so the next one arrives only after the agent has started etcd. */
export const startsUnasked: Substitutes = {
  agentBus(real) {
    let orders = 0;
    const isLost = ({ body }) => body.includes('"intent":"retire"') && ++orders === 1;
    return overriding(trustsItsDisk.agentBus(real), {
      subscribe: (subject, handler) =>
        real.subscribe(subject, (message) => isLost(message) || handler(message)),
    });
  },
};

export const renewsOnlyTowardsTheFuture: Substitutes = {
  machine(real) {
    const newest = new Map<string, string>();
    const install = async (assignment, publicKey, issued) => {
      if (issued.signedAt < newest.get(assignment.member)) throw new BusError('it keeps the later one');
      newest.set(assignment.member, issued.signedAt);
      await real.keyring.install(assignment, publicKey, issued);
    };
    return { ...real, keyring: { ...real.keyring, install } };
  },
};
