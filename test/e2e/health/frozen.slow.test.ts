import { expect } from 'vitest';
import { findContradictions } from '../../support/contradictions.ts';
import { followHint } from '../../support/diagnosis.ts';
import { followersOf, formWhole, idsByHost, isWhole, memberOn } from '../../support/health.ts';
import { test } from '../../support/test.ts';

const HOSTS = ['a', 'b', 'c'];

test('frozen members are named, the commands in their hints mend them, and no view contradicts itself', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const before = await formWhole(site, 'prod', HOSTS);
  const [first, second] = followersOf(before);
  const contradictions: string[] = [];
  const watching = new AbortController();
  const watched = (async () => {
    for await (const view of site.quorate.watch('prod', { signal: watching.signal }))
      contradictions.push(...findContradictions(view));
  })().catch((error) => error);
  const hintOn = (view, host: string) => memberOn(view, host).reason?.hint ?? '';

  for (const host of [first, second]) await site.signalEtcd(host, 'SIGSTOP');
  const lost = await site.viewWhere(
    'prod',
    (view) =>
      memberOn(view, before.leader).reason &&
      [first, second].every((host) => hintOn(view, host).includes('kill -CONT')),
  );
  expect(hintOn(lost, before.leader)).toBe(
    `Nothing to do on ${before.leader}: see to ${first} and ${second}.`,
  );
  await followHint(site, memberOn(lost, first).reason);
  const degraded = await site.viewWhere('prod', ({ available }) => available);
  await followHint(site, memberOn(degraded, second).reason);
  expect(idsByHost(await site.viewWhere('prod', isWhole))).toEqual(idsByHost(before));

  const pids = await site.etcdPids();
  for (const host of HOSTS) await site.signalEtcd(host, 'SIGKILL');
  await site.viewWhere('prod', ({ available }) => !available);
  await site.viewWhere('prod', isWhole);
  expect(await site.etcdPids()).not.toEqual(pids);
  watching.abort();
  expect(await watched).toBe(watching.signal.reason);
  expect(contradictions).toEqual([]);
});
