import { expect } from 'vitest';
import { HTTP_LIMITS } from '../../services/projector/http/limits.ts';
import {
  expectLegible,
  findLane,
  findSection,
  serveDashboard,
  shows,
  test,
  verdictHeading,
} from '../support/browser.ts';
import { listen } from '../support/http.ts';
import { Scene } from '../support/scene.ts';
import { until } from '../support/until.ts';

test('a member’s host link finds that host alone', async ({ site, page }) => {
  const scene = Scene.formed('abc');
  scene.boot('a1', '10.0.1.1');
  const { url } = await serveDashboard(site, scene);
  await page.goto(`${url}/#/clusters/prod`);
  await findSection(page, 'Members').getByRole('link', { name: 'a', exact: true }).click();
  await shows(findSection(page, 'Clusters').getByRole('rowheader'), /^prod$/);
  expect(await findSection(page, 'Hosts').getByRole('rowheader').allInnerTexts()).toEqual(['a']);
  expect(await page.getByRole('button', { name: 'Sign out' }).count()).toBe(0);
});

test('the time for which a drained member has been stopped goes on', async ({ site, page }) => {
  const scene = Scene.formed('abc');
  scene.sendToHost('c', 'drain');
  scene.run();
  const { url, state } = await serveDashboard(site, scene);
  const stoppedAt = Date.parse(scene.cluster.members[2].history.at(-1).at);
  state.skewMs = stoppedAt + 3 * 3_600_000 - Date.now();
  await page.goto(`${url}/#/clusters/prod`);
  await shows(findLane(page, 'c'), /stopped for 3 h/);
  await shows(findSection(page, 'Drained'), 'quorate undrain c');
  expect(await findSection(page, 'What is wrong').count()).toBe(0);
  state.skewMs += 3_600_000;
  await shows(findLane(page, 'c'), /stopped for 4 h/);
  await findSection(page, 'History').getByRole('link', { name: 'c stopped' }).click();
  await shows(findLane(page, 'c'), /stopped at /);
});

test('the past tells the zone and the age of its verdict, and leaving it shows the newest events', async ({
  site,
  page,
}) => {
  const scene = Scene.formed('abc');
  const verdict = scene.log.findLast(({ body }) => body.includes('cluster.health-changed'));
  const verdictAt = Date.parse(JSON.parse(verdict.body).at);
  const at = new Date(verdictAt + 2 * 3_600_000).toISOString();
  scene.send('pause');
  const pause = scene.log.at(-1);
  pause.body = JSON.stringify({ ...JSON.parse(pause.body), at });
  const seq = scene.log.length;
  for (let turn = 0; turn < 60; turn++) scene.send(turn % 2 ? 'pause' : 'resume');
  const { url, state } = await serveDashboard(site, scene);
  state.skewMs = verdictAt + 24 * 3_600_000 - Date.now();

  await page.goto(`${url}/#/clusters/prod?at=${new Date(verdictAt + 5 * 3_600_000).toISOString()}`);
  await shows(page.locator('.overview'), 'This verdict was logged 5 h earlier');
  await page.goto(`${url}/#/clusters/prod?at=${seq}`);
  await shows(page.locator('.overview'), /This verdict was logged 2 h earlier, at [\d-]+ [\d:]+ UTC\+05:30/);
  for (const part of ['.banner.past', 'figcaption', '.history h3'])
    await shows(page.locator(part), 'UTC+05:30');
  await expectLegible(page);

  const scrolled = () => page.locator('.scroller').evaluate((it) => it.scrollTop);
  await findSection(page, 'History').getByRole('link', { name: 'form asked by' }).click();
  await until('the history is scrolled to the past', scrolled);
  await page.getByRole('link', { name: 'Back to now' }).click();
  await shows(verdictHeading(page), 'prod is healthy');
  await until('the history is at its top', async () => (await scrolled()) === 0);
});

test('the limit on streams is told as what it is, and the page goes live once there is room', async ({
  site,
  page,
}) => {
  const { url } = await serveDashboard(site, Scene.formed('abc'));
  const streams = await Promise.all(
    Array.from({ length: HTTP_LIMITS.streams.caller }, () => listen(`${url}/v1/events/stream`)),
  );
  await page.goto(url);
  await shows(page.getByRole('alert'), /^Too many streams\..*limit of 100 open streams for one caller/);
  await expectLegible(page);
  for (const stream of streams) stream.close();
  await shows(verdictHeading(page), 'prod is healthy');
});
