import type { Reason } from '../../contracts/errors.ts';
import { onlyVoter } from '../../reasons/membership.ts';

export const quorumUnknown = (cluster: string, host: string): Reason => ({
  code: 'agent-silent',
  host,
  message: `${host} cannot run again, and no agent of another member of ${cluster} reports a quorum to rebuild it from`,
  hint: 'The rebuild starts by itself once one does. "quorate hosts" shows which agents are silent.',
});

export const needsRecovery = (cluster: string, host: string, isWanted: boolean, voters: number): Reason => ({
  code: 'needs-recovery',
  host,
  message: `${host} cannot run again and has to be ${isWanted ? 'rebuilt' : 'removed'}, which takes a quorum, and the other members of ${cluster} hold none`,
  hint:
    voters <= 2
      ? `With fewer than three voters they never can. Put its data back, or: quorate recover ${cluster}`
      : `That starts by itself once enough of them are back. If they will not return: quorate recover ${cluster}`,
});

/** The only voter still serves, but has to be rebuilt. */
export const onlyVoterFlawed = (cluster: string, host: string): Reason =>
  onlyVoter(
    cluster,
    host,
    `Do not stop it. Add a member on another host, and the rebuild follows by itself: quorate add ${cluster} NEW. If only its database is gone, this writes it anew: quorate defrag ${cluster} --allow-downtime`,
  );

export const repairsLimited = (cluster: string, host: string, repairs: number, withinMs: number): Reason => ({
  code: 'repairs-limited',
  host,
  message: `${host} needs to be rebuilt, but ${cluster} has had ${repairs} repairs in ${withinMs / 60_000} minutes`,
  hint: `Look for what keeps damaging its data. The repair starts by itself later, or now with: quorate replace ${cluster} ${host} ${host}`,
});
