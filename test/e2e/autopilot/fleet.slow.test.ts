import { expect } from 'vitest';
import {
  heldBy,
  hintedCommand,
  outlastWait,
  readActs,
  SHORTEST_WAIT,
  startAgentsWith,
} from '../../support/autopilot.ts';
import { formWhole, memberOn } from '../../support/health.ts';
import { succeeds } from '../../support/membership.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

/** Waits until one cluster is healthy again and `code` holds the other back. Returns their views in that order. */
const oneHealed = (site: Site, code: string) =>
  until(
    `one cluster is healed, and ${code} holds the other`,
    async () => {
      const views = await Promise.all(['one', 'two'].map((name) => site.quorate.cluster(name)));
      const healed = views.find(
        (it) => it.health === 'healthy' && it.settled && it.autopilot.recent.length > 0,
      );
      const held = views.find((it) => heldBy(it, code));
      if (healed && held) return [healed, held];
      throw new Error(JSON.stringify(views.map(({ summary, autopilot }) => ({ summary, autopilot }))));
    },
    90_000,
  );

const readReplacements = async (site: Site) => (await readActs(site)).filter(({ act }) => act === 'replace');

test.concurrent("of two clusters that want a spare's only pair of ports, one gets it and the other stays as it is", async ({
  site,
}) => {
  await site.startServer();
  await Promise.all([
    site.startAgents(['a', 'b', 'c'], { pairs: 2 }),
    startAgentsWith(site, { s: '--spare' }),
  ]);
  for (const name of ['one', 'two']) await formWhole(site, name, ['a', 'b', 'c'], SHORTEST_WAIT);

  await site.killHost('c');
  const [healed, held] = await oneHealed(site, 'no-spare');
  expect(memberOn(healed, 's').clientUrl).toBe(`https://127.0.0.1:${site.firstPort('s')}`);
  expect((await site.cli('status', held.name)).stdout).toContain('s has no free ports');

  await outlastWait(site, ['a', 'b']);
  expect(await readReplacements(site)).toMatchObject([{ cluster: healed.name, host: 'c', to: 's' }]);
  expect(await site.etcdPids('s')).toHaveLength(1);
  const listed = await site.memberList([memberOn(held, 'a').clientUrl]);
  expect(listed.map(({ host }) => host)).toEqual(['a', 'b', 'c']);
});

test.concurrent('an outage of two hosts gets one of two spares, and a person may use the other', async ({
  site,
}) => {
  await site.startServer();
  await startAgentsWith(site, { a: '', b: '', c: '', d: '', s: '--spare', t: '--spare' }, 2);
  await formWhole(site, 'one', ['a', 'b', 'c'], SHORTEST_WAIT);
  await formWhole(site, 'two', ['a', 'b', 'd'], SHORTEST_WAIT);

  await Promise.all([site.killHost('c'), site.killHost('d')]);
  const [healed, held] = await oneHealed(site, 'fleet-brake');
  await outlastWait(site, ['a', 'b']);
  expect(await readReplacements(site)).toMatchObject([{ cluster: healed.name }]);
  expect((await site.cli('status', held.name)).stdout).toContain('one outage gets only 1 of 2 spares');

  await succeeds(site, ...hintedCommand(heldBy(held, 'fleet-brake')));
  const view = await site.viewWhere(held.name, ({ health }) => health === 'healthy');
  expect(view).toMatchObject({ failureTolerance: 1, autopilot: { next: [] } });
});
