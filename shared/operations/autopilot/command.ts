import * as z from 'zod';
import { changePolicy, PolicyChange } from '../../contracts/autopilot.ts';
import { commonFields } from '../../contracts/commands.ts';
import { defineOperation } from '../command-definition.ts';

export const policyCommand = defineOperation({
  summary: 'Change what the autopilot may do to the cluster',
  body: z.strictObject({ ...commonFields, ...PolicyChange.shape }),
  duringRestore: 'allowed',
  duringImport: 'allowed',
  decide({ spec }, body) {
    const policy = changePolicy(spec.policy, body);
    const same = JSON.stringify(policy) === JSON.stringify(changePolicy(spec.policy));
    return { ok: true, events: same ? [] : [{ type: 'policy.set', policy }], goals: [] };
  },
});
