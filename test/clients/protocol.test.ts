// These cases need answers that a working server does not give on demand, so a script answers on a real, open bus.

import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { connect } from 'nats';
import { describe } from 'vitest';
import { Driver, LANGUAGES } from '../support/driver.ts';
import { programs, type Site } from '../support/site.ts';
import { test } from '../support/test.ts';
import { until } from '../support/until.ts';

const refuse = (code: string) => ({
  ok: false,
  error: { code, message: `it is ${code}`, hint: 'Read this.' },
});
const ACCEPTED = { ok: true, changed: true, seq: 41, done: true, warnings: [] };
const ADD = { name: 'prod', verb: 'add', body: { hosts: ['d'] } };
const hostView = (name: string) => ({
  ...{ name, online: true, address: '127.0.0.1', ports: { first: 2379, last: 2380 }, drained: false },
  ...{ etcdVersions: [], clusters: [], warnings: [] },
});
const operation = (state: string, more = {}) => ({
  ok: true,
  digest: state,
  data: {
    ...{ id: 'op', kind: 'add', state, by: 'ann', startedAt: '2026-03-01T14:05:00.000Z' },
    ...{ waitingFor: [], clusters: ['prod'], members: [], notes: [], ...more },
  },
});
const event = (seq: number, more: object) => ({
  seq,
  id: `e${seq}`,
  v: 1,
  at: '2026-03-01T14:05:00.000Z',
  ...more,
});
const page = (events: object[], next: number | null, seq: number) => ({
  ok: true,
  data: { events, next, seq },
});

async function startBus(site: Site) {
  const port = site.ports.take();
  await site.spawn([programs.natsServer, '-a', '127.0.0.1', '-p', `${port}`]).printed('Server is ready');
  const url = `nats://127.0.0.1:${port}`;
  const nats = await connect({ servers: url });
  site.onClose(() => nats.close());

  /** Gives the answers in turn, and repeats the last. `undefined` is a lost answer. Returns the requests' bodies. */
  async function script(subject: string, answers: unknown[]) {
    const bodies = [];
    nats.subscribe(subject, {
      callback(_, message) {
        const answer = answers[Math.min(bodies.push(message.json()), answers.length) - 1];
        if (answer !== undefined)
          message.respond(typeof answer === 'string' ? answer : JSON.stringify(answer));
      },
    });
    await nats.flush();
    return bodies;
  }
  return { url, script };
}

