import { AckPolicy, consumerOpts, createInbox } from 'nats';
import { expect } from 'vitest';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { STREAM, subjects } from '../../../shared/contracts/subjects.ts';
import { plainNats } from '../../support/plain-nats.ts';
import { testOnSharedSite } from '../../support/shared-site.ts';
import type { Site } from '../../support/site.ts';
import { until } from '../../support/until.ts';

const test = testOnSharedSite(async (site) => {
  await site.startServer();
  await site.startAgents(['a']);
  await Promise.all(['vera', 'vito', 'many', 'gone'].map((name) => site.grant(name, 'viewer')));
});

const GRANTS = { ack_policy: AckPolicy.Explicit, filter_subject: subjects.accessEvent('*') };

async function reader(site: Site, name: string) {
  const client = await plainNats(site, name);
  const { consumers } = await client.nats.jetstreamManager();
  const js = client.nats.jetstream();
  const names = async () => (await consumers.list(STREAM).next()).map((it) => it.name).sort();
  const next = async (durable: string) => (await js.consumers.get(STREAM, durable)).next({ expires: 20_000 });
  return { ...client, consumers, js, names, next };
}

async function restartServer(site: Site) {
  await site.services.get('server').stop();
  await site.startServer();
}

test('durable consumers, pulled or pushed, go on after a restart where they were acknowledged', async ({
  site,
}) => {
  const { consumers, js, next } = await reader(site, 'vera');
  expect(await consumers.add(STREAM, { ...GRANTS, durable_name: 'pulled' })).toMatchObject({
    name: 'pulled',
    config: { durable_name: 'pulled' },
  });
  const first = await next('pulled');
  expect(first.subject).toMatch(/^quorate\.evt\.access\./);
  expect(await first.ackAck()).toBe(true);

  const pushed = [];
  const inbox = createInbox();
  const options = consumerOpts().durable('pushed').deliverTo(inbox).manualAck().ackExplicit();
  await js.subscribe(
    subjects.accessEvent('*'),
    options.callback((_, message) => message?.ackAck().then(() => pushed.push(message.subject))),
  );
  await until('the grants so far are pushed', () => pushed.includes(subjects.accessEvent('gone')));
  await until('all are acknowledged', async () => {
    const { num_pending, num_ack_pending, config } = await consumers.info(STREAM, 'pushed');
    expect(config.deliver_subject).toBe(inbox);
    return num_pending + num_ack_pending === 0;
  });

  await restartServer(site);
  await site.grant('later', 'viewer');
  await until('the new grant is pushed', () => pushed.includes(subjects.accessEvent('later')), 60_000);
  expect(pushed.filter((it) => it === subjects.accessEvent('gone'))).toHaveLength(1);
  const second = await next('pulled');
  expect([second.info.deliverySequence, second.seq > first.seq]).toEqual([2, true]);
  await Promise.all(['pulled', 'pushed'].map((name) => consumers.delete(STREAM, name)));
});

test('an ordered push consumer replays more than flow control lets through at once', async ({ site }) => {
  const inside = await plainNats(site, 'control-plane');
  const count = 200;
  const subject = 'quorate.evt.padding';
  for (let index = 0; index < count; index++) await inside.ask(subject, 'x'.repeat(200_000));
  const { js } = await reader(site, 'vera');
  let received = 0;
  for await (const message of await js.subscribe(subject, consumerOpts().orderedConsumer())) {
    expect([message.subject, message.info.deliverySequence]).toEqual([subject, ++received]);
    if (message.info.pending === 0) break;
  }
  expect(received).toBe(count);
});

