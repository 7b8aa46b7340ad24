import type { Reason } from '../../contracts/errors.ts';
import { list } from '../../runtime/words.ts';

/** `serving` are the hosts through which a read has just succeeded. */
export const hasQuorum = (cluster: string, serving: string[]): Reason => ({
  code: 'has-quorum',
  message:
    serving.length > 0
      ? `${cluster} has a quorum: a read through ${list(serving)} has just succeeded`
      : `a majority of ${cluster} runs and had a quorum moments ago, so this may be only an election`,
  hint: `A recovery could only lose data. Replace a dead member with "quorate replace", or go back to a snapshot with "quorate restore".`,
});

/** `learner` is a host that would have been chosen if it were a voter. `voters` describes those that have data. */
export function noSurvivor(
  cluster: string,
  from: string | undefined,
  learner: string | undefined,
  voters: string[],
): Reason {
  const lack = from
    ? `${from} does not answer with data of ${cluster}`
    : `no host answers with data of ${cluster}`;
  const why = learner
    ? `${learner} is only a learner of ${cluster}, and a recovery starts from a voter`
    : lack;
  return {
    code: 'no-survivor',
    host: from,
    message: from || learner ? `${why} (voters that answer with their data: ${list(voters) || 'none'})` : why,
    hint: `Bring a voter with its data back, or use a snapshot: quorate restore ${cluster} --snapshot ID --hosts …`,
  };
}

export const quorumIsBack = (cluster: string, host: string): Reason => ({
  code: 'has-quorum',
  host,
  message: `the recovery of ${cluster} is called off: ${host} has reached a quorum again`,
  hint: `The cluster goes on with all its data. Members that are gone for good are replaced with "quorate replace".`,
});

export const survivorIsLearner = (cluster: string, host: string): Reason => ({
  code: 'no-survivor',
  host,
  message: `the recovery of ${cluster} is called off: by its own data, ${host} is still a learner`,
  hint: `No data was changed. Run it again with --from and another host, or use a snapshot: quorate restore ${cluster} --snapshot ID`,
});

export const survivorLostData = (cluster: string, host: string, cause: Reason): Reason => ({
  code: 'no-survivor',
  host,
  message: `the recovery of ${cluster} is called off: ${cause.message}`,
  hint: `No other member was touched. Run it again to start from the best one that is left, or use a snapshot: quorate restore ${cluster} --snapshot ID`,
});
