// The reasons why an agent may not act under the name of a host that another agent holds.

import type { Reason } from '../contracts/errors.ts';

export const nameHasHolder = (host: string, address: string): Reason => ({
  code: 'name-taken',
  host,
  message: `the name ${host} belongs to another agent, at ${address}`,
  hint: 'If this machine replaces that one, it takes over by itself once that is seen to be gone. "quorate hosts" says what is in the way.',
});

/** The agent at `address` wants the name `host`, which the agent at `holderAddress` has. */
export interface NameClaim {
  host: string;
  address: string;
  holderAddress: string;
}

const claimRefused = ({ host, address, holderAddress }: NameClaim, why: string, hint: string): Reason => ({
  code: 'name-taken',
  host,
  message: `the agent at ${address} cannot be ${host}: that name belongs to the agent at ${holderAddress}, ${why}`,
  hint,
});

const START_THE_HOLDER =
  'Start that agent again with its own --dir. If this one replaces it, it takes over once that etcd has stopped.';

export function holderStillReports(claim: NameClaim, hasSameAgentId: boolean): Reason {
  const remedy = hasSameAgentId
    ? 'If this machine is a copy of that one, stop its agent, empty its --dir and --etcd-dir, and give it another --host.'
    : 'Give this agent another --host.';
  return claimRefused(
    claim,
    'which has not fallen silent',
    `${remedy} If it replaces the other, it takes over once that is gone.`,
  );
}

export const holderAnswersClaimant = (claim: NameClaim, cluster: string): Reason =>
  claimRefused(claim, `whose etcd still answers in ${cluster}`, START_THE_HOLDER);

export const holderAnswersPeers = (claim: NameClaim, cluster: string): Reason =>
  claimRefused(claim, `whose etcd still answers its peers in ${cluster}`, START_THE_HOLDER);

export const claimantIsOutdated = (claim: NameClaim, cluster: string): Reason =>
  claimRefused(
    claim,
    `and this machine's data of ${cluster} is an outdated copy`,
    'Bring the original back. If it is gone for good and the copy has to do, stop this agent, move agent.json and members out of its --dir, and start it.',
  );

export const holderUnobserved = (claim: NameClaim, cluster: string): Reason =>
  claimRefused(
    claim,
    `and no peer in ${cluster} says whether its etcd still runs`,
    `It takes over once a peer sees that member down, or once it has that member's data. If the old machine is gone for good: quorate access revoke ${claim.host}, and grant the name again. Or give up the cluster: quorate destroy ${cluster} --yes`,
  );
