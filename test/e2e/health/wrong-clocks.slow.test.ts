import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect } from 'vitest';
import { replaceFile } from '../../../shared/runtime/files.ts';
import { expectServes } from '../../support/agreement.ts';
import { formWhole, isWhole } from '../../support/health.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';

const DAY_MS = 86_400_000;
const HOSTS = ['a', 'b', 'c'];

/** A clock that the test sets for the processes that are given `env`. etcd keeps the true time. */
async function steppedClock(site: Site) {
  const file = join(site.dir, 'skew');
  const preload = pathToFileURL(join(process.cwd(), 'test/support/stepped-clock-preload.mjs'));
  const setAhead = (days: number) => replaceFile(file, String(days * DAY_MS));
  await setAhead(0);
  return { setAhead, env: { NODE_OPTIONS: `--import=${preload}`, CLOCK_SKEW_FILE: file } };
}

async function startServerWith(site: Site, env: NodeJS.ProcessEnv) {
  await site.startNats();
  await site.launch(['server', '--dir', join(site.dir, 'server'), '--http', 'off'], env).printed('ready on');
}

const daysLeft = ({ members }) =>
  members.map(({ certificateExpiresAt }) =>
    Math.round((Date.parse(certificateExpiresAt) - Date.now()) / DAY_MS),
  );
const allLast = (days: number) => (view) => daysLeft(view).every((left) => left === days);

test.concurrent('clocks that are 200 days ahead for a moment refuse no client, and leave no trace', async ({
  site,
}) => {
  const clock = await steppedClock(site);
  await startServerWith(site, clock.env);
  await site.startAgents(HOSTS, { env: clock.env });
  const { endpoints } = await formWhole(site, 'prod', HOSTS);
  const pids = await site.etcdPids();
  const issue = async () =>
    JSON.parse(
      (await site.cli('cert', 'issue', 'prod', 'app', '--out', join(site.dir, 'app'), '--json')).stdout,
    );

  await clock.setAhead(200);
  await site.viewWhere('prod', allLast(565));
  await issue();
  await expectServes(site, endpoints);

  await clock.setAhead(0);
  const { warnings } = await site.viewWhere('prod', allLast(365));
  expect(warnings.map(({ code }) => code)).toContain('certificate-future-dated');
  expect(await issue()).toMatchObject({ changed: true });
  await site.viewWhere('prod', isWhole);
  await expectServes(site, endpoints);
  expect(await site.etcdPids()).toEqual(pids);
});

test.concurrent('a restore by a server that is 30 days ahead succeeds, and its certificates are put right', async ({
  site,
}) => {
  const clock = await steppedClock(site);
  await startServerWith(site, clock.env);
  await site.startAgents(['a']);
  const { incarnation: confirm } = await formWhole(site, 'prod', ['a']);
  const { snapshot } = await (await site.quorate.send('prod', 'snapshot-save', {})).wait();

  await clock.setAhead(30);
  await (
    await site.quorate.send('prod', 'restore', { confirm, snapshot: snapshot.id, acceptRewind: true })
  ).wait();
  const view = await site.viewWhere('prod', allLast(395));
  expect(view.warnings.map(({ code }) => code)).toContain('clock-offset');
  await expectServes(site, view.endpoints);

  await clock.setAhead(0);
  await site.viewWhere('prod', (view) => isWhole(view) && allLast(365)(view));
});
