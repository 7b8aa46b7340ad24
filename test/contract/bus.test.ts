import { expect } from 'vitest';
import { type Bus, BusError } from '../../shared/bus/bus.ts';
import { scan } from '../../shared/bus/scan.ts';
import { tail } from '../../shared/bus/tail.ts';
import { LIMITS } from '../../shared/contracts/limits.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { test } from '../support/test.ts';
import { type BusLab, memoryBus, natsBus } from './bus-labs.ts';
import { contract } from './sides.ts';

const testBoth = contract(memoryBus, natsBus);

const [X, Y] = [subjects.decision('x'), subjects.decision('y')];
const LONG_MS = 30_000;

async function connectClients(lab: BusLab, count: number) {
  const buses = Array.from({ length: count }, lab.open);
  await lab.until('the clients are connected', () => buses.every((bus) => bus.connected));
  return buses;
}

async function connectAndCreateLog(lab: BusLab, count: number) {
  const buses = await connectClients(lab, count);
  await createLog(lab, buses[0]);
  return buses;
}

const createLog = (lab: BusLab, bus: Bus) =>
  lab.until('there is a log', () => bus.log.create().then(() => true));

/** Makes a round trip, after which the server has received everything that this client sent before. */
const flush = (bus: Bus) =>
  bus.request('nobody', {}, LONG_MS).catch((error) => expect(error).toBeInstanceOf(BusError));

/** Subscribes, and collects the values in an array that grows as they arrive. */
async function listen(bus: Bus, subject: string, queue?: string) {
  const heard = [];
  const stop = bus.subscribe(subject, ({ body }) => heard.push(JSON.parse(body)), queue);
  await flush(bus);
  return { heard, stop };
}

async function* oneByOne<T>(batches: AsyncIterable<T[]>) {
  for await (const batch of batches) yield* batch;
}

/** Drains an iterable in the background. `end` becomes `done`, or the error. */
function follow<T>(source: AsyncIterable<T>) {
  const reader = { items: [] as T[], end: undefined };
  const drain = async () => {
    for await (const item of source) reader.items.push(item);
    return 'done';
  };
  const finish = (end) => Object.assign(reader, { end });
  drain().then(finish, finish);
  return reader;
}

const expectBusError = async (call: Promise<unknown>, message = /./) => {
  const error = await call.catch((error) => error);
  expect(error).toBeInstanceOf(BusError);
  expect(error.message).toMatch(message);
};

testBoth('wildcards match whole tokens, in the order of sending, until unsubscribed', async (lab) => {
  const [sender, receiver] = await connectClients(lab, 2);
  const [one, rest, exact, all] = await Promise.all(
    ['t.*.c', 't.b.>', 't.b', 't.>'].map((it) => listen(receiver, it)),
  );
  const sent = ['t.b', 't.b.c', 't.bb.c', 't.b.c.d', 't.c', 'tt.b.c', 't.a.b.c'];
  for (const subject of sent) sender.publish(subject, subject);
  await lab.until('the last has arrived', () => all.heard.includes(sent.at(-1)));
  expect(one.heard).toEqual(['t.b.c', 't.bb.c']);
  expect(rest.heard).toEqual(['t.b.c', 't.b.c.d']);
  expect(exact.heard).toEqual(['t.b']);

  exact.stop();
  for (const subject of ['t.b', 't.z.c']) sender.publish(subject, subject);
  await lab.until('the last has arrived', () => one.heard.includes('t.z.c'));
  expect(exact.heard).toEqual(['t.b']);
});

testBoth('one subscriber of each queue gets a message, and so does everyone outside a queue', async (lab) => {
  const [sender, first, second] = await connectClients(lab, 3);
  const [a, b] = [await listen(first, 'work', 'q'), await listen(second, 'work', 'q')];
  const [otherQueue, plain] = [await listen(first, 'work', 'r'), await listen(second, 'work')];
  const sent = Array.from({ length: 60 }, (_, index) => index);
  for (const value of sent) sender.publish('work', value);
  await flush(sender);
  await Promise.all([first, second].map(flush));

  expect([...a.heard, ...b.heard].sort((x, y) => x - y)).toEqual(sent);
  expect(Math.min(a.heard.length, b.heard.length)).toBeGreaterThan(0);
  expect([otherQueue.heard, plain.heard]).toEqual([sent, sent]);
});

