import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { expectLegible, findRow, findSection, shows, test, verdictHeading } from '../support/browser.ts';

test('the page says when the server is dead, frozen or off the bus, and recovers by itself', async ({
  site,
  page,
}) => {
  await site.startParts();
  await site.startAgents(['a']);
  await site.form('prod', ['a']);
  await page.goto(site.httpUrl);
  const prod = findRow(findSection(page, 'Clusters'), 'prod');
  async function expectLive() {
    await shows(page.getByRole('status', { name: 'Connection' }), /^Live$/);
    await shows(prod, /^prod healthy/);
    await page.getByRole('alert').waitFor({ state: 'detached' });
  }
  async function expectStale(alert: string) {
    await shows(page.getByRole('alert'), alert);
    await shows(verdictHeading(page), 'The fleet’s state is not known');
    await shows(prod, /^prod was \w+/);
  }
  await expectLive();

  await site.services.get('projector').stop();
  await expectStale('Connection lost.');
  await expectLegible(page);
  await site.quorate.send('meanwhile', 'form', { hosts: ['z'], awaitHosts: true });
  await site.startPart('projector');
  await expectLive();
  await shows(findRow(findSection(page, 'Clusters'), 'meanwhile'), 'forming');

  // The socket stays open, so only the silence tells.
  site.services.get('projector').signal('SIGSTOP');
  await expectStale('Connection lost.');
  site.services.get('projector').signal('SIGCONT');
  await expectLive();

  await site.services.get('nats').stop();
  await expectStale('has lost the bus');
  await site.startNats();
  await expectLive();
});

test('a server with a token shows nothing until it is given, and asks again when it changes', async ({
  site,
  page,
}) => {
  const [file, token] = [join(site.dir, 'token'), '0123456789abcdef-token'];
  await writeFile(file, token);
  await site.startOpenServer('--http-token-file', file);
  await site.quorate.send('prod', 'form', { hosts: ['a'], awaitHosts: true });
  await page.goto(`${site.httpUrl}/#/clusters/prod`);
  async function offer(text: string) {
    await page.getByLabel('Token').fill(text);
    await page.keyboard.press('Enter');
  }
  await shows(verdictHeading(page), 'Sign in');
  await offer('tökén');
  await shows(page.getByRole('alert'), 'characters that no token has');
  await offer('not-the-token-at-all');
  await shows(page.getByRole('alert'), 'not the token of this server');
  await expectLegible(page);

  await offer(` ${token} `);
  await shows(verdictHeading(page), 'prod is forming');
  await page.reload();
  await shows(findSection(page, 'History'), 'form asked by');
  const kept = await page.evaluate(() => [document.cookie, localStorage.length, sessionStorage.length]);
  expect([page.url(), ...kept]).toEqual([`${site.httpUrl}/#/clusters/prod`, '', 0, 0]);

  await site.services.get('server').stop();
  await writeFile(file, `another-${token}`);
  await site.startOpenServer('--http-token-file', file);
  await shows(verdictHeading(page), 'Sign in');
  expect(await page.locator('main').innerText()).not.toContain('prod');
});
