import type { Rollout } from '../contracts/rollout.ts';
import type { RolloutDefinition } from '../domain/engine/rollout/phases.ts';
import { defragRollout } from './defrag/rollout.ts';
import { restartRollout } from './restart/rollout.ts';
import { versionRollout } from './upgrade/rollout.ts';

/** Every kind of rollout. */
export const ROLLOUTS: Record<Rollout['kind'], RolloutDefinition> = {
  restart: restartRollout,
  upgrade: versionRollout,
  downgrade: versionRollout,
  defrag: defragRollout,
};
