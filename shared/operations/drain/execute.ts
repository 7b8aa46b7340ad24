import { type Assignment, isJoined } from '../../contracts/assignment.ts';
import { isImporting } from '../../contracts/import.ts';
import type { Attempt, CallContext } from '../../execution/context.ts';
import { explainErrors } from '../../execution/errors.ts';
import { makeSafeToStop } from '../../execution/guarded-call.ts';

/**
 * Makes one attempt at making it safe to stop the agent's own member. The agent calls this just before it stops etcd.
 */
export async function attemptStepDown(
  assignment: Assignment,
  context: Omit<CallContext, 'assignment'>,
): Promise<Attempt> {
  if (!isJoined(assignment) || assignment.identity.learner) return { state: 'done' };
  const { host, member, peers, identity, spec } = assignment;
  const terms = isImporting(spec) ? spec.imported : peers.find((peer) => peer.member === member)?.drain;
  const allowDowntime = terms?.allowDowntime ?? false;
  const action = { kind: 'step-down', host, member, memberId: identity.memberId, allowDowntime } as const;
  return explainErrors(action, makeSafeToStop(action, { ...context, assignment }));
}
