import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import {
  expectLegible,
  findLane,
  findRow,
  findSection,
  pressByKeyboard,
  shows,
  test,
  verdictHeading,
} from '../support/browser.ts';
import { waitUntilBlocked } from '../support/causes.ts';
import { waitForVerdict } from '../support/health.ts';
import { until } from '../support/until.ts';

test('one page follows a cluster as it forms with a slow member, loses its quorum and regains it', async ({
  site,
  page,
}) => {
  const gate = await site.gatedEtcd('c');
  await site.startServer();
  await Promise.all([site.startAgents(['a', 'b']), site.startAgents(['c'], { etcdBin: gate.path })]);
  await page.goto(`${site.httpUrl}/#/clusters/prod`);
  await shows(verdictHeading(page), 'There is no cluster prod');

  await site.quorate.send('prod', 'form', { hosts: ['a', 'b', 'c'] });
  for (const host of 'ab') await shows(findLane(page, host), /accepted .*started .*voter at/);
  await shows(findLane(page, 'c'), /accepted for/);
  await shows(findSection(page, 'Operation'), /form running asked by operator.*Waiting for .*\bc\b/);
  await shows(findLane(page, 'c'), 'slow');
  await expectLegible(page);

  await gate.open();
  await shows(verdictHeading(page), 'prod is healthy');
  await shows(findLane(page, 'c'), /accepted .*started .*slow voter at/);
  await shows(page.locator('.readings'), /Writes work Can lose 1 voter Leader [abc]$/);
  await waitForVerdict(site, 'prod', 'healthy');
  const shapes = new Set<string>();
  const noteShape = async () => shapes.add(await verdictHeading(page).locator('path').getAttribute('d'));
  await noteShape();

  await site.killHost('c');
  await shows(verdictHeading(page), 'prod is degraded');
  await shows(page.locator('.readings'), 'Writes work Can lose no voter');
  await shows(findRow(findSection(page, 'Members'), 'c'), 'down');
  await shows(findLane(page, 'c'), /down$/);
  await page.getByRole('img', { name: '2 of 3 voters up, 2 needed' }).waitFor();
  await shows(findSection(page, 'What is wrong'), /\bc\b/);
  await noteShape();

  await site.killHost('b');
  await shows(verdictHeading(page), 'prod is unavailable');
  await shows(page.locator('.readings'), 'Writes do not work');
  await noteShape();
  expect(shapes.size, 'each verdict has a shape as well as a colour').toBe(3);
  await expectLegible(page);

  await waitForVerdict(site, 'prod', 'unavailable');
  await site.startAgents(['b', 'c']);
  await shows(verdictHeading(page), 'prod is healthy');
  await shows(findSection(page, 'History'), /Verdict: healthy.*Verdict: unavailable.*form asked by operator/);

  const timeline = findSection(page, 'Timeline');
  await shows(timeline, 'Outside any operation');
  await until('the timeline is back at the formation', async () => {
    await timeline.getByRole('button', { name: 'Earlier' }).press('Enter');
    return (await timeline.innerText()).includes('form asked by operator');
  });
  await shows(findLane(page, 'c'), 'slow voter at');
  await page.getByLabel('Every event').press('Space');
  await shows(findSection(page, 'History'), 'Founded by ');
});

test('a blocked member is explained in plain text, and the keyboard finds that moment again', async ({
  site,
  page,
}) => {
  const markup = '<img src=x onerror=alert(1)><script>alert(2)<\\script>';
  const etcdDir = join(site.dir, markup);
  await writeFile(etcdDir, 'a file where the folder belongs');
  await site.startOpenServer();
  await site.startAgents(['a'], { args: ['--etcd-dir', etcdDir] });
  await site.quorate.send('prod', 'form', { hosts: ['a'], by: '<b>eve</b>\u202e' });
  const { message, hint } = await waitUntilBlocked(site, 'prod', 'a', 'folder-unwritable');
  expect(message).toContain(markup);

  await page.goto(site.httpUrl);
  const clusters = findSection(page, 'Clusters');
  await shows(findRow(clusters, 'prod'), message);
  await expectLegible(page);
  await pressByKeyboard(clusters.getByRole('link', { name: 'prod' }));
  for (const text of ['form blocked asked by <b>eve</b>\\u202e', message, hint])
    await shows(findSection(page, 'Operation'), text);
  await shows(findLane(page, 'a'), 'blocked for');
  await shows(findSection(page, 'History'), message);
  expect(await page.locator('main :is(img, script), bdi *').count()).toBe(0);
  await expectLegible(page);

  await rm(etcdDir);
  await shows(verdictHeading(page), 'prod is healthy');
  await pressByKeyboard(findSection(page, 'History').getByRole('link', { name: 'a is blocked' }).last());
  await shows(verdictHeading(page), 'prod was forming');
  await shows(page.locator('.panels'), message);
  await shows(findRow(findSection(page, 'Members'), 'a'), 'blocked');
  expect(await findLane(page, 'a').innerText()).not.toContain('voter');
  await expectLegible(page);
  const blockedUrl = page.url();

  await pressByKeyboard(page.getByRole('button', { name: 'Previous event' }));
  await shows(findRow(findSection(page, 'Members'), 'a'), 'accepted');
  await pressByKeyboard(page.getByRole('link', { name: 'Back to now' }));
  await shows(verdictHeading(page), 'prod is healthy');

  const { incarnation } = await site.quorate.cluster('prod');
  await site.quorate.send('prod', 'destroy', { confirm: incarnation, by: 'mallory' });
  await shows(verdictHeading(page), 'There is no cluster prod');
  await shows(findSection(page, 'History'), 'destroy asked by mallory');
  await page.goto(blockedUrl);
  await page.reload();
  await shows(findRow(findSection(page, 'Members'), 'a'), 'blocked');

  await page.goto(`${site.httpUrl}/#/clusters/prod?at=${encodeURIComponent('<i>soon')}`);
  await shows(verdictHeading(page), 'That moment cannot be shown');
});

test('a long history is read a page at a time, in both directions', async ({ site, page }) => {
  await site.startOpenServer();
  // It waits for a host that never comes, so it costs no etcd.
  const formed = await site.quorate.send('prod', 'form', {
    hosts: ['absent'],
    awaitHosts: true,
    by: 'first',
  });
  for (let turn = 0; turn < 150; turn++)
    for (const verb of ['pause', 'resume'] as const) await site.quorate.send('prod', verb, {});
  const seqs = [...new Set((await site.events('prod')).map(({ seq }) => `#${seq}`))].reverse();
  const history = findSection(page, 'History');

  async function pressUntilWhole(name: string) {
    const button = history.getByRole('button', { name, exact: true });
    await button.waitFor();
    await page.getByLabel('Every event').check();
    expect(await history.locator('.seq').count()).toBeLessThan(seqs.length);
    await until(`there are no more ${name}`, async () => {
      await button.evaluateAll((found: HTMLElement[]) => found[0]?.click());
      return (await button.count()) === 0;
    });
    expect(await history.locator('.seq').allInnerTexts()).toEqual(seqs);
  }

  await page.goto(`${site.httpUrl}/#/clusters/prod`);
  await pressUntilWhole('Older events');
  await shows(history, 'form asked by first');

  await page.goto(`${site.httpUrl}/#/clusters/prod?at=${formed.seq}`);
  await page.reload();
  await shows(verdictHeading(page), 'prod was forming');
  await shows(history, 'form asked by first');
  await pressUntilWhole('Newer events');
});
