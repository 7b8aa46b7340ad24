import type { Rule } from '../../domain/engine/rule.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import type { Intention } from './acts.ts';
import { callOffDefrag, foreseeDefrag } from './defrag.ts';
import { callOffLeaderMove, foreseeLeaderMove } from './leader.ts';
import { foreseeReplacements } from './replace.ts';
import { callOffPreparation, callOffRemoval, foreseeOtherSpare } from './replace-progress.ts';

/** Returns all that the autopilot has grounds to do to a cluster, the most urgent first. */
export const foresee = (assessment: Assessment): Intention[] =>
  assessment.cluster.destroyed
    ? []
    : [foreseeOtherSpare, foreseeReplacements, foreseeLeaderMove, foreseeDefrag].flatMap((part) =>
        part(assessment),
      );

/** Takes the first act that is due. */
export const actAutomatically: Rule = (assessment, newId) => {
  for (const intention of foresee(assessment))
    if (!intention.heldBy && intention.waitMs <= 0) return intention.events(newId);
  return [];
};

/** These rules end what the autopilot has begun and should not finish. */
export const CALL_OFF_RULES: Rule[] = [callOffPreparation, callOffRemoval, callOffDefrag, callOffLeaderMove];
