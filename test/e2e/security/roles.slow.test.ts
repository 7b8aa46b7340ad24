import { spawnSync } from 'node:child_process';
import { createInbox } from 'nats';
import { expect } from 'vitest';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { derivePublicKey, newKey } from '../../../shared/pki/keys.ts';
import { example, inProject, outputOf } from '../../support/docs.ts';
import { heartbeats } from '../../support/health.ts';
import { plainNats } from '../../support/plain-nats.ts';
import { testOnSharedSite } from '../../support/shared-site.ts';
import type { Site } from '../../support/site.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];

const test = testOnSharedSite(async (site) => {
  await site.startServer();
  await site.startAgents(HOSTS, { pairs: 3 });
  await Promise.all([site.grant('vera', 'viewer'), site.grant('olga', 'operator')]);
});

/** Forms `prod` on b, and returns a check that the log has not moved since the controller last had something to say. */
async function quietCluster(site: Site) {
  const view = await site.form('prod', ['b']);
  await until('the controller has nothing left to record', async () => {
    const own = (await site.events('prod')).filter(({ incarnation }) => incarnation === view.incarnation);
    return own.some(({ health }) => health === 'healthy') && own.some(({ type }) => type === 'member.voter');
  });
  const inside = await plainNats(site, 'control-plane');
  const before = await inside.lastSeq();
  const voter = (await site.events('prod')).findLast(({ type }) => type === 'member.voter');
  const expectUnchanged = async () => {
    await heartbeats(site, ['a'], 1);
    expect(await inside.lastSeq()).toBe(before);
  };
  return { view, voter, inside, expectUnchanged };
}

const as = (site: Site, name: string, ...args: string[]) =>
  site.cli(...args, '--credentials', site.credentials(name));

test.for(['vera', 'a', 'b'])('%s can give no command, and get no certificate', async (name, { site }) => {
  const { view, expectUnchanged } = await quietCluster(site);
  const { ask } = await plainNats(site, name);
  for (const [subject, body] of [
    ['quorate.cmd.other.form', { hosts: ['a'] }],
    ['quorate.cmd.prod.destroy', { confirm: view.incarnation }],
    ['quorate.cmd.prod.cert-issue', { name: 'app', publicKey: derivePublicKey(newKey()) }],
    ['quorate.cmd.prod.a-verb-of-the-future', {}],
    ['quorate.host.b.drain', { allowDowntime: true }],
    [`quorate.access.${name}2.grant`, { role: 'operator' }],
    ['quorate.access.olga.revoke', {}],
    ['quorate.access.list', {}],
  ] as const) {
    expect(await ask(subject, body), subject).toMatchObject({ ok: false, error: { code: 'forbidden' } });
  }
  const [env, pause] = await Promise.all([as(site, name, 'env', 'prod'), as(site, name, 'pause', 'prod')]);
  for (const result of [env, pause])
    expect(result).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining(`${name} may not`) });
  await expectUnchanged();
});

test('a viewer queries, subscribes and replays', async ({ site }) => {
  const heard = await (await plainNats(site, 'vera')).collect('quorate.>');
  const { view } = await quietCluster(site);
  await site.quorate.send('prod', 'add', { hosts: ['nobody'] }).catch(Boolean);
  const vera = await site.connectAs('vera');
  expect(await vera.wait('prod', ['healthy'])).toMatchObject({ clusterId: view.clusterId });
  expect((await vera.hosts()).map(({ name }) => name)).toEqual(HOSTS);
  const replayed = [];
  for await (const event of vera.events()) replayed.push(event);
  expect(replayed).toEqual(await site.events());

  await until('the refusal is heard', () => heard.some(({ subject }) => subject === 'quorate.refused.prod'));
  expect(heard.map(({ subject }) => subject)).toContain('quorate.evt.member.prod.b.voter');
  // The queries are her own.
  expect(heard.filter(({ subject }) => !/^quorate\.(evt|refused|query)\./.test(subject))).toEqual([]);
});

test('a decision names its caller, whatever the caller says', async ({ site }) => {
  await site.form('prod', ['a']);
  const { ask } = await plainNats(site, 'olga');
  const { seq } = await ask('quorate.cmd.prod.pause', { by: 'vera' });
  const drain = await ask('quorate.host.c.drain', { by: 'vera' });
  await ask('quorate.host.c.undrain');
  const events = await site.events();
  expect(events.find((event) => event.seq === seq).by).toBe('olga');
  expect(events.find(({ operation }) => operation === drain.operation).by).toBe('olga');
  await expect(ask('quorate.as.operator.operator.cmd.prod.resume')).rejects.toMatchObject({ code: '503' });
  expect((await site.quorate.cluster('prod')).paused).toBe(true);
});

