// A server and an agent of this release, and what a later release has written to the log or sends.

import { copyFile, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { connectBus } from '../../../shared/sdk/connect.ts';
import { connect } from '../../../shared/sdk/index.ts';
import { findWarning } from '../../support/health.ts';
import { C, running, succeeds } from '../../support/membership.ts';
import { programs, type Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

/** The bus, as another server of the same control plane has it. */
async function laterServer(site: Site) {
  const bus = await connectBus({ nats: site.natsUrl, credentials: site.credentials('control-plane') });
  site.onClose(() => bus.close());
  return bus;
}

/** Appends for each subject an event like the last on it, but for a change. All go at once, since each reloads the bus. */
async function follow(site: Site, changes: Record<string, object>) {
  const [bus, events] = await Promise.all([laterServer(site), site.events()]);
  const appends = Object.entries(changes).map(([subject, change]) => {
    const [, , area, name] = subject.split('.');
    const isOwn = (event) => event.type.startsWith(area) && (event.name ?? event.host) === name;
    const { seq, id, number, ...last } = events.findLast(isOwn);
    // An unchanged file shows that it is the hold that shuts its holder out, and not a new password.
    const file = area === 'access' && { file: { series: last.series.at(-1), number } };
    return bus.log.appendAfter(
      subject,
      { ...last, id: `${id}x`, number: number + 1, ...file, ...change },
      seq,
    );
  });
  await Promise.all(appends);
}

const isRefused = (site: Site, credentials: string) =>
  connect({ nats: site.natsUrl, credentials }).then(
    (quorate) => quorate.close().then(() => false),
    ({ code }) => code === 'credentials-refused',
  );

const held = async (site: Site) =>
  (await site.quorate.access.list()).flatMap(({ name, held }) => (held === 'newer' ? name : []));

test.concurrent('a grant that is not understood lets nobody in, also after a restart and from a backup', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a']);
  const [bob, eve] = [await site.grant('bob', 'operator'), await site.grant('eve', 'viewer')];
  await follow(site, {
    [subjects.accessEvent('bob')]: { zones: ['east'] },
    [subjects.accessEvent('eve')]: { type: 'access.expired' },
    [subjects.accessEvent('a')]: { ttl: '1h' },
  });
  for (const file of [bob, eve, site.credentials('a')])
    await until(`${file} is refused`, () => isRefused(site, file));

  const list = await succeeds(site, 'access', 'list');
  expect(list.stdout).toMatch(/^bob +\? +held: from a later Quorate/m);
  expect(list.stderr).toContain('unknown field "zones"');
  expect((await succeeds(site, 'hosts')).stderr).toContain('access is held for a: a later Quorate');
  const doctor = await site.cli('doctor');
  expect([doctor.code, doctor.stdout]).toEqual([
    1,
    expect.stringContaining('[access-newer] access is held for a, bob and eve'),
  ]);

  // The list is put back as the first release would have left it: with the field dropped, and so unlimited.
  const server = join(site.dir, 'server');
  await site.services.get('server').stop('SIGTERM');
  const saved = JSON.parse(await readFile(join(server, 'grants.json'), 'utf8'));
  const grants = saved.grants.map(({ held: _, unknown: __, ...grant }) => ({ ...grant, revoked: false }));
  await writeFile(join(server, 'grants.json'), JSON.stringify({ v: 1, grants }));
  await site.startServer();
  expect(await held(site)).toEqual(['a', 'bob', 'eve']);

  const backup = join(site.dir, 'backup');
  await succeeds(site, 'backup', 'save', backup);
  await site.services.get('server').stop('SIGTERM');
  await rm(server, { recursive: true });
  const place = ['--dir', server, '--secret-file', site.secretFile, '--nats-bin', programs.natsServer];
  const restored = await site.launch(['backup', 'restore', backup, ...place], {
    QUORATE_NATS: undefined,
    QUORATE_CREDENTIALS: undefined,
  }).exited;
  expect(restored.code, restored.stderr).toBe(0);
  await site.startServer();
  expect((await succeeds(site, 'access', 'readmit', '--all')).stderr).toContain(
    'access is held for a, bob and eve',
  );
  expect((await site.cli('access', 'readmit', '--file', bob)).stderr).toContain('a later Quorate');
  expect(await isRefused(site, bob)).toBe(true);

  await succeeds(site, 'access', 'grant', 'bob', '--role', 'viewer', '--rotate', '--out', bob);
  expect(await isRefused(site, bob)).toBe(false);
});

test.concurrent("the only operator gets a new file in the server's folder", async ({ site }) => {
  await site.startServer();
  const old = join(site.dir, 'old.json');
  await copyFile(site.credentials('operator'), old);
  await follow(site, { [subjects.accessEvent('operator')]: { zones: ['east'] } });
  await until('the limited file is refused', () => isRefused(site, old));
  await succeeds(site, 'access', 'list');
});

test.concurrent('a hold ends by itself once the server understands the event', async ({ site }) => {
  await site.startServer();
  const bob = await site.grant('bob', 'viewer');
  await site.services.get('server').stop('SIGTERM');
  const path = join(site.dir, 'server', 'grants.json');
  const { grants } = JSON.parse(await readFile(path, 'utf8'));
  Object.assign(grants[0], { revoked: true, held: 'newer', unknown: 'unknown role "viewer"' });
  await writeFile(path, JSON.stringify({ v: 1, grants }));
  await site.startServer();
  expect([await held(site), await isRefused(site, bob)]).toEqual([[], false]);
});

test.concurrent('a host event that is not understood spoils no later one, and lets nothing onto the host', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a']);
  await follow(site, { [subjects.hostEvent('a')]: { type: 'host.cordoned' } });
  await follow(site, { [subjects.hostEvent('a')]: { type: 'host.drained' } });
  await until('a is drained', async () => (await site.quorate.hosts())[0].drained);
  const said = '"host.cordoned"';
  expect(await site.cli('undrain', 'a')).toMatchObject({ code: 1, stderr: expect.stringContaining(said) });
  expect((await succeeds(site, 'hosts')).stderr).toContain(said);
  expect(await site.cli('doctor')).toMatchObject({ code: 1, stdout: expect.stringContaining(said) });
});

