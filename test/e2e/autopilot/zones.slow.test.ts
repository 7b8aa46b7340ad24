import { expect } from 'vitest';
import { hintedCommand, startAgentsWith } from '../../support/autopilot.ts';
import { findWarning, formWhole, isWhole } from '../../support/health.ts';
import { succeeds } from '../../support/membership.ts';
import { test } from '../../support/test.ts';

test('form --size spreads members over the zones, and a cluster that is not spread gets a warning', async ({
  site,
}) => {
  await site.startServer();
  await startAgentsWith(
    site,
    { a1: '--zone a', a2: '--zone a', b1: '--zone b', c1: '--zone c', d1: '--zone d --spare' },
    2,
  );
  expect((await succeeds(site, 'hosts')).stdout).toMatch(/^d1 +online, spare +d /m);

  expect(await site.cli('form', 'prod', '--size', '5')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/only a1, \w+, \w+ and \w+.*Spares are not chosen/s),
  });
  const plan = (await succeeds(site, 'form', 'prod', '--size', '3', '--dry-run')).stdout;
  expect(plan).toMatch(/ZONES IT CAN LOSE\n.* 3 +1 +1\n/);
  expect(plan).toMatch(/prod +a1 .* a\nprod +b1 .* b\nprod +c1 .* c\n/);
  expect(await site.quorate.clusters()).toEqual([]);

  await succeeds(site, 'form', 'prod', '--size', '3');
  expect(await site.viewWhere('prod', isWhole)).toMatchObject({
    hosts: ['a1', 'b1', 'c1'],
    zoneTolerance: 1,
  });
  expect((await succeeds(site, 'status', 'prod')).stdout).toContain('It can lose 1 zone.');
  const again = await succeeds(site, 'form', 'prod', '--size', '3', '--json');
  expect(JSON.parse(again.stdout)).toMatchObject({ changed: false });

  const crowded = await succeeds(site, 'form', 'test', '--hosts', 'a1,a2,b1', '--dry-run');
  expect(crowded.stdout).toMatch(/ZONES IT CAN LOSE\n.* 3 +1 +0\n/);
  expect(crowded.stderr).toContain('test would lose its quorum with the zone a');
  const view = await formWhole(site, 'test', ['a1', 'a2', 'b1']);
  expect(view).toMatchObject({ failureTolerance: 1, zoneTolerance: 0 });
  expect((await succeeds(site, 'status', 'test')).stdout).toMatch(/cannot lose a zone.*with the zone a/s);

  await succeeds(site, ...hintedCommand(findWarning(view, 'zone-holds-quorum')));
  expect((await site.viewWhere('test', isWhole)).zoneTolerance).toBe(1);
});
