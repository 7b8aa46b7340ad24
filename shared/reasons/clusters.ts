import type { Reason } from '../contracts/errors.ts';
import { quote } from '../contracts/parse.ts';
import { knownBadRelease } from '../etcd/choose-version.ts';
import { minorVersion } from '../etcd/version.ts';
import { list } from '../runtime/words.ts';
import { listKnown } from './known-names.ts';

export const notFormed = (name: string): Reason => ({
  code: 'not-formed',
  message: `${name} has not started yet`,
  hint: `"quorate status ${name}" says what it waits for.`,
});

/** `source` names who reported that the member's cluster has ended. */
export const memberSuperseded = (host: string, cluster: string, source: string): Reason => ({
  code: 'member-superseded',
  host,
  message: `the member on ${host} is from before ${cluster} was restored, recovered or destroyed, as ${source} says, so it does not run`,
  hint: 'Its data is set aside once its agent reaches a controller. The host is then free for "quorate add".',
});

export const clusterPaused = (cluster: string): Reason => ({
  code: 'paused',
  message: `${cluster} is paused, so no step starts`,
  hint: `To go on: quorate resume ${cluster}`,
});

export function runsBadRelease(cluster: string, version: string, hosts: string[]): Reason {
  const reason = knownBadRelease(version, `, and ${cluster} runs it on ${list(hosts)}`);
  return {
    ...reason,
    hint: `${reason.hint} Then: quorate upgrade ${cluster} --to 3.${minorVersion(version)}`,
  };
}

/** Refuses a command of this kind while a restore or a recovery is open. */
export const replacementPending = (cluster: string, kind: string, isRecovery: boolean): Reason => ({
  code: 'restore-running',
  message: `${cluster} is about to be replaced by a ${isRecovery ? 'recovery' : 'restore'}, so this ${kind} has to wait`,
  hint: `Wait for that, or call it off: quorate cancel ${cluster}`,
});

export const behindRestore = (cluster: string): Reason => ({
  code: 'restore-running',
  message: `no step starts while ${cluster} is about to be restored`,
  hint: `That will supersede this operation. To call it off instead: quorate cancel ${cluster}`,
});

export const clusterReleased = (cluster: string): Reason => ({
  code: 'unknown-cluster',
  message: `${cluster} has been released, and Quorate no longer looks after it`,
  hint: `Its members may well be running. "quorate events ${cluster}" still has its history, and "quorate import" takes it over again.`,
});

export const noSuchCluster = (cluster: string, known: string[]): Reason => ({
  code: 'unknown-cluster',
  message: `there is no cluster named ${cluster} (${listKnown('cluster', known)})`,
  hint: `Check the name, or form it: quorate form ${cluster} --hosts a,b,c. If it runs without Quorate: quorate import ${cluster} --hosts a,b,c --dry-run`,
});

export const wrongIncarnation = (cluster: string, confirm: string): Reason => ({
  code: 'wrong-incarnation',
  message: `confirm: ${quote(confirm)} is not the incarnation of ${cluster}`,
  hint: 'The name may now belong to another cluster. Read "incarnation" from its view, and make sure that it is the one.',
});

/** `continuation` is the id of the operation that takes over the remaining goals, if there are any. */
export const supersededBy = (
  cluster: string,
  kind: string,
  newcomer: { id: string; kind: string; by: string },
  host: string | undefined,
  continuation: string | undefined,
): Reason => ({
  code: 'superseded',
  host,
  message: `this ${kind} was superseded by a later ${newcomer.kind} (${newcomer.id}, by ${newcomer.by}) that wants otherwise of ${host ?? cluster}`,
  hint: `${continuation ? `The rest of it goes on as operation ${continuation}. ` : ''}"quorate status ${cluster}" shows what is wanted now.`,
});

export const oldMajorityMayServe = (
  cluster: string,
  oldClusterId: string,
  hosts: string[],
  endpoints: string[],
): Reason => ({
  code: 'old-majority-unaccounted',
  host: hosts[0],
  message: `a majority of the earlier ${cluster} (cluster id ${oldClusterId}) is not known to have stopped, on ${list(hosts)}: cut off from the bus and from the present members, it could take writes at ${list(endpoints)} that ${cluster} never sees`,
  hint: `Keep clients away from there. This clears once those agents reach the bus. For each host that is gone for good: quorate hosts forget ${hosts[0]}`,
});

export const stepLostItsMember = (cluster: string, host: string, step: string): Reason => ({
  code: 'superseded',
  host,
  message: `Quorate does not ${step}, since that member has been drained or is leaving ${cluster}`,
  hint: `"quorate status ${cluster}" shows what is wanted now.`,
});

export const stepReplaced = (cluster: string, step: string): Reason => ({
  code: 'superseded',
  message: `a later command asks Quorate to ${step} instead`,
  hint: `"quorate events ${cluster}" shows who sent it.`,
});

export const stepMemberDown = (cluster: string, host: string, step: string): Reason => ({
  code: 'member-down',
  host,
  message: `Quorate does not ${step}, since that member is down`,
  hint: `"quorate status ${cluster}" says what is wrong with it. Run the command again once it is back.`,
});
