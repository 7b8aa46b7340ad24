import * as z from 'zod';
import { Confirm, commonFields } from '../../contracts/commands.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import { untilGone } from '../../domain/engine/goals.ts';
import type { OperationRequest } from '../../domain/engine/request.ts';
import { allMembers, type Cluster } from '../../domain/model/state.ts';
import { wrongIncarnation } from '../../reasons/clusters.ts';
import { defineOperation } from '../command-definition.ts';
import { forgetLogin } from '../login/commands.ts';

const DestroyBody = z.strictObject({ ...commonFields, confirm: Confirm });
type DestroyBody = z.output<typeof DestroyBody>;

function destroy(cluster: Cluster, { confirm }: DestroyBody): OperationRequest | Refusal {
  if (confirm !== cluster.incarnation) return refuse(wrongIncarnation(cluster.name, confirm));
  const members = cluster.destroyed
    ? cluster.departed.filter(({ retired }) => !retired)
    : allMembers(cluster);
  return {
    ok: true,
    events: cluster.destroyed ? [] : [...forgetLogin(cluster), { type: 'cluster.destroyed' }],
    goals: members.map(untilGone),
  };
}

export const destroyCommand = defineOperation({
  summary: 'Stop every member and set its data aside',
  body: DestroyBody,
  duringRestore: 'allowed',
  decide: destroy,
  // A repeated command waits for the members that have yet to retire.
  decideWithoutCluster: (_, ended, body) => (ended && !ended.released ? destroy(ended, body) : undefined),
});
