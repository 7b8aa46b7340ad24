import { expect } from 'vitest';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { expectServes } from '../../support/agreement.ts';
import { plainNats } from '../../support/plain-nats.ts';
import { testOnSharedSite } from '../../support/shared-site.ts';
import { until } from '../../support/until.ts';

let bus: Awaited<ReturnType<typeof plainNats>>;

const test = testOnSharedSite(async (site) => {
  await site.startOpenServer();
  await site.startAgents(['a'], { pairs: 2 });
  bus = await plainNats(site);
});

const FORM = 'quorate.cmd.prod.form';
const form = (more: object) => ({ hosts: ['a'], ...more });
const many = (count: number, prefix: string) => Array.from({ length: count }, (_, n) => `${prefix}${n}`);
const padded = (bytes: number) => JSON.stringify(form({ dryRun: true })).padEnd(bytes);

test.for([
  ['broken JSON', FORM, '{"hosts":["a"', 'invalid-json', 'body: not JSON'],
  ['a body that is no object', FORM, '["a"]', 'invalid-request', 'body: expected object'],
  ['null', FORM, 'null', 'invalid-request', 'body: expected object'],
  [
    'deep nesting',
    FORM,
    `{"hosts":${'['.repeat(30_000)}${']'.repeat(30_000)}}`,
    'invalid-request',
    'hosts[0]:',
  ],
  ['an oversized body', FORM, padded(LIMITS.requestBytes + 1), 'too-large', 'over the limit of 65536'],
  ['a body as large as NATS carries', FORM, padded(1_000_000), 'too-large', 'body: 1000000 bytes'],
  ['an empty body', FORM, '', 'invalid-request', 'hosts:'],
  ['an unknown field', FORM, form({ witness: 'a' }), 'invalid-request', 'unknown field "witness"'],
  ['a field of the wrong type', FORM, form({ awaitHosts: 'yes' }), 'invalid-request', 'awaitHosts:'],
  ['no hosts', FORM, { hosts: [] }, 'invalid-request', 'hosts: name at least one'],
  ['too many hosts', FORM, { hosts: many(8, 'h') }, 'invalid-request', 'hosts: a cluster has at most 7'],
  ['a repeated host', FORM, { hosts: ['a', 'A'] }, 'invalid-request', 'hosts: "a" is named twice'],
  ...['a.b', '*', '>', 'a b', '', 'x'.repeat(64)].map((name) => [
    `the host name "${name}"`,
    FORM,
    { hosts: ['a', name], awaitHosts: true },
    'invalid-request',
    `hosts[1]: "${name}" is not a name`,
  ]),
  ...['a.b', 'a*', 'a>'].map((name) => [
    `the cluster name "${name}"`,
    `quorate.cmd.${name}.form`,
    form({}),
    'invalid-request',
    `cluster: "${name}" is not a name`,
  ]),
  ['a witness that is no host', FORM, form({ witnesses: ['b'] }), 'invalid-request', 'witnesses: "b"'],
  ['witnesses only', FORM, form({ witnesses: ['a'] }), 'only-witnesses', 'witnesses:'],
  ['a setting with no value', FORM, form({ set: ['debug'] }), 'invalid-request', 'set: "debug"'],
  ['too many settings', FORM, form({ set: many(65, 'x=') }), 'invalid-request', 'set: 65 settings'],
  ['an overlong id', FORM, form({ id: 'x'.repeat(129) }), 'invalid-request', 'id:'],
  ['a destroy with no confirmation', 'quorate.cmd.prod.destroy', {}, 'invalid-request', 'confirm:'],
  ['an unknown verb', 'quorate.cmd.prod.explode', {}, 'unknown-verb', 'verb: "explode"'],
  ['a verb that every object has', 'quorate.cmd.prod.constructor', {}, 'unknown-verb', 'verb: "constructor"'],
  ['no verb', 'quorate.cmd.prod', {}, 'unknown-verb', 'verb:'],
  ['an unknown verb on a host', 'quorate.host.a.form', {}, 'unknown-verb', 'verb: "form"'],
  ['an unknown query', 'quorate.query.everything', '', 'unknown-query', 'subject: "everything"'],
  ['a query in broken JSON', 'quorate.query.hosts', '{', 'invalid-json', 'body: not JSON'],
  [
    'a query with an unknown field',
    'quorate.query.hosts',
    { all: 1 },
    'invalid-request',
    'unknown field "all"',
  ],
  ['a query with a negative minSeq', 'quorate.query.clusters', { minSeq: -1 }, 'invalid-request', 'minSeq:'],
  ['a query on a dotted name', 'quorate.query.cluster.a.b', '', 'invalid-request', 'cluster: "a.b"'],
  ['an oversized query', 'quorate.query.hosts', padded(100_000), 'too-large', 'body: 100000 bytes'],
])('%s is refused by name, and changes nothing', async ([, subject, body, code, message]) => {
  const before = await bus.lastSeq();
  expect(await bus.ask(subject, body)).toMatchObject({
    ok: false,
    error: { code, message: expect.stringContaining(message), hint: expect.stringMatching(/\w/) },
  });
  expect(await bus.lastSeq()).toBe(before);
});

