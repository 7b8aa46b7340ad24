import type { Reason } from '../contracts/errors.ts';
import { list } from '../runtime/words.ts';

export const noEtcdLog = (cluster: string, host: string): Reason => ({
  code: 'no-etcd-log',
  host,
  message: `the agent on ${host} has no log of that member of ${cluster}`,
  hint: `It has one only of an etcd that it has started, so the log of an imported member is with its old supervisor until the takeover. To see why a member has not started: quorate status ${cluster}`,
});

export const logGap = (host: string): Reason => ({
  code: 'etcd-log-gap',
  host,
  message: `lines may be missing here, because the log on ${host} was trimmed or deleted before they were read`,
  hint: 'To see all that the host still has, pass --lines all.',
});

export const neverAMember = (cluster: string, host: string): Reason => ({
  code: 'not-a-member',
  host,
  message: `the event log has no member of ${cluster} on ${host}`,
  hint: `"quorate status ${cluster}" shows its hosts. For a member that left long ago, pass --member with its incarnation.`,
});

export const agentUnanswered = (host: string, why: string, advice = 'Ask again.'): Reason => ({
  code: 'agent-silent',
  host,
  message: `the agent on ${host} did not answer (${why})`,
  hint: `It may just have stopped, or hang on a disk. ${advice}`,
});

export const dataInUse = (host: string, why: string, hint: string): Reason => ({
  code: 'data-in-use',
  host,
  message: `nothing was deleted on ${host}, because ${why}`,
  hint,
});

export const memberHasNotLeft = (cluster: string, host: string): Reason =>
  dataInUse(
    host,
    `that member has not left ${cluster}`,
    `Only data that has been set aside can be deleted: quorate set-aside list ${cluster} --host ${host}`,
  );

export const dataElsewhere = (host: string, paths: string[]): Reason => ({
  code: 'data-elsewhere',
  host,
  message: `the folder on ${host} only links to its member's data, which stays in ${list(paths)}`,
  hint: 'Quorate never deletes what lies outside its own folders. Delete that on the host when you no longer need it.',
});

export const mayHoldWrites = (cluster: string, host: string): Reason => ({
  code: 'old-member-served',
  host,
  message: `the old member on ${host} had a quorum after the earlier ${cluster} had been replaced, so its data may hold writes that ${cluster} lacks`,
  hint: 'Take what you need from that data before you delete it.',
});

export const deletionUnfinished = (cluster: string, host: string, member: string): Reason => ({
  code: 'deletion-unfinished',
  host,
  message: `the deletion of a folder of ${cluster} on ${host} has begun and not finished, so its data is not whole`,
  hint: `To finish it: quorate set-aside delete ${cluster} ${host} ${member} --yes`,
});
