import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { expect } from 'vitest';
import { MAX_BUFFERED } from '../../../shared/bus/nats/batcher.ts';
import { NatsBus } from '../../../shared/bus/nats/bus.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { STREAM, subjects } from '../../../shared/contracts/subjects.ts';
import { formWhole } from '../../support/health.ts';
import { appendMany } from '../../support/long-log.ts';
import { plainNats } from '../../support/plain-nats.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));

/** Sends rounds of requests until one is refused, which comes sooner the faster the machine is. */
async function firstRefusal(ask: () => Promise<{ error?: object }>) {
  for (let round = 0; round < 100; round++) {
    const refused = (await Promise.all(times(200, ask))).find(({ error }) => error);
    if (refused) return refused.error;
  }
}

test.concurrent('a flood of commands or events is refused, and only for its sender', async ({ site }) => {
  await site.startServer();
  await site.startAgents(['a', 'b']);
  await Promise.all([formWhole(site, 'wild', ['a']), formWhole(site, 'tame', ['b'])]);
  const [operator, host] = [await plainNats(site), await plainNats(site, 'a')];

  expect(await firstRefusal(() => operator.ask(subjects.command('wild', 'resume')))).toMatchObject({
    code: 'rate-limited',
    message: `wild gets more than ${LIMITS.commandRate.perSecond} commands a second from the operator operator`,
  });
  expect(await operator.ask(subjects.command('tame', 'resume'))).toMatchObject({ ok: true });
  // The SDK outwaits it.
  expect(await site.quorate.send('wild', 'resume', {})).toMatchObject({ changed: false });

  const { seq: _, ...voter } = (await site.events('wild')).find(({ type }) => type === 'member.voter');
  const repeat = () => host.ask(subjects.memberEvent('wild', 'a', 'voter'), { ...voter, id: randomUUID() });
  expect(await firstRefusal(repeat)).toMatchObject({ code: 429 });

  // The agent's own events come through all the same.
  for (const host of ['a', 'b']) await site.signalEtcd(host, 'SIGKILL');
  await until('the exit is logged', async () => (await site.stages('wild', 'a')).includes('failed'));
  for (const cluster of ['wild', 'tame']) await site.quorate.wait(cluster, ['healthy']);
  expect(site.services.get('server').stderr.match(/commands a second/g)).toHaveLength(1);
});

test.concurrent('thousands of hosts are listed in pages, and are told to spread their redials', async ({
  site,
}) => {
  await site.startOpenServer();
  await site.startAgents(['a']);
  const { nats, ask, lastSeq, collect } = await plainNats(site);
  const { seq: _, ...registered } = (await site.events()).find(({ type }) => type === 'host.registered');
  const names = times(4000, (index) => `${'h'.repeat(50)}${1000 + index}`);
  const register = (host: string) =>
    nats.jetstream().publish(
      subjects.hostEvent(host),
      JSON.stringify({
        ...registered,
        id: randomUUID(),
        host,
        agent: host.slice(-4),
        address: `${host}.${host}.invalid`,
      }),
    );
  for (let first = 0; first < names.length; first += 200)
    await Promise.all(names.slice(first, first + 200).map(register));

  expect((await ask(subjects.queryHosts, { minSeq: await lastSeq() })).error).toMatchObject({
    code: 'too-large',
    hint: expect.stringContaining('in pages'),
  });
  expect((await site.quorate.hosts()).map(({ name }) => name)).toEqual(['a', ...names]);
  expect(JSON.parse((await site.cli('hosts', '--json')).stdout)).toHaveLength(4001);

  const reports = await collect(subjects.report('a'));
  await until('a keeps the pace', () => reports.at(-1).body.redialSpreadMs === 40_000);
});

test.concurrent('a slow reader of the log is sent all of it, and never much ahead', async ({ site }) => {
  await site.startOpenServer();
  await site.services.get('server').stop();
  const { nats } = await plainNats(site);
  const total = 2.5 * MAX_BUFFERED;
  await appendMany(
    nats,
    times(total, () => ({ subject: subjects.decision('x'), body: '{}' })).values(),
    total,
  );
  const bus = await NatsBus.connect({ name: 'slow', locate: async () => ({ url: site.natsUrl }) });
  site.onClose(() => bus.close());

  const { consumers } = await nats.jetstreamManager();
  const batches: number[][] = [];
  for await (const entries of bus.log.read(1, new AbortController().signal)) {
    batches.push(entries.map(({ seq }) => seq));
    if (entries.at(-1).seq === total) break;
    if (batches.length > 1) continue;
    const sent = async () =>
      (await consumers.list(STREAM).next()).map(({ delivered }) => delivered.stream_seq);
    await until(
      'more has been sent than is held',
      async () => Math.max(...(await sent())) > entries.length + MAX_BUFFERED,
    );
    // The answer comes behind all that was sent.
    await bus.log.lastSeq();
  }
  expect(Math.max(...batches.map(({ length }) => length))).toBe(MAX_BUFFERED);
  expect(batches.flat()).toEqual(times(total, (index) => index + 1));
});

test.concurrent('readers of the log are not left waiting by a nats-server that is short of time', async ({
  site,
}) => {
  await site.startNats();
  const bus = await NatsBus.connect({ name: 'readers', locate: async () => ({ url: site.natsUrl }) });
  site.onClose(() => bus.close());
  await until('there is a log', () => bus.log.create().then(() => true));
  const readToEnd = async () => {
    for await (const entries of bus.log.read(1, new AbortController().signal))
      if (entries.at(-1).subject === subjects.decision('end')) return 'all read';
  };
  const outcomes = Promise.all(times(30, () => readToEnd().catch(({ message }) => message)));

  // Each time that it runs again, it finds both new entries and overdue timers.
  const server = site.services.get('nats');
  for (let round = 0; round < 250; round++) {
    server.signal('SIGSTOP');
    bus.publish(subjects.decision('x'), {});
    await delay(40);
    server.signal('SIGCONT');
    await delay(5);
  }
  bus.publish(subjects.decision('end'), {});
  expect(await outcomes).toEqual(times(30, () => 'all read'));
});
