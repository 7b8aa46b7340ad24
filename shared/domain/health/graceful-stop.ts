import { findHostSetup } from '../../contracts/import.ts';
import { stopsGracefully } from '../../etcd/version.ts';
import type { Cluster } from '../model/state.ts';
import type { ObservedMember } from './assessment.ts';

/** Whether a member that is told to stop sends its gRPC clients away, and votes until their calls have ended. */
export function finishesCalls({ host, own }: ObservedMember, { spec, rollout }: Cluster): boolean {
  // It is etcd's JSON gateway that keeps the gRPC server up for that long. Go reads 0, f and false as false.
  const lacksGateway = [findHostSetup(spec, host), spec, rollout?.tuning].some((it) =>
    /^[0f]/i.test(it?.settings?.['enable-grpc-gateway'] ?? ''),
  );
  return own?.status !== undefined && stopsGracefully(own.status.version) && !lacksGateway;
}
