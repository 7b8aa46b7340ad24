import { randomUUID } from 'node:crypto';
import { connect } from 'nats';
import { expect } from 'vitest';
import { NatsBus } from '../../../shared/bus/nats/bus.ts';
import { LIMITS, QUOTAS } from '../../../shared/contracts/limits.ts';
import { STREAM, subjects } from '../../../shared/contracts/subjects.ts';
import { locateBus } from '../../../shared/sdk/locate-bus.ts';
import { plainLogin, plainNats } from '../../support/plain-nats.ts';
import { testOnSharedSite } from '../../support/shared-site.ts';
import type { Site } from '../../support/site.ts';
import { until } from '../../support/until.ts';

const test = testOnSharedSite(async (site) => {
  await site.startServer();
  await site.startAgents(['a']);
  await Promise.all(['vera', 'victor', 'vito'].map((name) => site.grant(name, 'viewer')));
});

const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));

const NOWHERE = subjects.queryWait('nowhere');
/** A body of nearly 64 KiB counts as 64 queries, so a few reach the limit. */
const heavyWait = (timeoutMs: number) => JSON.stringify({ for: ['healthy'], timeoutMs }).padEnd(65_000);

test('a viewer at its limit of queries is refused, holds up nobody, and has them back once it has left', async ({
  site,
}) => {
  const [leaving, staying, other] = [
    await plainNats(site, 'vera'),
    await plainNats(site, 'vera'),
    await plainNats(site, 'victor'),
  ];
  const outcomeFor = async ({ ask }: typeof other) => (await ask(NOWHERE, heavyWait(0))).error;
  // This one is answered once the cluster exists, so it must outlast the other connection of its caller.
  const awaited = staying.ask(subjects.queryWait('prod'), heavyWait(86_400_000));
  await staying.ask(subjects.queryHosts);
  for (const _ of times(QUOTAS.queries.person / 64 - 1, Number)) {
    void leaving.ask(NOWHERE, heavyWait(86_400_000)).catch(Boolean);
    expect(await leaving.ask(subjects.queryHosts)).toMatchObject({ ok: true });
  }

  expect(await outcomeFor(staying)).toMatchObject({
    code: 'busy',
    message: `the viewer vera is at its limit of ${QUOTAS.queries.person} queries held open`,
  });
  expect(await outcomeFor(other)).toMatchObject({ code: 'timeout' });

  await leaving.nats.close();
  await until('its queries are freed', async () => (await outcomeFor(staying)).code === 'timeout', 20_000);
  await site.form('prod', ['a']);
  expect(await awaited).toMatchObject({ data: { health: 'healthy' } });
});

async function consumersOf(site: Site, name: string) {
  const client = await plainNats(site, name);
  const create = (consumer: string) =>
    client.ask(`$JS.API.CONSUMER.CREATE.${STREAM}`, { stream_name: STREAM, config: { name: consumer } });
  return { ...client, create };
}

test("a caller's consumers are counted, are its own, and are deleted when it leaves or is revoked", async ({
  site,
}) => {
  const inside = await (await plainNats(site, 'control-plane')).nats.jetstreamManager();
  const count = async (prefix: string) => {
    let found = 0;
    for await (const { name } of inside.consumers.list(STREAM)) found += Number(name.startsWith(prefix));
    return found;
  };
  const [vera, vito] = [await consumersOf(site, 'vera'), await consumersOf(site, 'vito')];
  for (const index of times(QUOTAS.consumers.person, Number))
    expect(await vera.create(`vera${index}`)).toHaveProperty('name');
  expect((await vera.create('vera-extra')).error).toEqual({
    code: 429,
    description: `the viewer vera is at its limit of ${QUOTAS.consumers.person} consumers`,
  });
  expect(await vito.create('vito0')).toHaveProperty('name');
  expect((await vito.ask(`$JS.API.CONSUMER.DELETE.${STREAM}.vera0`)).error).toMatchObject({ code: 404 });

  await vera.ask(`$JS.API.CONSUMER.DELETE.${STREAM}.vera0`);
  expect(await vera.create('vera-extra')).toHaveProperty('name');
  // As another server's gateway would.
  await inside.consumers.delete(STREAM, 'vera~vera1');
  await until('the deletion is counted', async () => (await vera.create('vera-more')).name, 20_000);

  // A client that reconnects goes on with the consumer that it had.
  const again = await plainNats(site, 'vera');
  const kept = await (await again.nats.jetstream().consumers.get(STREAM, 'vera2')).consume({
    callback: Boolean,
  });
  await vera.nats.close();
  await until('what was left behind is deleted', async () => (await count('vera')) === 1, 30_000);
  await kept.close();
  await again.nats.close();
  await until('the last is deleted', async () => (await count('vera')) === 0, 30_000);

  expect(await count('vito')).toBe(1);
  await site.quorate.access.revoke('vito');
  await until(
    'the consumer of the revoked viewer is deleted',
    async () => (await count('vito')) === 0,
    20_000,
  );
});