test('a body of exactly the limit is accepted', async () => {
  expect(await bus.ask(FORM, padded(LIMITS.requestBytes))).toMatchObject({ ok: true });
});

test('a name that would change the subject never reaches the bus', async ({ site }) => {
  const sent = await bus.collect('quorate.cmd.>');
  for (const name of ['a.b', '*', '>', 'a b', 'a\r\nb']) {
    const refusal = { code: 'invalid-request', message: expect.stringMatching(/^cluster: .* is not a name/) };
    await expect(site.quorate.send(name, 'form', { hosts: ['a'] })).rejects.toMatchObject(refusal);
    await expect(site.quorate.cluster(name)).rejects.toMatchObject(refusal);
  }
  const { code, stderr } = await site.cli('form', 'my cluster', '--hosts', 'a');
  expect(code).toBe(1);
  expect(stderr).toContain('cluster: "my cluster" is not a name');
  await bus.nats.flush();
  expect(sent).toEqual([]);
});

test('junk on event subjects changes no view and stops no service, then or on replay', async ({ site }) => {
  await site.form('prod', ['a'], { policy: { continuousBackup: false } });
  await until('the controller has nothing left to record', async () =>
    (await site.events('prod')).some((event) => event.health === 'healthy'),
  );
  // Health and the count of snapshots come from reports, which follow the log by a moment.
  const isComplete = ({ health, snapshots }) => health === 'healthy' && snapshots.count !== null;
  const events = await site.events();
  const before = await site.viewWhere('prod', (view) => view.seq === events.at(-1).seq && isComplete(view));
  const { seq: _, ...voter } = events.find(({ type }) => type === 'member.voter');

  const bodies = ['', 'not JSON', 'null', '[]', '{"v":1}', Buffer.from([0xff, 0xfe, 0]), 'x'.repeat(200_000)];
  const subjects = ['cluster.prod', 'cluster.fresh', 'member.prod.a.failed', 'host.a', 'host.ghost', 'other'];
  const refusals = await bus.collect('quorate.refused.*');
  for (const subject of subjects) {
    for (const body of [...bodies, JSON.stringify(voter)]) {
      await bus.nats.jetstream().publish(`quorate.evt.${subject}`, body);
    }
  }
  const minSeq = await bus.lastSeq();
  async function expectUnmoved() {
    expect((await bus.ask('quorate.query.clusters', { minSeq })).data).toEqual([before]);
    expect((await site.quorate.hosts()).map(({ name }) => name)).toEqual(['a']);
    expect(await site.events()).toEqual(events);
  }
  await expectUnmoved();
  await until('each has been refused', () => refusals.length === 3 * (bodies.length + 1));
  const complaints = refusals.map(({ body }) => body.error.message).join('\n');
  expect(complaints).toContain('is ignored: body: not JSON');
  expect(complaints).toContain('is ignored: subject: this event belongs on quorate.evt.member.prod.a.voter');

  // Decisions are appended on condition of their subject's last message, which is now junk.
  expect(await site.services.get('server').stop('SIGTERM')).toMatchObject({ code: 0 });
  await site.startOpenServer();
  await site.viewWhere('prod', isComplete);
  await expectUnmoved();
  expect(await site.quorate.send('prod', 'pause', {})).toMatchObject({ changed: true });
  expect(await site.quorate.send('prod', 'resume', {})).toMatchObject({ changed: true });
  await expectServes(site, (await site.form('fresh', ['a'])).endpoints);
  expect(site.services.get('a').running).toBe(true);
});

test('copies of old events take nothing back', async ({ site }) => {
  const fromSeq = (await bus.lastSeq()) + 1;
  const { incarnation, members } = await site.form('copied', ['a']);
  const { streams } = await bus.nats.jetstreamManager();
  // Newest first, so that the last word is a request to form and a member that has only accepted.
  for (let seq = await bus.lastSeq(); seq >= fromSeq; seq--) {
    const { subject, data } = await streams.getMessage('QUORATE', { seq });
    await bus.nats.jetstream().publish(subject, data);
  }
  const { data: view } = await bus.ask('quorate.query.cluster.copied', { minSeq: await bus.lastSeq() });
  expect(view).toMatchObject({
    incarnation,
    operation: null,
    members: [{ id: members[0].id, stage: 'voter' }],
  });
  expect(view.members[0].history).toEqual(members[0].history);
});
