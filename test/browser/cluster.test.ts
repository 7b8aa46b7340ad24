import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import {
  expectLegible,
  laneOf,
  pressByKeyboard,
  rowOf,
  sectionOn,
  shows,
  test,
  verdictOn,
} from '../support/browser.ts';
import { blockedBy } from '../support/causes.ts';
import { verdictLogged } from '../support/health.ts';
import { until } from '../support/until.ts';

test('one page follows a cluster as it forms with a slow member, loses its quorum and regains it', async ({
  site,
  page,
}) => {
  const gate = await site.gatedEtcd('c');
  await site.startServer();
  await Promise.all([site.startAgents(['a', 'b']), site.startAgents(['c'], { etcdBin: gate.path })]);
  await page.goto(`${site.httpUrl}/#/clusters/prod`);
  await shows(verdictOn(page), 'There is no cluster prod');

  await site.quorate.send('prod', 'form', { hosts: ['a', 'b', 'c'] });
  for (const host of 'ab') await shows(laneOf(page, host), /accepted .*started .*voter at/);
  await shows(laneOf(page, 'c'), /accepted for/);
  await shows(sectionOn(page, 'Operation'), /form running asked by operator.*Waiting for .*\bc\b/);
  await shows(laneOf(page, 'c'), 'slow');
  await expectLegible(page);

  await gate.open();
  await shows(verdictOn(page), 'prod is healthy');
  await shows(laneOf(page, 'c'), /accepted .*started .*slow voter at/);
  await shows(page.locator('.readings'), /Writes work Can lose 1 voter Leader [abc]$/);
  await verdictLogged(site, 'prod', 'healthy');
  const shapes = new Set<string>();
  const noteShape = async () => shapes.add(await verdictOn(page).locator('path').getAttribute('d'));
  await noteShape();

  await site.killHost('c');
  await shows(verdictOn(page), 'prod is degraded');
  await shows(page.locator('.readings'), 'Writes work Can lose no voter');
  await shows(rowOf(sectionOn(page, 'Members'), 'c'), 'down');
  await shows(laneOf(page, 'c'), /down$/);
  await page.getByRole('img', { name: '2 of 3 voters up, 2 needed' }).waitFor();
  await shows(sectionOn(page, 'What is wrong'), /\bc\b/);
  await noteShape();

  await site.killHost('b');
  await shows(verdictOn(page), 'prod is unavailable');
  await shows(page.locator('.readings'), 'Writes do not work');
  await noteShape();
  expect(shapes.size, 'each verdict has a shape as well as a colour').toBe(3);
  await expectLegible(page);

  await verdictLogged(site, 'prod', 'unavailable');
  await site.startAgents(['b', 'c']);
  await shows(verdictOn(page), 'prod is healthy');
  await shows(sectionOn(page, 'History'), /Verdict: healthy.*Verdict: unavailable.*form asked by operator/);

  const timeline = sectionOn(page, 'Timeline');
  await shows(timeline, 'Outside any operation');
  await until('the timeline is back at the formation', async () => {
    await timeline.getByRole('button', { name: 'Earlier' }).press('Enter');
    return (await timeline.innerText()).includes('form asked by operator');
  });
  await shows(laneOf(page, 'c'), 'slow voter at');
  await page.getByLabel('Every event').press('Space');
  await shows(sectionOn(page, 'History'), 'Founded by ');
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
  const { message, hint } = await blockedBy(site, 'prod', 'a', 'folder-unwritable');
  expect(message).toContain(markup);

  await page.goto(site.httpUrl);
  const clusters = sectionOn(page, 'Clusters');
  await shows(rowOf(clusters, 'prod'), message);
  await expectLegible(page);
  await pressByKeyboard(clusters.getByRole('link', { name: 'prod' }));
  for (const text of ['form blocked asked by <b>eve</b>\\u202e', message, hint])
    await shows(sectionOn(page, 'Operation'), text);
  await shows(laneOf(page, 'a'), 'blocked for');
  await shows(sectionOn(page, 'History'), message);
  expect(await page.locator('main :is(img, script), bdi *').count()).toBe(0);
  await expectLegible(page);

  await rm(etcdDir);
  await shows(verdictOn(page), 'prod is healthy');
  await pressByKeyboard(sectionOn(page, 'History').getByRole('link', { name: 'a is blocked' }).last());
  await shows(verdictOn(page), 'prod was forming');
  await shows(page.locator('.panels'), message);
  await shows(rowOf(sectionOn(page, 'Members'), 'a'), 'blocked');
  expect(await laneOf(page, 'a').innerText()).not.toContain('voter');
  await expectLegible(page);
  const blockedUrl = page.url();

  await pressByKeyboard(page.getByRole('button', { name: 'Previous event' }));
  await shows(rowOf(sectionOn(page, 'Members'), 'a'), 'accepted');
  await pressByKeyboard(page.getByRole('link', { name: 'Back to now' }));
  await shows(verdictOn(page), 'prod is healthy');

  const { incarnation } = await site.quorate.cluster('prod');
  await site.quorate.send('prod', 'destroy', { confirm: incarnation, by: 'mallory' });
  await shows(verdictOn(page), 'There is no cluster prod');
  await shows(sectionOn(page, 'History'), 'destroy asked by mallory');
  await page.goto(blockedUrl);
  await page.reload();
  await shows(rowOf(sectionOn(page, 'Members'), 'a'), 'blocked');

  await page.goto(`${site.httpUrl}/#/clusters/prod?at=${encodeURIComponent('<i>soon')}`);
  await shows(verdictOn(page), 'That moment cannot be shown');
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
  const history = sectionOn(page, 'History');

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
  await shows(verdictOn(page), 'prod was forming');
  await shows(history, 'form asked by first');
  await pressUntilWhole('Newer events');
});