testBoth('a request gets the first reply, and tells silence from nobody being there', async (lab) => {
  const [asker, responder] = await connectClients(lab, 2);
  responder.subscribe('echo.*', ({ subject, body, reply }) => {
    reply({ subject, body });
    reply('too late');
  });
  await listen(responder, 'mute');

  expect(JSON.parse(await asker.request('echo.a', [1], LONG_MS))).toEqual({ subject: 'echo.a', body: '[1]' });
  await expectBusError(asker.request('nobody', {}, LONG_MS), /^nothing is listening$/);
  await expectBusError(asker.request('mute', {}, 100), /^no answer in time$/);
});

test('an answer that the bus cannot carry becomes a refusal, not silence', async ({ site }) => {
  const [bus] = await connectClients(await natsBus(site), 1);
  bus.subscribe('long', ({ body, reply }) => reply('x'.repeat(Number(body) - '""'.length)));
  expect(await bus.request('long', 2 ** 20, LONG_MS)).toHaveLength(2 ** 20);
  expect(JSON.parse(await bus.request('long', 2 ** 20 + 1, LONG_MS)).error.code).toBe('too-large');
});

testBoth('the log must be created, once, and gives entries by sequence and by subject', async (lab) => {
  const [bus] = await connectClients(lab, 1);
  const { log } = bus;
  await expectBusError(log.lastSeq());
  await expectBusError(log.get({ seq: 1 }));
  await expectBusError(log.appendAfter(X, 'early', 0));
  await createLog(lab, bus);
  expect(await log.lastSeq()).toBe(0);
  expect(await log.get({ subject: X })).toBeUndefined();

  await log.appendAfter(X, 'first', 0);
  await log.appendAfter(X, 'second', 1);
  await log.appendAfter(Y, 'third', 0);
  await expectBusError(log.appendAfter(Y, 'x'.repeat(LIMITS.eventBytes), 3));
  await log.create();
  expect(await log.lastSeq()).toBe(3);
  expect(await log.get({ seq: 1 })).toEqual({ seq: 1, subject: X, body: '"first"' });
  expect(await log.get({ subject: X })).toEqual({ seq: 2, subject: X, body: '"second"' });
  expect(await log.get({ seq: 4 })).toBeUndefined();
});

testBoth('an append is conditional on its own subject, and one racer wins', async (lab) => {
  const buses = await connectAndCreateLog(lab, 4);
  const { log } = buses[0];
  expect(await log.appendAfter(X, 'ahead', 1)).toBe('conflict');
  expect(await log.appendAfter(X, 'x', 0)).toBe(1);
  expect(await log.appendAfter(Y, 'y', 0)).toBe(2);
  expect(await log.appendAfter(X, 'x', 0)).toBe('conflict');
  expect(await log.appendAfter(X, "the log's last, not the subject's", 2)).toBe('conflict');

  for (let last = 2; last < 12; last++) {
    const results = await Promise.all(buses.map((bus, racer) => bus.log.appendAfter(Y, racer, last)));
    expect(results.filter((result) => result !== 'conflict')).toEqual([last + 1]);
    expect(await log.get({ subject: Y })).toMatchObject({ body: `${results.indexOf(last + 1)}` });
  }
});

testBoth('an id is appended once, whoever sends it and on whichever subject', async (lab) => {
  const buses = await connectAndCreateLog(lab, 3);
  const { log } = buses[0];
  expect(await Promise.all(buses.map((bus) => bus.log.appendOnce(X, { id: 'one' })))).toEqual([1, 1, 1]);
  expect(await log.appendOnce(X, { id: 'two' })).toBe(2);
  expect(await log.appendOnce(Y, { id: 'one' })).toBe(1);
  expect(await log.lastSeq()).toBe(2);
});

testBoth(
  'a read starts at its sequence, goes on with what comes later, and ends with its signal',
  async (lab) => {
    const [writer, bus] = await connectAndCreateLog(lab, 2);
    const append = (seq: number) => writer.log.appendOnce(seq % 2 ? X : Y, { id: `${seq}` });
    for (let seq = 1; seq <= 10; seq++) await append(seq);
    const stop = new AbortController();
    const reader = follow(oneByOne(bus.log.read(4, stop.signal)));
    for (let seq = 11; seq <= 20; seq++) await append(seq);
    await lab.until('it has read to the end', () => reader.items.at(-1)?.seq === 20);
    await append(21);
    await lab.until('it has read the latest', () => reader.items.at(-1).seq === 21);

    const expected = Array.from({ length: 18 }, (_, index) => index + 4);
    expect(reader.items).toEqual(
      expected.map((seq) => ({ seq, subject: seq % 2 ? X : Y, body: `{"id":"${seq}"}` })),
    );
    stop.abort();
    expect(await lab.until('the read ends', () => reader.end)).toBe('done');
  },
);