test('reading events is refused while the caller is at its limit of consumers', async ({ site }) => {
  const credentials = await site.grant('full', 'viewer');
  const { create } = await consumersOf(site, 'full');
  for (const index of times(QUOTAS.consumers.person, Number)) await create(`full${index}`);
  for (const flags of [[], ['--follow']]) {
    const { code, stdout } = await site.cli('events', ...flags, '--json', '--credentials', credentials);
    expect([code, JSON.parse(stdout).error]).toMatchObject([
      1,
      { code: 'busy', message: `the viewer full is at its limit of ${QUOTAS.consumers.person} consumers` },
    ]);
  }
});

test('credentials allow only so many connections, and the refusal says so', async ({ site }) => {
  const credentials = await site.grant('crowded', 'host');
  for (const _ of times(LIMITS.connections.host, Number)) {
    const nats = await connect(plainLogin(site, 'crowded'));
    site.onClose(() => nats.close());
  }
  const { code, stdout } = await site.cli('hosts', '--json', '--credentials', credentials);
  expect([code, JSON.parse(stdout).error.code]).toEqual([1, 'too-many-connections']);
  expect((await site.cli('hosts')).code).toBe(0);
});

test("a host's long events are shortened, so that everybody can still list the clusters", async ({
  site,
}) => {
  await site.form('prod', ['a']);
  const { ask } = await plainNats(site, 'a');
  const { seq: _, ...voter } = await until('the stage is logged', async () =>
    (await site.events('prod')).findLast(({ type }) => type === 'member.voter'),
  );
  const fail = (more: object) =>
    ask(subjects.memberEvent('prod', 'a', 'failed'), {
      ...voter,
      type: 'member.failed',
      id: randomUUID(),
      ...more,
    });
  let minSeq = 0;
  for (const letter of 'uvwxyz')
    minSeq = (await fail({ reason: { code: 'c', message: letter.repeat(200_000), hint: '' } })).seq;
  const { data } = await (await plainNats(site)).ask(subjects.queryClusters, { minSeq, limit: 10 });
  const failure = data[0].members[0].history.find(({ seq }) => seq === minSeq);
  expect(failure.reason.message).toBe(`${'z'.repeat(LIMITS.eventTextChars - 1)}…`);
  expect((await fail({ padding: times(10_000, () => 'pad') })).error).toMatchObject({ code: 403 });
});

test('a flood moves to a connection of its own, and is answered there', async ({ site }) => {
  const credentials = site.credentials('control-plane');
  const bus = await NatsBus.connect({
    name: 'flooded',
    locate: await locateBus({ nats: site.natsUrl, credentials }, 'server'),
  });
  site.onClose(() => bus.close());
  // The server's own services subscribe to nothing that matches this. The adapter refuses it to a viewer.
  const subject = 'quorate.snapshot.prod.no.verb';
  bus.subscribe(subject, Boolean, 'test');
  // This stands for the usual connection of a service, and gets half of what is not diverted.
  const { nats } = await plainNats(site, 'control-plane');
  const callback = (_, message) => message.respond('{"usual":true}');
  nats.subscribe(subjects.from('*', '*', subject), { queue: 'test', callback });
  await nats.flush();
  const [vera, victor] = [await plainNats(site, 'vera'), await plainNats(site, 'victor')];
  const usualOf200 = async ({ ask }: typeof vera) =>
    (await Promise.all(times(200, () => ask(subject)))).filter(({ usual }) => usual).length;

  await until('the flood is diverted', async () => {
    // Large messages count as several, so a few make a flood.
    await Promise.all(times(30, () => vera.ask(subject, ' '.repeat(500_000))));
    return (await usualOf200(vera)) < 20;
  });
  expect(await usualOf200(victor)).toBeGreaterThan(50);
});
