import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { heldBy, outlastWait, readActs, SHORTEST_WAIT, startAgentsWith } from '../../support/autopilot.ts';
import { findWarning, formWhole, idsByHost, isWhole } from '../../support/health.ts';
import { C, expectSettled, succeeds, writeThroughout } from '../../support/membership.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

test.concurrent('a dead host is replaced from the spare in its zone, and neither its return nor an old file undoes that', async ({
  site,
}) => {
  await site.startServer();
  await startAgentsWith(site, {
    a1: '--zone a',
    b1: '--zone b',
    c1: '--zone c',
    a2: '--zone a --spare',
    c2: '--zone c --spare',
  });
  const file = join(site.dir, 'prod.yaml');
  await writeFile(file, `name: ${C}\nhosts: [a1, b1, c1]\npolicy: { replaceAfter: 10s }\n`);
  await succeeds(site, 'apply', '-f', file);
  const writer = writeThroughout(site, ['a1', 'b1', 'c1']);
  await writer.goesOn();
  expect((await succeeds(site, 'policy', C)).stdout).toMatch(/replace-after +10s.*a2 in a and c2 in c/s);

  await site.killHost('c1');
  const { autopilot } = await site.viewWhere(C, (view) => view.autopilot.next.length > 0);
  expect(autopilot.next).toMatchObject([{ act: 'replace', host: 'c1', to: 'c2', at: expect.any(String) }]);
  await expectSettled(site, ['a1', 'b1', 'c2'], writer);
  const healed = await site.viewWhere(C, ({ zoneTolerance }) => zoneTolerance === 1);
  expect(await readActs(site)).toMatchObject([
    { act: 'prepare-spare', host: 'c1', to: 'c2' },
    { act: 'replace', host: 'c1', to: 'c2', reason: { code: 'member-gone' } },
  ]);
  expect((await succeeds(site, 'events', C)).stdout).toMatch(
    /replace c1 with c2: a1 and b1, a majority of the voters, have not reached c1 for \d\ds/,
  );

  await site.startAgents(['c1']);
  const folder = await until('the data of c1 is set aside', async () => {
    const { stdout } = await site.cli('set-aside', 'list', '--json');
    return JSON.parse(stdout).folders[0];
  });
  expect(folder).toMatchObject({ cluster: C, host: 'c1' });
  expect(existsSync(join(folder.path, 'member', 'snap', 'db'))).toBe(true);
  expect(await site.etcdPids('c1')).toEqual([]);

  const applied = await succeeds(site, 'apply', '-f', file);
  expect(applied.stdout).toContain(`${C} is unchanged`);
  expect(applied.stderr).toContain('the file names c1, which the autopilot has replaced with c2');
  expect(idsByHost(await site.viewWhere(C, isWhole))).toEqual(idsByHost(healed));
});

test.concurrent('nothing is replaced for a silent agent, without a spare for the cluster, or during a pause', async ({
  site,
}) => {
  await site.startServer();
  await startAgentsWith(site, { a: '', b: '', c: '', idle: '', theirs: '--spare-for team-*' });
  await formWhole(site, C, ['a', 'b', 'c'], SHORTEST_WAIT);
  const writer = writeThroughout(site, ['a', 'b', 'c']);
  expect((await succeeds(site, 'status', C)).stdout).toContain('Spares: none');

  await startAgentsWith(site, { ours: `--spare-for ${C}` });
  await site.services.get('c').stop();
  await site.viewWhere(C, (view) => findWarning(view, 'agent-silent'));
  await outlastWait(site, ['a', 'b']);
  expect(await site.quorate.cluster(C)).toMatchObject({
    health: 'healthy',
    autopilot: { spares: [{ host: 'ours' }], next: [], recent: [] },
  });

  await succeeds(site, 'pause', C);
  await site.signalEtcd('c', 'SIGKILL');
  await site.viewWhere(C, (view) => heldBy(view, 'paused'));
  await outlastWait(site, ['a', 'b']);
  expect((await site.cli('status', C)).stdout).toMatch(/replace c.*prod is paused/s);
  expect(await readActs(site)).toEqual([]);

  await site.services.get('ours').stop('SIGTERM');
  await startAgentsWith(site, { ours: '' });
  await succeeds(site, 'resume', C);
  await site.viewWhere(C, (view) => findWarning(view, 'no-spare'));
  await outlastWait(site, ['a', 'b']);
  expect((await site.cli('status', C)).stdout).toMatch(/prod has no spare.*Start an agent with --spare/s);
  expect(await readActs(site)).toEqual([]);

  await site.services.get('ours').stop('SIGTERM');
  await startAgentsWith(site, { ours: '--spare-for pro*' });
  await expectSettled(site, ['a', 'b', 'ours'], writer);
});
