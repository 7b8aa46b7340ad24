import { expect } from 'vitest';
import { expectEtcdAgrees } from '../../support/agreement.ts';
import { plainNats } from '../../support/plain-nats.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];

test('a plain NATS client forms a cluster, hears its stages, and queries its view', async ({ site }) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const { nats, ask, collect } = await plainNats(site);
  const heard = await collect('quorate.evt.member.9054.*.*');
  const refusals = await collect('quorate.refused.9054');

  const form = { hosts: HOSTS, witnesses: ['c'], tls: 'off', id: 'first' };
  nats.publish('quorate.cmd.9054.form', JSON.stringify(form));
  await until('all three vote', () => heard.filter(({ body }) => body.type === 'member.voter').length === 3);

  const gate = await ask('quorate.query.wait.9054', { for: ['voters=3', 'settled'], timeoutMs: 40_000 });
  expect(gate).toMatchObject({ ok: true });
  const repeat = await ask('quorate.cmd.9054.form', form);
  expect(repeat).toMatchObject({ ok: true, changed: false, operation: expect.any(String) });
  const { data: view } = await ask('quorate.query.cluster.9054', { minSeq: repeat.seq });
  expect(view).toMatchObject({ name: '9054', available: true, settled: true });
  await expectEtcdAgrees(site, view);
  expect(await ask(`quorate.query.operation.${repeat.operation}`)).toMatchObject({ data: { state: 'done' } });
  expect(await ask('quorate.query.clusters')).toMatchObject({ ok: true, data: [{ name: '9054' }] });
  expect((await ask('quorate.query.hosts')).data).toMatchObject(
    HOSTS.map((name) => ({ name, online: true })),
  );

  for (const { host, id: memberId } of view.members) {
    expect(heard.filter(({ body }) => body.host === host)).toMatchObject(
      ['accepted', 'started', 'voter'].map((stage) => ({
        subject: `quorate.evt.member.9054.${host}.${stage}`,
        body: {
          v: 1,
          id: expect.any(String),
          type: `member.${stage}`,
          cluster: '9054',
          incarnation: view.incarnation,
          at: expect.stringMatching(/^\d{4}-\d\d-\d\dT[\d:.]+Z$/),
          operation: repeat.operation,
          ...(stage === 'accepted' ? {} : { memberId }),
        },
      })),
    );
  }

  // One who publishes gets no reply, and learns of a refusal on a subject of its own.
  nats.publish('quorate.cmd.9054.form', JSON.stringify({ hosts: ['a'] }));
  await until('the refusal is published', () => refusals.length > 0);
  expect(refusals).toMatchObject([{ body: { ok: false, error: { code: 'cluster-differs' } } }]);

  const { operation } = await ask('quorate.cmd.9054.destroy', { confirm: view.incarnation });
  await until('it is destroyed', async () => {
    return (await ask(`quorate.query.operation.${operation}`)).data.state === 'done';
  });
  expect(await site.etcdPids()).toEqual([]);
});
