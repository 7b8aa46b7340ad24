import { expect } from 'vitest';
import {
  expectLegible,
  findRow,
  findSection,
  serveDashboard,
  shows,
  test,
  verdictHeading,
} from '../support/browser.ts';
import { Scene } from '../support/scene.ts';
import { until } from '../support/until.ts';
import { place, record } from '../support/zoned-scene.ts';

test('the page foresees the replacement of a killed host, says what holds it, and shows it done', async ({
  site,
  page,
}) => {
  const start = (host: string, zone: string, ...more: string[]) =>
    site.startAgents([host], { args: ['--zone', zone, ...more] });
  await site.startServer();
  await Promise.all([start('a', 'north'), start('b', 'south'), start('c', 'west')]);
  await site.form('prod', ['a', 'b', 'c'], { policy: { replaceAfterMs: 3_600_000 } });
  await page.goto(`${site.httpUrl}/#/clusters/prod`);
  const [members, next, autopilot, acts, history] = [
    'Members',
    'Next for the autopilot',
    'Autopilot',
    'Latest automatic acts',
    'History',
  ].map((name) => findSection(page, name));
  await shows(page.locator('.readings'), 'Can lose 1 voter or 1 zone');
  await shows(findRow(members, 'c'), 'up west voter');
  await shows(autopilot, 'Replace after 1 h Defragment on Move leader on Save changes on Spares none');
  await shows(acts, 'has done nothing yet');
  expect(await next.count()).toBe(0);

  await site.killHost('c');
  await shows(next, /Replace c is held Because a and b.* cannot reach c Held by .*no-spare/);
  await shows(next, 'quorate replace prod c NEW');
  expect(await page.getByText('nothing will replace c').count(), 'it is not a warning too').toBe(1);
  await expectLegible(page);

  await start('d', 'west', '--spare-for', 'prod,team-*');
  await shows(autopilot, 'Spares d in west');
  await shows(next, /Replace c with d in 5\d min.*, at \d\d:\d\d:\d\d/);
  await expectLegible(page);

  await findRow(members, 'c').getByRole('link', { name: 'west' }).click();
  const hosts = findSection(page, 'Hosts');
  await shows(hosts.getByRole('rowheader'), /^c d$/);
  await shows(hosts, /d online spare \S+ west .*spare for prod, team-\*/);
  await shows(findSection(page, 'Clusters'), /0 \(0 zones\).*Autopilot: Replace c with d in 5\d min/);
  await expectLegible(page);
  await page.getByRole('searchbox').fill('is:spare');
  await shows(hosts.getByRole('rowheader'), /^d$/);

  await page.goto(`${site.httpUrl}/#/clusters/prod`);
  await site.quorate.send('prod', 'policy', { replaceAfterMs: 10_000, autoDefrag: false });
  await shows(members.getByRole('rowheader').getByRole('link'), /^a b d$/);
  await shows(verdictHeading(page), 'prod is healthy');
  await shows(page.locator('.readings'), 'Can lose 1 voter or 1 zone');
  await shows(autopilot, 'Replace after 10 s Defragment off Move leader on Save changes on Spares none');
  await shows(acts, /Replace c with d .* ago .*have not reached c for .*Prepare d to replace c/);
  expect(await next.count()).toBe(0);
  await shows(history, 'Policy: replace after 10 s, defragment off, move leader on');
  await shows(history, /Added https:\S+ .*Autopilot: Replace c with d.*Autopilot: Prepare d to replace c/);
  await shows(history, /The endpoints have changed Removed https:/);
  await expectLegible(page);

  await site.startAgents(['c']);
  await until('c has set its data aside', async () =>
    (await site.cli('set-aside', 'list', '--json')).stdout.includes('"path"'),
  );
  expect((await site.cli('set-aside', 'delete', 'prod', 'c', '--yes')).code).toBe(0);
  await shows(history, /Delete set-aside data on c asked by operator .*B of the member/);

  // The log does not say which hosts were usable then, so the past shows nothing of the autopilot but its events.
  await history.getByRole('link', { name: 'Autopilot: Prepare d' }).click();
  await shows(verdictHeading(page), 'prod was degraded');
  expect(await autopilot.count()).toBe(0);
});

test('what an agent says reaches the reason of an automatic act only as text', async ({ site, page }) => {
  const scene = Scene.formed('abc');
  const message = '<img src=x onerror=alert(1)>\u202e'.repeat(8);
  const reason = { code: 'spare-failed', message, hint: '' };
  record(scene, { type: 'autopilot.acted', act: 'call-off', operation: '1', host: 'c', to: 'd', reason });
  const { url } = await serveDashboard(site, scene);
  await page.goto(`${url}/#/clusters/prod`);
  for (const name of ['Latest automatic acts', 'History'])
    await shows(
      findSection(page, name),
      /Call off the replacement of c .*<img src=x onerror=alert\(1\)>\\u202e/,
    );
  expect(await page.locator('main img').count()).toBe(0);
  await expectLegible(page);
});

test('a page that is no longer live stops counting down', async ({ site, page }) => {
  const scene = Scene.formed('abc', 'abc', { policy: { replaceAfterMs: 86_400_000 } });
  place(scene, 'd', { spareFor: ['*'] });
  const { url, close } = await serveDashboard(site, scene.powerOff('c'));
  await page.goto(`${url}/#/clusters/prod`);
  const next = findSection(page, 'Next for the autopilot');
  await shows(next, 'Replace c with d in ');
  await close();
  await shows(next, 'Replace c with d was due at ');
});
