// Each of these is an autopilot that ignores one of its limits.

import { plan } from '../../shared/domain/engine/plan.ts';
import type { Assessment } from '../../shared/domain/health/assessment.ts';
import { overriding } from './mutants.ts';
import type { Substitutes } from './world.ts';

/** Returns a planner that takes the autopilot's acts from a distorted assessment. */
const actsOn = (distort: (assessment: Assessment) => Assessment): Substitutes => ({
  planner(assessment, newId) {
    const next = plan(distort(assessment), newId);
    const isAutomatic = next.kind === 'act' && next.events.some(({ type }) => type === 'autopilot.acted');
    return isAutomatic ? next : plan(assessment, newId);
  },
});

const withCluster = (assessment: Assessment, changes: object) => ({
  ...assessment,
  cluster: { ...assessment.cluster, ...changes },
});

function withHosts(assessment: Assessment, changes: object): Assessment {
  const { input } = assessment;
  const hosts = new Map([...input.fleet.hosts].map(([name, host]) => [name, { ...host, ...changes }]));
  const spares = new Map([...hosts].filter(([, host]) => host.spareFor));
  return { ...assessment, input: { ...input, fleet: overriding(input.fleet, { hosts, spares }) } };
}

export const ignoresPause = actsOn((assessment) => withCluster(assessment, { paused: false }));

export const ignoresDrain = actsOn((assessment) => ({
  ...withHosts(assessment, { drained: false }),
  members: assessment.members.map((member) => ({ ...member, drain: undefined })),
}));

export const takesAnyHost = actsOn((assessment) => withHosts(assessment, { spareFor: ['*'] }));

export const doesNotWait = actsOn((assessment) => {
  const { spec } = assessment.cluster;
  return withCluster(assessment, { spec: { ...spec, policy: { ...spec.policy, replaceAfterMs: 1 } } });
});

export const forgetsItsActs = actsOn((assessment) => {
  const { autopilot, open } = assessment.cluster;
  const acts = autopilot.acts.filter(({ operation }) => open.some(({ id }) => id === operation));
  return withCluster(assessment, { autopilot: { ...autopilot, acts } });
});

/** The executor of a removal trusts the controller's evidence, however old that is. */
export const skipsTheLastProbe: Substitutes = {
  planner(assessment, newId) {
    const next = plan(assessment, newId);
    for (const event of next.kind === 'act' ? next.events : [])
      if (event.type === 'step.opened') Object.assign(event.step.action, { ifUnreachable: undefined });
    return next;
  },
};
