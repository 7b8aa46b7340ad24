import { expect } from 'vitest';
import type { ClusterView } from '../../shared/sdk/index.ts';
import type { Site } from './site.ts';
import { until } from './until.ts';

/** Checks that `etcdctl member list` shows exactly the members of this view, all as voters. */
export async function expectEtcdAgrees(site: Site, view: ClusterView) {
  const voters = view.members
    .map(({ id, host, peerUrl, clientUrl }) => ({ id, host, peerUrl, clientUrl, learner: false }))
    .sort((a, b) => a.host.localeCompare(b.host));
  // etcd 3.4 answers this from the member's own copy, which may be a moment behind.
  await until('etcdctl lists the members of the view', async () => {
    expect(await site.memberList(view.endpoints)).toEqual(voters);
    return true;
  });
}

/** Checks that a write through the first of these endpoints can be read through the last. */
export async function expectServes(site: Site, endpoints: string[]) {
  const value = Math.random().toString(36);
  // Any one call may fall into an election.
  await until(`${endpoints} serve a write and a read`, async () => {
    expect(await site.etcdctl([endpoints[0]], 'put', 'probe', value)).toMatchObject({ code: 0 });
    expect((await site.etcdctl([endpoints.at(-1)], 'get', 'probe')).stdout).toBe(`probe\n${value}\n`);
    return true;
  });
}

export const stagesByHost = (view: Pick<ClusterView, 'members'>) =>
  Object.fromEntries(view.members.map(({ host, stage }) => [host, stage]));
