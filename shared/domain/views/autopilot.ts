import type { AutopilotView, NextAct } from '../../contracts/autopilot.ts';
import type { Reason } from '../../contracts/errors.ts';
import { type Intention, policyOf } from '../../operations/autopilot/acts.ts';
import { foresee } from '../../operations/autopilot/plan.ts';
import { usableSpares } from '../../operations/autopilot/spares.ts';
import type { Assessment } from '../health/assessment.ts';

const RECENT_SHOWN = 5;

/** These keep the autopilot from restoring a cluster's tolerance or its writes until a person acts. */
const NEEDS_PERSON = ['no-spare', 'fleet-brake', 'replacements-limited', 'still-full'];

function nextAct(intention: Intention, wall: Date): NextAct {
  const { act, host, to, reason, heldBy } = intention;
  if (heldBy) return { act, host, to, reason, at: null, heldBy };
  // Whole seconds keep the view the same from one look to the next.
  const seconds = Math.round((wall.getTime() + Math.max(0, intention.waitMs)) / 1000);
  return { act, host, to, reason, at: new Date(seconds * 1000).toISOString() };
}

export function autopilotView(assessment: Assessment): AutopilotView {
  const { cluster, input } = assessment;
  const { acts, replaced } = cluster.autopilot;
  return {
    policy: policyOf(cluster),
    spares: usableSpares(assessment).map(({ name, zone }) => ({ host: name, zone: zone ?? null })),
    next: foresee(assessment).map((intention) => nextAct(intention, input.wall)),
    recent: acts.slice(-RECENT_SHOWN).map(({ seq: _, ...act }) => act),
    replaced,
  };
}

export const autopilotWarnings = ({ next }: AutopilotView): Reason[] =>
  next.flatMap(({ heldBy }) => (heldBy && NEEDS_PERSON.includes(heldBy.code) ? heldBy : []));
