import * as z from 'zod';
import { AllowDowntime, commonFields } from '../../contracts/commands.ts';
import { requestRollout } from '../../domain/engine/rollout/start.ts';
import { assess } from '../../domain/health/assess.ts';
import { isFull } from '../../domain/health/verdict.ts';
import { pickTuning } from '../../domain/model/state.ts';
import { defineOperation } from '../command-definition.ts';

export const defragCommand = defineOperation({
  summary: 'Defragment the members one at a time',
  body: z.strictObject({
    ...commonFields,
    compact: z.boolean().default(false),
    allowDowntime: AllowDowntime,
  }),
  duringRestore: 'refused',
  actsOnMembers: true,
  decide(cluster, body, context) {
    const assessment = assess(cluster, context.input);
    const full = isFull(assessment);
    const terms = {
      kind: 'defrag',
      tuning: pickTuning(cluster.spec),
      // Deleted keys take up space until the history is compacted.
      compact: body.compact || full,
      // A cluster that refuses writes, and is too small ever to spare a member, has no other way to recover.
      allowDowntime: body.allowDowntime || (full && cluster.members.length < 3),
    } as const;
    return requestRollout(terms, assessment, context);
  },
});