testBoth('a scan gives the entries of a span that match its filters, in order, and ends', async (lab) => {
  const [{ log }] = await connectAndCreateLog(lab, 1);
  const [ofX, ofXx] = [subjects.memberEvent('x', 'a', 'voter'), subjects.memberEvent('xx', 'a', 'voter')];
  const appended = [X, ofX, Y, ofXx, subjects.memberEvent('x', 'b', 'failed'), X, ofX, X, Y, ofXx];
  for (const [id, subject] of appended.entries()) await log.appendOnce(subject, { id: `${id}` });
  async function seqsOf(cluster: string, fromSeq: number, toSeq: number) {
    const span = { fromSeq, toSeq };
    const reader = follow(
      oneByOne(scan(log, subjects.clusterEventFilters(cluster), span, new AbortController().signal)),
    );
    expect(await lab.until('the scan ends', () => reader.end)).toBe('done');
    return reader.items.map(({ seq }) => seq);
  }
  expect(await seqsOf('x', 1, 10)).toEqual([1, 2, 5, 6, 7, 8]);
  expect(await seqsOf('x', 2, 6)).toEqual([2, 5, 6]);
  expect(await seqsOf('x', 3, 4)).toEqual([]);
  expect(await seqsOf('x', 9, 10)).toEqual([]);
  expect(await seqsOf('y', 1, 10)).toEqual([3, 9]);
  expect(await seqsOf('z', 1, 10)).toEqual([]);
});

testBoth(
  'a restart ends reads and requests, drops publishes, and keeps the log and subscriptions',
  async (lab) => {
    const [bus] = await connectAndCreateLog(lab, 1);
    await bus.log.appendOnce(X, { id: 'kept' });
    const { heard } = await listen(bus, 'news');
    let connects = 0;
    bus.onConnect(() => connects++);
    const reader = follow(oneByOne(bus.log.read(1, new AbortController().signal)));
    const unanswered = expectBusError(bus.request('news', 'asked', 10 * LONG_MS), /connection was lost/);
    await lab.until('both are under way', () => reader.items.length === 1 && heard.length === 1);

    await lab.crash();
    await unanswered;
    expect(await lab.until('the read ends', () => reader.end)).toBeInstanceOf(BusError);
    expect([bus.connected, connects]).toEqual([false, 0]);
    bus.publish('news', 'dropped');
    await expectBusError(bus.request('news', 'refused', LONG_MS), /^not connected$/);
    await expectBusError(bus.log.appendOnce(X, { id: 'refused' }), /^not connected$/);

    await lab.restart();
    await lab.until('the client is back', () => connects === 1 && bus.connected);
    bus.publish('news', 'after');
    await flush(bus);
    expect(heard).toEqual(['asked', 'after']);
    expect(await lab.until('the log is back', () => bus.log.lastSeq())).toBe(1);
    expect(await bus.log.appendOnce(X, { id: 'kept' })).toBe(1);
  },
);

testBoth('tail carries on after a restart, and starts again when the log is another', async (lab) => {
  const [writer, bus] = await connectAndCreateLog(lab, 2);
  const append = async (...ids: string[]) => {
    await createLog(lab, writer);
    for (const id of ids) await writer.log.appendOnce(X, { id });
  };
  const stop = new AbortController();
  // The reader is held back until the new log is longer than the old, so that its length gives nothing away.
  let held = false;
  const prepare = async () => {
    if (held) throw new BusError('held back');
  };
  const reader = follow(
    tail(bus, { clock: lab.clock, random: lab.random, signal: stop.signal }, { prepare }),
  );
  const seen = () =>
    reader.items.flatMap((item) => {
      if (item.kind === 'entries')
        return item.entries.map(({ seq, body }) => `${seq} ${JSON.parse(body).id}`);
      return item.kind === 'rewound' ? item.kind : [];
    });

  await append('a');
  await lab.until('a is read', () => seen().includes('1 a'));
  await lab.crash();
  await lab.restart();
  await append('b');
  await lab.until('b is read', () => seen().includes('2 b'));

  held = true;
  await lab.crash();
  await lab.wipe();
  await lab.restart();
  await append('c', 'd', 'e');
  held = false;
  await lab.until('e is read', () => seen().includes('3 e'));
  expect(seen()).toEqual(['1 a', '2 b', 'rewound', '1 c', '2 d', '3 e']);
  stop.abort();
  expect(await lab.until('tail ends', () => reader.end)).toBe('done');
});
