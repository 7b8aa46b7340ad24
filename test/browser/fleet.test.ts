import { expect } from 'vitest';
import {
  expectLegible,
  findSection,
  pressByKeyboard,
  shows,
  test,
  verdictHeading,
} from '../support/browser.ts';

const longest = (end: string) => end.padStart(63, 'w');

test('among 1,000 clusters the worst comes first, and any other can be found', async ({ site, page }) => {
  await site.startOpenServer();
  await page.goto(site.httpUrl);
  await shows(verdictHeading(page), 'No clusters yet');
  await site.startAgents(['a']);
  await site.form('zulu', ['a']);
  await shows(verdictHeading(page), 'zulu is healthy');
  await shows(findSection(page, 'Hosts'), /a online 127\.0\.0\.1 .*zulu/);

  // They wait for a host that never comes, so they cost no etcd.
  const form = (name: string, hosts = ['absent']) =>
    site.quorate.send(name, 'form', { hosts, awaitHosts: true, tls: 'off' });
  const unformed = Array.from({ length: 998 }, (_, n) => `app-${n + 1}`);
  while (unformed.length > 0) await Promise.all(unformed.splice(0, 20).map((name) => form(name)));
  await form(longest('w'), [...'1234567'].map(longest));
  await shows(verdictHeading(page), '999 of 1000 clusters are forming');
  const clusters = findSection(page, 'Clusters');
  const names = clusters.getByRole('rowheader');
  await shows(names, /^app-1 app-2 app-3 .* app-25$/);

  await site.killHost('a');
  await shows(verdictHeading(page), 'zulu is in an unknown state');
  await shows(names, /^zulu app-1 /);
  await shows(findSection(page, 'Hosts'), 'a offline');
  await expectLegible(page);

  await pressByKeyboard(clusters.getByRole('button', { name: 'Show 200 more' }));
  await shows(clusters, '225 of 1000');
  expect(await names.count()).toBe(225);

  await page.getByRole('button', { name: '1 unknown' }).click();
  await shows(names, /^zulu$/);
  await page.getByRole('searchbox').fill('APP-987');
  await shows(names, /^app-987$/);
  await pressByKeyboard(names.getByRole('link'));
  await shows(verdictHeading(page), 'app-987 is forming');
  await page.goBack();
  await shows(names, /^app-987$/);

  await page.getByRole('searchbox').fill('www');
  await shows(names, longest('w'));
  await expectLegible(page);
  await names.getByRole('link').click();
  await shows(findSection(page, 'Timeline'), longest('7'));
  await expectLegible(page);
});
