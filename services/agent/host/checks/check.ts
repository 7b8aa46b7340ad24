import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import type { BinaryStore } from '../../etcd/binaries/store.ts';
import type { AgentOptions } from '../options.ts';

export interface CheckContext {
  options: AgentOptions;
  binaryStore: BinaryStore;
}

/**
 * Checks one thing that a member needs from its host or, with no assignment, that any new member would need. It returns
 * the root cause of a failure, and writes nothing permanent.
 */
export type Check = (context: CheckContext, assignment?: Assignment) => Promise<Reason | undefined>;