describe.concurrent.for(LANGUAGES)('%s', (language) => {
  async function start(site: Site) {
    const { url, script } = await startBus(site);
    return { script, driver: await Driver.connect(site, language, { url }) };
  }

  test('repeats a command under one id, and its queries then reflect it', async ({ site, expect }) => {
    const { driver, script } = await start(site);
    const sent = await script('quorate.cmd.prod.add', [refuse('busy'), undefined, ACCEPTED]);
    await driver.call('send', ADD);
    await driver.call('send', ADD);
    const [first, ...others] = sent.map(({ id }) => id);
    expect(others.slice(0, 2)).toEqual([first, first]);
    expect(others.at(-1)).not.toBe(first);

    const asked = await script('quorate.query.hosts', [
      refuse('view-behind'),
      { ok: true, data: [hostView('a')], next: 'a' },
      { ok: true, data: [hostView('b')] },
    ]);
    expect(await driver.call('hosts')).toMatchObject([{ name: 'a' }, { name: 'b' }]);
    expect(asked).toMatchObject([{ minSeq: 41 }, { minSeq: 41 }, { minSeq: 41, after: 'a' }]);
  });

  test('says that nothing changed only if every attempt was refused', async ({ site, expect }) => {
    const { driver, script } = await start(site);
    await script('quorate.cmd.prod.add', [refuse('busy')]);
    await script('quorate.cmd.lost.add', [undefined, refuse('busy')]);
    const [refused, lost] = ['prod', 'lost'].map((name) => driver.call('send', { ...ADD, name }));
    await expect(refused).rejects.toMatchObject(refuse('busy').error);
    await expect(lost).rejects.toMatchObject({
      code: 'unreachable',
      hint: expect.stringContaining('may have been recorded'),
    });
  });

  test('follows an operation through states that it does not know, to its reason', async ({
    site,
    expect,
  }) => {
    const { driver, script } = await start(site);
    const { error: reason } = refuse('from-a-later-release');
    await script('quorate.cmd.prod.add', [{ ...ACCEPTED, operation: 'op', later: [1] }]);
    const asked = await script('quorate.query.operation.op', [
      operation('running'),
      operation('rehearsing', { later: { field: true } }),
      operation('failed', { reason }),
    ]);
    await expect(driver.call('send', ADD)).rejects.toMatchObject(reason);
    expect(asked.map(({ unlike }) => unlike)).toEqual([undefined, 'running', 'rehearsing']);
  });

  test('refuses what it cannot send or read', async ({ site, expect }) => {
    const { driver, script } = await start(site);
    const sent = await script('quorate.cmd.>', [ACCEPTED]);
    await script('quorate.query.hosts', ['<html>', { ok: true, data: 'none' }]);
    const failures = [
      ['send', { ...ADD, name: 'prod.destroy' }, 'invalid-request'],
      ['send', { ...ADD, body: { hosts: ['d'.repeat(70_000)] } }, 'too-large'],
      ['undrain', { name: '*' }, 'invalid-request'],
      ['operation', { name: 'a.b' }, 'invalid-request'],
      ['wait', { name: '>', conditions: ['healthy'] }, 'invalid-request'],
      ['events', { name: '>' }, 'invalid-request'],
      ['events', { fromSeq: -1 }, 'invalid-request'],
      ['hosts', {}, 'answer-unreadable'],
      ['hosts', {}, 'answer-unreadable'],
    ] as const;
    for (const [method, args, code] of failures)
      await expect(driver.call(method, args)).rejects.toMatchObject({ code });
    expect(sent).toEqual([]);
  });

  test('notices that the log was lost, and its queries stop waiting for it', async ({ site, expect }) => {
    await site.startOpenServer();
    const driver = await Driver.connect(site, language, { url: site.natsUrl });
    await driver
      .start('send', { name: 'prod', verb: 'form', body: { hosts: ['a'], awaitHosts: true } })
      .item();
    const follower = driver.start('events', { follow: true });
    await follower.item();
    for (const name of ['server', 'nats']) await site.services.get(name).stop();
    for (const name of ['server', 'nats']) await rm(join(site.dir, name), { recursive: true });
    await site.startNats();
    await site.startOpenServer();
    await expect(follower.result).rejects.toMatchObject({ code: 'log-rewound' });
    expect(await until('a query is answered', () => driver.call('clusters'))).toEqual([]);
  });
});

// The TypeScript SDK reads events from the stream itself, and judges a node by it.
describe.concurrent.for(['go', 'python'] as const)('%s', (language) => {
  test('delivers events from a later release, each once, up to where the log ended', async ({
    site,
    expect,
  }) => {
    const { url, script } = await startBus(site);
    const member = { cluster: 'prod', incarnation: 'i', host: 'a', member: 'm' };
    const voter = event(1, { type: 'member.voter', ...member, later: true });
    const deleted = { type: 'snapshot.deleted', snapshot: 's', by: 'ann' };
    const asked = await script('quorate.query.events', [
      page([voter, event(2, { type: 'rack.moved', host: { rack: 7 } })], 2, 7),
      page([], 3, 8),
      page(
        [
          { ...voter, seq: 4 },
          event(5, { type: 'member.voter', ...member, reason: 'another shape' }),
          event(6, { ...deleted, cluster: 'prod', decision: 'd' }),
          event(7, { ...deleted, name: 'prod' }),
          event(8, { type: 'member.voter', ...member }),
        ],
        null,
        8,
      ),
    ]);
    const events = await (await Driver.connect(site, language, { url })).collect('events');
    expect(events).toMatchObject([
      { seq: 1, data: member },
      { seq: 2, type: 'rack.moved', data: null },
      { seq: 5, host: 'a', data: null },
      { seq: 6, data: { snapshot: 's' } },
      { seq: 7, data: { snapshot: 's', name: 'prod' } },
    ]);
    expect(asked.map(({ after }) => after)).toEqual([0, 2, 3]);
  });

  test('passes over a node that is down, and leaves one that leads to no server', async ({
    site,
    expect,
  }) => {
    const [cutOff, working] = [await startBus(site), await startBus(site)];
    const tried = await cutOff.script('quorate.query.events', [refuse('view-behind')]);
    await working.script('quorate.query.events', [
      page([event(1, { type: 'rack.moved' })], null, 1),
      undefined,
    ]);
    const url = [`nats://127.0.0.1:${site.ports.take()}`, cutOff.url, working.url].join();
    const driver = await Driver.connect(site, language, { url });
    expect(await driver.start('events', { follow: true }).item()).toMatchObject({ seq: 1 });
    expect(tried).not.toEqual([]);
  });
});
