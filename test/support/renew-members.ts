import { expect } from 'vitest';
import { cliJson } from './certificates.ts';
import type { Site } from './site.ts';

/** A cluster is formed on the first three of these hosts, and moves to the other three. */
export const SIX_HOSTS = ['a', 'b', 'c', 'd', 'e', 'f'];

/** Replaces all three members. Each is the leader when its turn comes if it can be, since that is the hardest case. */
export async function replaceAllMembers(site: Site, cluster: string) {
  const old = new Set(SIX_HOSTS.slice(0, 3));
  for (const successor of SIX_HOSTS.slice(3)) {
    const { leader } = await site.quorate.cluster(cluster);
    const [host] = old.has(leader) ? [leader] : old;
    old.delete(host);
    await cliJson(site, 'replace', cluster, host, successor);
  }
  expect((await site.quorate.cluster(cluster)).hosts).toEqual(SIX_HOSTS.slice(3));
}

export async function upgradeTo(site: Site, cluster: string, version: string) {
  await cliJson(site, 'upgrade', cluster, '--to', version);
  const { members } = await site.quorate.cluster(cluster);
  expect(members.map((member) => member.version)).toEqual(Array(3).fill(version));
}
