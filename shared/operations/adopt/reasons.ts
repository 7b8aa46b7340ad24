import type { Reason } from '../../contracts/errors.ts';
import { list } from '../../runtime/words.ts';

export const staysPaused = (cluster: string): Reason => ({
  code: 'paused',
  message: `${cluster} was paused, and stays so`,
  hint: `To go on: quorate resume ${cluster}`,
});

export const supersededByAdoption = (cluster: string): Reason => ({
  code: 'superseded',
  message: `${cluster} was adopted from its hosts, which do not know how far this operation had got`,
  hint: `"quorate status ${cluster}" shows where it stands. Run the command again if need be.`,
});

export const restoreUnfinished = (cluster: string, clusterId: string, hosts: string[]): Reason => ({
  code: 'restore-unfinished',
  message: `no agent reports a member that has run in ${cluster}, only what a restore had prepared on ${list(hosts)}`,
  hint: `To keep the old cluster, start an agent of one of its members and adopt again. To replace it with the restored one: quorate adopt ${cluster} --keep ${clusterId}`,
});
