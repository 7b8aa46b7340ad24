import type { Reason } from '../contracts/errors.ts';

const seeStatus = (cluster: string): string =>
  `"quorate status ${cluster}" says what is wrong with each member.`;

export const noVoterReports = (cluster: string): Reason => ({
  code: 'no-executor',
  message: `no agent of a voter of ${cluster} reports, so there is nobody to change its membership`,
  hint: seeStatus(cluster),
});

export const changeNeedsQuorum = (cluster: string): Reason => ({
  code: 'quorum-awaited',
  message: `${cluster} has no quorum, and its membership cannot change without one`,
  hint: seeStatus(cluster),
});

/** `voters` describes the voters, as in "3 voters, b is down". */
export const removalNeedsQuorum = (
  cluster: string,
  host: string,
  voters: string,
  up: number,
  needed: number,
): Reason => ({
  code: 'quorum-at-risk',
  host,
  message: `${voters}: removing ${host} takes a quorum of ${needed}, and ${cluster} has ${up}`,
  hint: `Bring voters back first. If they will not return: quorate recover ${cluster}`,
});

interface QuorumLoss {
  cluster: string;
  host: string;
  /** What the step does to the host's member, such as "removing". */
  verb: string;
  /** Describes the voters before the step. */
  voters: string;
  /** After the step, `up` of the `left` voters would be up. */
  up: number;
  left: number;
  needed: number;
  othersAbsent: boolean;
  /** The step's command takes `--allow-downtime`. */
  offersDowntime: boolean;
}

export function stepLosesQuorum(loss: QuorumLoss): Reason {
  const { cluster, host, verb, voters, up, left, needed } = loss;
  const remedy = loss.othersAbsent ? 'Bring the other voters back first' : 'Add voters first';
  return {
    code: 'quorum-at-risk',
    host,
    message: `${voters}: ${verb} ${host} leaves ${up} of ${left}, and a quorum needs ${needed}`,
    hint: loss.offersDowntime
      ? `${remedy}, or accept an outage of ${cluster} with --allow-downtime.`
      : `${remedy}; "quorate status ${cluster}" says what is wrong with each.`,
  };
}

export const noExecutor = (cluster: string, step: string): Reason => ({
  code: 'no-executor',
  message: `no agent of a voter of ${cluster} reports, so there is nobody to ${step}`,
  hint: 'This goes on by itself once one of those agents is back. "quorate hosts" shows which are silent.',
});
