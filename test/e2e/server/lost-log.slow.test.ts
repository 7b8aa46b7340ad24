import { cp, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { STREAM, subjects } from '../../../shared/contracts/subjects.ts';
import { C, changesSince, expectSettled, listed, running, succeeds } from '../../support/membership.ts';
import { plainNats } from '../../support/plain-nats.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

type Writer = Awaited<ReturnType<typeof running>>;

/** Stops the server and its bus, does something to their folder, and starts them again. */
async function whileServerIsDown(site: Site, act: (folder: string) => Promise<unknown>) {
  await site.services.get('server').stop('SIGTERM');
  await act(join(site.dir, 'server'));
  await site.startServer();
}

const settledOn = (site: Site, hosts: string[]) =>
  site.quorate.wait(C, ['settled', 'healthy', `hosts=${hosts}`], { timeoutMs: 45_000 });

const refusalOf = (sent: Promise<unknown>) => sent.catch((error) => error);

/** Loses the log of a cluster on a and b, checks that nothing is harmed, and takes the way back that doctor names. */
async function loseAndAdopt(site: Site, writer: Writer, lose: () => Promise<unknown>) {
  const hosts = ['a', 'b'];
  const [before, pids] = [await site.quorate.cluster(C), await site.etcdPids()];
  await lose();
  await until('both hosts say that the log is behind them', async () => {
    const warned = (await site.quorate.hosts()).filter(({ warnings }) =>
      warnings.some(({ code }) => code === 'log-behind'),
    );
    return hosts.every((host) => warned.some(({ name }) => name === host));
  });
  const lostAt = (await site.events()).at(-1).seq;

  for (const [verb, body] of [
    ['form', { hosts }],
    ['form', { hosts: ['a'] }],
    ['remove', { hosts: ['b'] }],
  ] as const) {
    expect(await refusalOf(site.quorate.send(C, verb, body)), verb).toMatchObject({ code: 'log-behind' });
  }
  const doctor = await site.cli('doctor');
  expect(doctor.code).toBe(1);
  expect(doctor.stdout).toMatch(/\[log-behind\] . holds decision \d+ of prod .*which the event log lacks/);
  await writer.goesOn();
  expect(await listed(site, 'a')).toEqual(hosts);

  const [, wayBack] = /quorate (adopt \S+)/.exec(doctor.stdout);
  await succeeds(site, ...wayBack.split(' '));
  const after = await settledOn(site, hosts);
  expect(after).toMatchObject({ incarnation: before.incarnation, clusterId: before.clusterId });
  expect(after.members.map(({ id }) => id).sort()).toEqual(before.members.map(({ id }) => id).sort());
  expect(
    (await site.quorate.hosts()).flatMap(({ warnings }) => warnings.map(({ code }) => code)),
  ).not.toContain('log-behind');
  expect(await site.etcdPids()).toEqual(pids);
  expect(await changesSince(site, lostAt)).toEqual([]);
  const since = (await site.events(C)).filter(({ seq }) => seq > lostAt).map(({ type }) => type);
  expect(since).toContain('cluster.adopted');
  expect(since).not.toContain('cluster.bootstrapped');
}

test.concurrent('a cluster outlives an empty log, and can be adopted and grown', async ({ site }) => {
  const writer = await running(site, ['a', 'b'], ['c']);
  await loseAndAdopt(site, writer, () =>
    whileServerIsDown(site, (folder) => rm(join(folder, 'nats'), { recursive: true })),
  );

  await site.quorate.send(C, 'add', { hosts: ['c'] });
  await expectSettled(site, ['a', 'b', 'c'], writer);
});

test.concurrent('a cluster outlives a log that is recreated under a running server', async ({ site }) => {
  const writer = await running(site, ['a', 'b']);
  const { streams } = await (await plainNats(site, 'control-plane')).nats.jetstreamManager();
  await loseAndAdopt(site, writer, () => streams.delete(STREAM));

  await site.quorate.send(C, 'remove', { hosts: ['b'] });
  await expectSettled(site, ['a'], writer);
});

test.concurrent('a member that an older log has never heard of stays, and is adopted', async ({ site }) => {
  const writer = await running(site, ['a'], ['b']);
  const copy = join(site.dir, 'copy');
  await whileServerIsDown(site, (folder) => cp(folder, copy, { recursive: true }));
  await site.quorate.send(C, 'add', { hosts: ['b'] });
  await settledOn(site, ['a', 'b']);

  await loseAndAdopt(site, writer, () =>
    whileServerIsDown(site, async (folder) => {
      await rm(folder, { recursive: true });
      await rename(copy, folder);
    }),
  );

  await site.quorate.send(C, 'remove', { hosts: ['a'] });
  await expectSettled(site, ['b'], writer);
});

test.concurrent('an event from a newer version halts its own cluster, and no other', async ({ site }) => {
  const writer = await running(site, ['a']);
  const { incarnation } = await site.quorate.cluster(C);
  // This would go ahead as soon as b appears.
  await site.quorate.send(C, 'add', { hosts: ['b'], awaitHosts: true });
  const event = { v: 2, id: '0123456789abcdef', at: new Date().toISOString(), type: 'cluster.decision' };
  const { nats } = await plainNats(site, 'control-plane');
  const body = JSON.stringify({ ...event, cluster: C, incarnation, novelty: true });
  const { seq } = await nats.jetstream().publish(subjects.decision(C), body);

  await site.startAgents(['b'], { pairs: 2 });
  expect(await site.form('other', ['b'])).toMatchObject({ settled: true });

  const message = 'the log holds a version 2 event for prod, and this Quorate reads up to version 1';
  const [pause, status, doctor] = await Promise.all([
    site.cli('pause', C),
    site.cli('status', C),
    site.cli('doctor'),
  ]);
  expect(pause).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  expect(pause.stderr).toContain('Upgrade the server');
  expect(status.stdout).toContain(message);
  expect(doctor).toMatchObject({ code: 1, stdout: expect.stringContaining(message) });
  expect((await site.events(C)).filter((it) => it.seq > seq)).toEqual([]);
  expect(await listed(site, 'a')).toEqual(['a']);
  await writer.goesOn();
});