test('doctor reaches the agents for an operator, and tells a viewer no', async ({ site }) => {
  const [olga, vera] = await Promise.all([as(site, 'olga', 'doctor', '--json'), as(site, 'vera', 'doctor')]);
  const hosts = JSON.parse(olga.stdout).findings.filter(({ area }) => area === 'host');
  expect(hosts.map(({ name, problems }) => [name, problems])).toEqual(HOSTS.map((host) => [host, []]));
  expect(vera).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('needs the credentials of an operator'),
  });
});

test('a host speaks only for itself', async ({ site }) => {
  const { voter, inside, expectUnchanged } = await quietCluster(site);
  const { seq: _, ...event } = { ...voter, id: 'forged', type: 'member.failed' };
  const [a, b] = [await plainNats(site, 'a'), await plainNats(site, 'b')];
  for (const [who, subject, body] of [
    [a, 'quorate.evt.member.prod.b.failed', event],
    [a, 'quorate.evt.member.prod.a.failed', event],
    [b, 'quorate.evt.member.prod.b.removed', { ...event, type: 'member.removed' }],
    [b, 'quorate.evt.member.prod.b.failed', { ...event, v: 2 }],
    [b, 'quorate.evt.member.prod.b.failed', 'junk'],
    [b, 'quorate.evt.cluster.prod', {}],
    [b, 'quorate.evt.host.b', {}],
    [b, 'quorate.evt.access.b', {}],
  ]) {
    expect(JSON.stringify(await who.ask(subject, body)), subject).toMatch(/the host . may not/);
  }

  const arrived = await inside.collect('quorate.>');
  const others = [subjects.report('b'), subjects.certify('b'), subjects.assign('b', 'x'), subjects.rollCall];
  for (const { nats } of [a, await plainNats(site, 'vera'), await plainNats(site, 'olga')]) {
    for (const subject of [...others, subjects.from('host', 'b', subjects.report('b'))])
      nats.publish(subject, '"forged"');
    await nats.flush();
  }
  for (const name of ['vera', 'olga'])
    (await plainNats(site, name)).nats.publish('quorate.evt.member.prod.b.failed', JSON.stringify(event));
  await expectUnchanged();
  expect(arrived.filter(({ body }) => body === 'forged')).toEqual([]);
});

test('a host hears and reads only what is its own', async ({ site }) => {
  const [a, b] = [await plainNats(site, 'a'), await plainNats(site, 'b')];
  const [toA, toB] = [await a.collect('quorate.>'), await b.collect('quorate.>')];
  const { voter } = await quietCluster(site);
  expect(toB.map(({ subject }) => subject)).toContainEqual(
    expect.stringMatching(/^quorate\.agent\.b\..*assign$/),
  );
  expect(toA.filter(({ subject }) => !/^quorate\.(agent\.a\.|roll-call)/.test(subject))).toEqual([]);

  const get = '$JS.API.STREAM.MSG.GET.QUORATE';
  expect((await b.ask(get, { seq: voter.seq })).message.subject).toBe('quorate.evt.member.prod.b.voter');
  const absent = await a.ask(get, { seq: 1_000_000 });
  for (const which of [{ seq: voter.seq }, { seq: 1 }, { last_by_subj: 'quorate.evt.cluster.prod' }])
    expect(await a.ask(get, which)).toEqual(absent);
  for (const query of ['clusters', 'hosts', 'cluster.prod'])
    expect((await b.ask(`quorate.query.${query}`, {})).error.code).toBe('forbidden');
  expect(await as(site, 'b', 'events')).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('the host b may not'),
  });
});

test('a host waits on its own clusters, and learns nothing of others', async ({ site }) => {
  const early = as(site, 'a', 'wait', 'prod', '--for', 'member/a=voter');
  await site.form('prod', ['b']);
  const { ask } = await plainNats(site, 'a');
  const gate = { for: ['available'], timeoutMs: 100 };
  const [real, absent] = [
    await ask('quorate.query.wait.prod', gate),
    await ask('quorate.query.wait.none', gate),
  ];
  expect(real.error.code).toBe('timeout');
  expect(JSON.stringify(real)).toBe(JSON.stringify(absent).replace('none', 'prod'));

  await site.quorate.send('prod', 'add', { hosts: ['a'] });
  expect(await early).toMatchObject({ code: 0 });
});