test.concurrent('an agent says what it does not understand, and keeps its etcd running', async ({ site }) => {
  const writer = await running(site, ['a']);
  const pids = await site.etcdPids();
  const bus = await laterServer(site);
  const { boot } = await new Promise((resolve) =>
    bus.subscribe(subjects.report('a'), ({ body }) => resolve(JSON.parse(body))),
  );
  const [{ assignment }] = JSON.parse(await bus.request(subjects.probe('a', boot), {}, 10_000)).members;
  const saysOf = (text: string, change: object) =>
    until(`the view says ${text}`, async () => {
      bus.publish(subjects.assign('a', boot), { ...assignment, ...change });
      return findWarning(await site.quorate.cluster(C), 'not-understood')?.message.includes(text);
    });

  await saysOf('cannot read an assignment of prod (intent', { intent: 'hibernate' });
  await saysOf('does not execute it', {
    step: { id: 's', executor: assignment.member, action: { kind: 'split' } },
  });
  await saysOf('"zone"', { zone: 'b' });
  expect((await succeeds(site, 'status', C)).stdout).toContain('upgrade the agent on a');
  bus.publish(subjects.assign('a', boot), assignment);
  await site.viewWhere(C, (view) => !findWarning(view, 'not-understood'));

  const answer = JSON.parse(await bus.request(`quorate.agent.a.${boot}.logs`, {}, 10_000));
  expect(answer.error).toMatchObject({ code: 'not-understood', message: expect.stringContaining('"logs"') });
  await site.viewWhere(C, (view) => findWarning(view, 'not-understood'));
  await writer.goesOn();
  expect(await site.etcdPids()).toEqual(pids);
});
