import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import type { BinaryStore } from '../../etcd/binaries/store.ts';
import type { AgentOptions } from '../options.ts';

export interface CheckContext {
  options: AgentOptions;
  binaryStore: BinaryStore;
}

/**
 * One thing that a host must offer a member or, with no assignment, whichever member comes next.
 * It gives the root cause if the host does not, and writes nothing that lasts.
 */
export type Check = (site: CheckContext, assignment?: Assignment) => Promise<Reason | undefined>;
