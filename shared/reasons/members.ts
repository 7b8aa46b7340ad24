// The reasons why a member is not a serving voter.

import type { Reason } from '../contracts/errors.ts';
import { BY_ITSELF, list } from '../runtime/words.ts';
import type { ReasonCode } from './catalogue/index.ts';
import { hostDrained } from './hosts.ts';

/** A wait that ends without anybody's help. */
export const inProgress = (code: ReasonCode, host: string, message: string): Reason => ({
  code,
  host,
  message,
  hint: BY_ITSELF,
});

export const joinerDrained = (host: string): Reason => ({
  ...hostDrained(host),
  hint: `To go on: quorate undrain ${host}`,
});

export const joinQueued = (
  cluster: string,
  host: string,
  learner: string,
  learnerIsWell: boolean,
): Reason => ({
  code: 'join-queued',
  host,
  message: `${host} joins after ${learner}: etcd takes one learner at a time`,
  hint: learnerIsWell
    ? BY_ITSELF
    : `${learner} is not answering. It loses its turn if that lasts, or at once with: quorate remove ${cluster} ${learner}`,
});

export const memberDrained = (host: string): Reason => ({
  code: 'host-drained',
  host,
  message: `${host} is drained, so its etcd is stopped`,
  hint: `To bring it back: quorate undrain ${host}`,
});

export function etcdUnresponsive(
  cluster: string,
  host: string,
  url: string | undefined,
  pid: number | undefined,
  remedy: 'rebuild' | 'continue' | 'kill',
): Reason {
  const remedies = {
    rebuild: `To rebuild it from the others: quorate replace ${cluster} ${host} ${host}`,
    continue: `If it is stopped, run there: kill -CONT ${pid}`,
    kill: `To have its agent start it again, run there: kill -KILL ${pid}`,
  };
  return {
    code: 'etcd-unresponsive',
    host,
    message: `etcd on ${host} (pid ${pid}) runs, but does not answer on ${url}`,
    hint: `Look for a stopped process, a stalled disk or a lack of memory on ${host}. ${remedies[remedy]}`,
  };
}

const checkNetwork = (host: string, url: string | undefined): string =>
  `Check that ${host} is up, and that the other members can reach ${url}.`;

export function memberUnreachable(
  cluster: string,
  host: string,
  url: string | undefined,
  from: string[],
  remedy: 'recover' | 'replace' | 'none',
): Reason {
  const remedies = {
    recover: `If a majority will not return: quorate recover ${cluster}`,
    replace: `If it is gone for good: quorate replace ${cluster} ${host} NEW`,
    none: 'It need not answer to be removed.',
  };
  return {
    code: 'member-unreachable',
    host,
    message: `${host} does not answer ${list(from)} on ${url}`,
    hint: `${checkNetwork(host, url)} ${remedies[remedy]}`,
  };
}

/** The hint for an etcd that is slow to start on a new version, or with no `change` on new settings. */
export function slowStartHint(
  cluster: string,
  inRollout: boolean,
  change?: { from: string; to: string | undefined },
): string {
  const what = change ? `etcd ${change.to}` : 'its new settings';
  const undo = change ? `upgrade ${cluster} --to ${change.from}` : `restart ${cluster} --allow-downtime`;
  return `A large database takes a while to open. If it hangs on ${what}: ${inRollout ? `quorate cancel ${cluster}, then ` : ''}quorate ${undo}`;
}