test.for(['vera', 'olga', 'a'])('JetStream only reads for %s', async (name, { site }) => {
  const { inside, expectUnchanged } = await quietCluster(site);
  const arrived = await inside.collect('quorate.cmd.>');
  const { ask } = await plainNats(site, name);
  const deliver = 'quorate.cmd.prod.pause';
  const consumer = (config: object) => ({
    stream_name: 'QUORATE',
    config: { ack_policy: 'none', ...config },
  });
  for (const [call, body] of [
    ['CONSUMER.CREATE.QUORATE', consumer({ deliver_subject: deliver })],
    ['CONSUMER.DURABLE.CREATE.QUORATE.kept', consumer({ durable_name: 'kept', deliver_subject: deliver })],
    ['STREAM.DELETE.QUORATE', {}],
    ['STREAM.PURGE.QUORATE', {}],
    ['STREAM.MSG.DELETE.QUORATE', { seq: 1 }],
    ['STREAM.UPDATE.QUORATE', { name: 'QUORATE', subjects: ['quorate.evt.>'], max_msgs: 1 }],
    ['STREAM.SNAPSHOT.QUORATE', { deliver_subject: deliver }],
    ['STREAM.CREATE.copy', { name: 'copy', mirror: { name: 'QUORATE' } }],
  ] as const) {
    expect((await ask(`$JS.API.${call}`, body)).error, call).toMatchObject({ code: 403 });
  }
  const inOtherCase = await ask('$JS.API.CONSUMER.CREATE.QUORATE', consumer({ Deliver_Subject: deliver }));
  if (name === 'a') expect(inOtherCase.error.code).toBe(403);
  else expect(inOtherCase.config).not.toHaveProperty('deliver_subject');
  await expectUnchanged();
  expect(arrived).toEqual([]);
});

test.for(['vera', 'a'])('a reply goes nowhere that %s could not send to', async (name, { site }) => {
  const { inside, expectUnchanged } = await quietCluster(site);
  const { nats, ask } = await plainNats(site, name);
  const { name: consumer = 'none' } = await ask('$JS.API.CONSUMER.CREATE.QUORATE', {
    stream_name: 'QUORATE',
    config: { deliver_policy: 'all' },
  });
  const targets = [
    'quorate.cmd.prod.pause',
    'quorate.as.operator.olga.cmd.prod.pause',
    'quorate.evt.cluster.prod',
    'quorate.evt.member.prod.a.removed',
    subjects.report('b'),
    '$JS.API.STREAM.DELETE.QUORATE',
  ];
  const arrived = await Promise.all(targets.map((target) => inside.collect(target)));
  for (const reply of targets) {
    nats.publish('quorate.query.wait.prod', '{"for":["available"],"timeoutMs":0}', { reply });
    nats.publish('$JS.API.STREAM.MSG.GET.QUORATE', '{"seq":1}', { reply });
    nats.publish(`$JS.API.CONSUMER.MSG.NEXT.QUORATE.${consumer}`, '1', { reply });
  }
  // The same request is answered on an inbox, so those above were too.
  const control = createInbox();
  const answers = nats.subscribe(control, { callback: () => undefined });
  nats.publish('$JS.API.STREAM.MSG.GET.QUORATE', '{"seq":1}', { reply: control });
  await until('the inbox has its answer', () => answers.getReceived() > 0);
  await expectUnchanged();
  expect(arrived.flat()).toEqual([]);
});

test('the example for the stock NATS client forms, follows, queries and replays', async ({ site }) => {
  const path = await inProject(site, 'plain', example('docs/nats.md', 'node'));
  const output = await outputOf(site.spawn([process.execPath, path], { QUORATE_NATS: undefined }));
  for (const host of HOSTS) {
    expect(output).toContain(`live: ${host} member.voter`);
    expect(output).toContain(`replayed: quorate.evt.member.cache.${host}.accepted`);
  }
  expect(output).toContain(`view: cache ${(await site.quorate.cluster('cache')).clusterId}`);
});

test('the Python example forms a cluster with no library', async ({ site, skip }) => {
  skip(spawnSync('python3', ['--version']).status !== 0, 'python3 is not installed');
  const python = site.spawn(['python3', '-c', example('docs/nats.md', 'python')], {
    QUORATE_NATS: undefined,
  });
  const output = await outputOf(python);
  for (const host of HOSTS) expect(output).toContain(`${host} member.voter`);
  expect(output).toContain('jobs is healthy');
});
