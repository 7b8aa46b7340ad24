import type { ClusterEvent } from '../../contracts/events.ts';
import type { Cluster } from '../../domain/model/state.ts';

export const forgetLogin = ({ spec }: Cluster): ClusterEvent[] =>
  spec.login ? [{ type: 'login.removed' }] : [];
