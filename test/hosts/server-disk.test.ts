import { expect } from 'vitest';
import { testOnSmallDisk as test } from '../support/mount-namespace.ts';
import { plainNats } from '../support/plain-nats.ts';
import type { Site } from '../support/site.ts';
import { until } from '../support/until.ts';

const FULL = 'server-disk-full';
const codesOf = (reasons: { code: string }[]) => reasons.map(({ code }) => code);
const readiness = async (site: Site) => (await fetch(`${site.httpUrl}/readyz`)).json();

async function expectNamedEverywhere(site: Site) {
  await until('/readyz names the disk', async () => (await readiness(site)).error?.code === FULL);
  await site.viewWhere('prod', ({ warnings }) => codesOf(warnings).includes(FULL));
  const named = expect.stringMatching(/the disk under \S+\/server on the server \S+ is full/);
  expect(await site.cli('pause', 'prod')).toMatchObject({ code: 1, stderr: named });
  expect(await site.cli('access', 'grant', 'v', '--role', 'viewer', '--out', '-')).toMatchObject({
    code: 1,
    stderr: named,
  });
  expect(await site.cli('pause', 'prod', '--dry-run')).toMatchObject({ stderr: named });
  expect(await site.cli('status', 'prod')).toMatchObject({ code: 0, stdout: named });
  expect(await site.cli('status')).toMatchObject({ code: 0, stdout: named });
  expect(await site.cli('check', 'prod')).toMatchObject({ code: 1, stdout: expect.stringContaining(FULL) });
  expect(await site.cli('doctor')).toMatchObject({ code: 1, stdout: named });
  expect(await (await fetch(`${site.httpUrl}/metrics`)).text()).toContain(
    `quorate_server_faults{code="${FULL}"} 1`,
  );
  expect(site.services.get('server').stderr).toEqual(named);
}

const resumes = (site: Site) => until('/readyz is well', async () => (await readiness(site)).ok);

test.concurrent('a full disk is named everywhere, also by a server that starts on it, and all resumes once there is room', async ({
  site,
  disk,
}) => {
  await site.startServer();
  await site.startAgents(['a']);
  await site.form('prod', ['a']);
  const before = await site.events();

  await disk.fill();
  await expectNamedEverywhere(site);
  await site.signalEtcd('a', 'SIGKILL');
  await site.services.get('server').stop();
  await site.startServer();
  await site.viewWhere('prod', ({ health }) => health === 'healthy');
  await expectNamedEverywhere(site);
  expect(await site.events()).toEqual(before);

  await disk.free();
  await resumes(site);
  await until('the stages that the agent kept are in the log', async () =>
    (await site.stages('prod', 'a')).includes('failed'),
  );
  expect(await site.cli('pause', 'prod')).toMatchObject({ code: 0 });
  expect(await site.cli('check', 'prod')).toMatchObject({ code: 0 });
  await site.grant('v', 'viewer');
});

test.concurrent('a nats-server whose write has failed stores again once there is room, and has lost nothing', async ({
  site,
  disk,
}) => {
  await site.startServer();
  const before = await site.events();
  const { nats } = await plainNats(site, 'control-plane');
  await disk.fill();
  // As an append does that is under way when the disk fills.
  await expect(
    nats.jetstream().publish('quorate.evt.other', 'x'.repeat(20_000), { timeout: 2000 }),
  ).rejects.toThrow();
  await nats.close();
  await until('doctor names the disk, with no cluster', async () => {
    const { stdout } = await site.cli('doctor', '--json');
    return JSON.parse(stdout).error?.code === FULL;
  });

  await disk.free();
  await resumes(site);
  await site.grant('v', 'viewer');
  expect((await site.events()).filter(({ name }) => name !== 'v')).toEqual(before);
});

test.concurrent('a first start waits for room, and the log may later grow past what was free at a start', async ({
  site,
  disk,
}) => {
  await disk.fill();
  const starting = site.startServer();
  await site.services.get('server').printed(FULL);
  await disk.free();
  await starting;

  await site.services.get('server').stop('SIGTERM');
  await disk.fill('4M');
  await site.startServer();
  await disk.free();
  const { nats } = await plainNats(site, 'control-plane');
  for (let sent = 0; sent < 60; sent++)
    await nats.jetstream({ timeout: 30_000 }).publish('quorate.evt.other', 'x'.repeat(100_000));
  await site.grant('v', 'viewer');
});
