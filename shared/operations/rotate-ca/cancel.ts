import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { Cluster } from '../../domain/model/state.ts';
import { tooLateToCancel } from './reasons.ts';

/** Returns the event that calls off a rotation, or why that would lock somebody out. */
export function cancelRotation({ name, spec: { pki }, issued }: Cluster): ClusterEvent[] | Reason {
  if (!pki?.rotation || pki.rotation.automatic) return [];
  const { phase, other } = pki.rotation;
  if (phase === 'members' || phase === 'drop')
    return tooLateToCancel(name, 'the members have begun to use the new CAs');
  const user = other.clientCa === pki.clientCa ? undefined : issued.find(({ ca }) => ca === other.clientCa);
  return user
    ? tooLateToCancel(name, `${user.name} has a certificate from the new CA`)
    : [{ type: 'ca.rotation-ended', outcome: 'cancelled' }];
}
