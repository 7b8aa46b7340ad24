import type { Reason } from '../../contracts/errors.ts';

export const supersededByRestore = (cluster: string): Reason => ({
  code: 'superseded',
  message: `${cluster} has been restored, and the members that this operation was about are gone`,
  hint: `"quorate status ${cluster}" shows what is wanted now.`,
});

/** `runs` lists the version of each new member. */
export const versionChangeDropped = (cluster: string, runs: string): Reason => ({
  code: 'change-dropped',
  message: `${cluster} is between two versions of etcd, and that change does not go on: the new members run ${runs}`,
  hint: 'Run "quorate upgrade" or "quorate downgrade" again once the cluster is whole.',
});

export const versionSubstituted = (cluster: string, minor: number, runs: string): Reason => ({
  code: 'versions-differ',
  message: `${cluster} ran etcd 3.${minor}, which not every host has, so the new members run ${runs}`,
  hint: `If they differ, bring them level with "quorate upgrade" at once. To stay on 3.${minor}, install it there first.`,
});