test("callers neither see nor disturb each other's consumers", async ({ site }) => {
  const [vera, vito] = [await reader(site, 'vera'), await reader(site, 'vito')];
  await vera.consumers.add(STREAM, { ...GRANTS, durable_name: 'worker' });
  await vera.consumers.add(STREAM, { ...GRANTS, durable_name: 'private' });
  await vito.consumers.add(STREAM, { ...GRANTS, durable_name: 'worker' });
  expect(await vito.names()).toEqual(['worker']);
  expect((await vito.ask(`$JS.API.CONSUMER.NAMES.${STREAM}`)).consumers).toEqual(['worker']);

  const delivery = await vera.next('private');
  const stored = delivery.info.consumer;
  const absent = await vito.ask(`$JS.API.CONSUMER.INFO.${STREAM}.absent`);
  for (const name of ['private', stored]) {
    expect(await vito.ask(`$JS.API.CONSUMER.INFO.${STREAM}.${name}`)).toEqual(absent);
    expect((await vito.ask(`$JS.API.CONSUMER.DELETE.${STREAM}.${name}`)).error).toEqual(absent.error);
    vito.nats.publish(`$JS.API.CONSUMER.MSG.NEXT.${STREAM}.${name}`, '1', { reply: createInbox() });
  }
  vito.nats.publish(delivery.reply, '+ACK');
  // His own pull and acknowledgement take the same way, so those before them have been handled.
  const own = await vito.next('worker');
  await own.ackAck();
  expect(await vera.consumers.info(STREAM, 'private')).toMatchObject({
    num_ack_pending: 1,
    delivered: { consumer_seq: 1 },
  });
  expect((await vera.next('worker')).seq).toBe(own.seq);
});

test("deliveries reach only the caller's own inboxes", async ({ site }) => {
  const [vera, vito] = [await reader(site, 'vera'), await reader(site, 'vito')];
  const inside = await plainNats(site, 'control-plane');
  const inbox = createInbox();
  const elsewhere = ['quorate.cmd.prod.pause', subjects.toInbox('vito', inbox), '$JS.API.INFO.x'];
  const heard = await Promise.all([
    ...[inbox, ...elsewhere].map((subject) => inside.collect(subject)),
    vito.collect(inbox),
  ]);
  await vera.consumers.add(STREAM, { ...GRANTS, durable_name: 'aimed' });
  for (const subject of [...elsewhere, '_INBOX.>']) {
    const config = { ...GRANTS, deliver_subject: subject };
    const { error } = await vera.ask(`$JS.API.CONSUMER.CREATE.${STREAM}`, { stream_name: STREAM, config });
    expect(error.code).toBe(403);
    vera.nats.publish(`$JS.API.CONSUMER.MSG.NEXT.${STREAM}.aimed`, '1', { reply: subject });
  }
  const own = await vera.collect(inbox);
  vera.nats.publish(`$JS.API.CONSUMER.MSG.NEXT.${STREAM}.aimed`, '1', { reply: inbox });
  await until('her own inbox has an event', () => own.length > 0);
  await Promise.all([inside.nats.flush(), vito.nats.flush()]);
  expect(heard.flat()).toEqual([]);
});

test('durable consumers are limited across a restart, and end with their owner', async ({ site }) => {
  const [many, gone] = [await reader(site, 'many'), await reader(site, 'gone')];
  const add = (name: string) => many.consumers.add(STREAM, { ...GRANTS, durable_name: name });
  for (let index = 0; index < LIMITS.durableConsumers; index++) await add(`d${index}`);
  await gone.consumers.add(STREAM, { ...GRANTS, durable_name: 'kept' });
  await restartServer(site);
  await until('one that exists can be added again', () => add('d0'), 30_000);
  await expect(add('extra')).rejects.toThrow(`at its limit of ${LIMITS.durableConsumers} durable consumers`);
  await many.consumers.add(STREAM, { ...GRANTS, name: 'brief' });
  for (const change of [() => add('brief'), () => many.consumers.add(STREAM, { ...GRANTS, name: 'd1' })])
    await expect(change()).rejects.toThrow('cannot change between durable and ephemeral');
  await many.consumers.delete(STREAM, 'd0');
  await add('extra');

  await site.quorate.access.revoke('gone');
  await site.grant('many', 'viewer', { rotate: true, clusters: ['prod'] });
  const inside = await reader(site, 'control-plane');
  await until('their consumers are deleted', async () => {
    return (await inside.names()).every((name) => !/^(many|gone)~/.test(name));
  });
  expect(await inside.names()).toContain('vera~aimed');
});
