import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { expect } from 'vitest';
import { HTTP_TIMING } from '../../services/projector/http/limits.ts';
import {
  expectLegible,
  findSection,
  pressByKeyboard,
  serveDashboard,
  shows,
  signIn,
  test,
  verdictHeading,
} from '../support/browser.ts';
import { call, listen } from '../support/http.ts';
import { Scene } from '../support/scene.ts';
import { startTlsProxy } from '../support/tls-proxy.ts';
import { until } from '../support/until.ts';

const TOKEN = '0123456789abcdef-token';
const linkOn = (page: Page) => page.getByRole('status', { name: 'Connection' });

async function expectSignedOut(page: Page) {
  await shows(verdictHeading(page), 'Sign in');
  await shows(linkOn(page), 'Signed out');
  expect(await page.locator('main').innerText()).not.toContain('prod');
}

test('a cookie that expires while the stream is open brings the sign-in back', async ({ site, page }) => {
  const scene = Scene.formed('abc');
  const { url, state, sync } = await serveDashboard(site, scene, TOKEN);
  await page.goto(`${url}/#/clusters/prod`);
  await signIn(page, TOKEN);
  await shows(findSection(page, 'History'), 'form asked by');
  await shows(linkOn(page), /^Live$/);

  state.skewMs = HTTP_TIMING.sessionMs;
  await expectSignedOut(page);
  await signIn(page, TOKEN);
  await shows(findSection(page, 'History'), 'form asked by');

  // The browser's clock can end the cookie before the server's does.
  await page.context().clearCookies();
  scene.send('pause');
  await sync();
  await expectSignedOut(page);
  await signIn(page, TOKEN);
  await shows(findSection(page, 'History'), 'The cluster was paused');
});

test('behind a TLS proxy with a prefix, the page signs in, follows the cluster, and signs out for good', async ({
  site,
  page,
}) => {
  const file = join(site.dir, 'token');
  await writeFile(file, TOKEN);
  const upstream = `http://127.0.0.1:${site.ports.take()}`;
  const startServer = () => site.startOpenServer('--http-token-file', file, '--http', new URL(upstream).host);
  const server = await startServer();
  const proxy = await startTlsProxy(Number(new URL(site.httpUrl).port), upstream);

  await page.goto(`${proxy.url}#/clusters/prod`);
  await signIn(page, TOKEN);
  await shows(verdictHeading(page), 'There is no cluster prod');
  await site.quorate.send('prod', 'form', { hosts: ['a'], awaitHosts: true });
  await findSection(page, 'History').getByRole('link', { name: 'form asked by' }).click();
  await shows(verdictHeading(page), 'prod was forming');
  await page.getByRole('link', { name: 'Back to now' }).click();
  const [cookie, ...others] = await page.context().cookies();
  expect(cookie).toMatchObject({ secure: true, httpOnly: true, sameSite: 'Strict', path: '/ops/quorate/v1' });
  expect(others).toEqual([]);

  const signOut = page.getByRole('button', { name: 'Sign out' });
  await server.stop('SIGTERM');
  await shows(page.getByRole('alert'), 'The server does not answer');
  await signOut.click();
  await shows(page.getByRole('alert'), 'Not signed out');
  await expectLegible(page);

  proxy.buffersStreams = true;
  await startServer();
  await shows(page.getByRole('alert'), 'its updates do not arrive');
  proxy.buffersStreams = false;
  await page.reload();
  await shows(verdictHeading(page), 'prod is forming');

  const headers = { cookie: `${cookie.name}=${cookie.value}` };
  const copy = await listen(`${upstream}/v1/views/stream`, headers);
  await copy.heard(({ full }) => full);
  await pressByKeyboard(signOut);
  await expectSignedOut(page);
  await until('the stream of the copied cookie has ended', () => copy.ended);
  expect((await call(`${upstream}/v1/clusters`, { headers })).status).toBe(401);
  expect(await page.context().cookies()).toEqual([]);
  expect(proxy.strays).toEqual([]);
});

test('a person signs in with their file, sees only their clusters, and is signed out by a revocation', async ({
  site,
  page,
}) => {
  const token = join(site.dir, 'token');
  await writeFile(token, TOKEN);
  await site.startServer('--http-token-file', token);
  const file = await site.grant('vic', 'viewer', { clusters: ['team-*'] });
  for (const name of ['prod', 'team-a'])
    await site.quorate.send(name, 'form', { hosts: ['a'], awaitHosts: true });

  await page.goto(site.httpUrl);
  await page.getByLabel('credentials file').setInputFiles(token);
  await shows(page.getByRole('alert'), 'that is not a file from');
  await page.getByLabel('credentials file').setInputFiles(file);
  await shows(page.getByRole('main'), 'team-a');
  expect(await page.getByRole('main').innerText()).not.toContain('prod');
  await shows(page.getByRole('button', { name: 'Sign out' }), 'Sign out vic');

  await site.quorate.access.revoke('vic');
  await shows(verdictHeading(page), 'Sign in');
});
