import { once } from 'node:events';
import { connect } from 'node:net';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { HTTP_LIMITS } from '../../../services/projector/http/limits.ts';
import { flattenEntry } from '../../../shared/contracts/log.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { call, listen, metricsOf } from '../../support/http.ts';
import { Scene } from '../../support/scene.ts';
import { serveScene } from '../../support/served-scene.ts';
import { until } from '../../support/until.ts';

const eventsOf = (scene: Scene) => JSON.parse(JSON.stringify(scene.log.flatMap(flattenEntry)));

/** Appends events of about this size. */
function chatter(scene: Scene, count: number, bytes = 0) {
  const reason = { code: 'disk-full', message: 'x'.repeat(bytes), hint: '' };
  for (let n = 0; n < count; n++)
    scene.announce('a', scene.cluster.members[0].incarnation, 'blocked', { reason });
}

/** A client that sends its requests and reads nothing until it is resumed. */
async function deafClient(url: string, path: string, times = 1) {
  const socket = connect(Number(new URL(url).port), '127.0.0.1').pause();
  onTestFinished(() => void socket.destroy());
  await once(socket, 'connect');
  socket.write(`GET ${path} HTTP/1.1\r\nHost: localhost\r\n\r\n`.repeat(times));
  return socket;
}

describe('pages of events', () => {
  test('add up to the log in either direction, and split no decision', async () => {
    const scene = Scene.formed('abc');
    chatter(scene, 300);
    const { url } = await serveScene(scene);
    async function walk(path: string, cursor: string, start: string, limit: number) {
      const pages = [];
      for (let query = start; query; ) {
        const { body } = await call(`${url}${path}?${query}&limit=${limit}`);
        expect(body.seq).toBe(scene.log.length);
        expect(body.events[0].seq).not.toBe(pages.at(-1)?.at(-1).seq);
        pages.push(body.events);
        query = body.next && `${cursor}=${body.next}`;
      }
      return pages.flat();
    }
    const all = eventsOf(scene);
    const ofProd = all.filter(({ cluster }) => cluster);
    for (const limit of [7, 1000]) {
      expect(await walk('/v1/events', 'after', 'order=asc', limit)).toEqual(all);
      expect(await walk('/v1/clusters/prod/events', 'before', 'order=desc', limit)).toEqual(
        ofProd.toReversed(),
      );
    }
    expect((await call(`${url}/v1/events`)).body.events).toEqual(all.slice(0, HTTP_LIMITS.page.usual));
    const { seq } = (await call(`${url}/v1/events?limit=1`)).body;
    expect((await call(`${url}/v1/events?after=${seq}`)).body).toEqual({ events: [], next: null, seq });
  });

  test('leave out junk and copies, and end early when events are large', async () => {
    const scene = Scene.formed('abc');
    const real = eventsOf(scene);
    const { subject, body } = scene.log.findLast((entry) => entry.subject.includes('.member.'));
    scene.append(subject, JSON.parse(body));
    scene.append(subjects.decision('prod'), 'junk');
    const { url, sync } = await serveScene(scene);
    expect((await call(`${url}/v1/events`)).body).toMatchObject({ events: real, next: null });

    chatter(scene, 10, 200_000);
    await sync();
    const { events, next } = (await call(`${url}/v1/events?order=desc`)).body;
    expect([events.length, next]).toEqual([3, scene.log.length - 2]);
  });
});

describe('the stream of events', () => {
  test('resumes after any event with no gap and no repeat', async () => {
    const scene = Scene.formed('abc');
    const { url } = await serveScene(scene);
    const all = eventsOf(scene);
    const first = await listen(`${url}/v1/events/stream?after=0`);
    await first.heard(({ id }) => id === all.at(-1).id);
    expect(first.messages.map(({ data }) => data)).toEqual(all);
    for (const [index, { id }] of first.messages.slice(0, -1).entries()) {
      const resumed = await listen(`${url}/v1/events/stream?after=0`, { 'last-event-id': id });
      await resumed.heard((event) => event.id === all.at(-1).id);
      expect(resumed.messages).toEqual(first.messages.slice(index + 1));
      resumed.close();
    }
  });

  test('refuses to resume in a log that has lost the reader’s last event, however far it has grown since', async () => {
    const scene = Scene.formed('abc');
    const kept = scene.log.length;
    const { url, sync, loseBus, state } = await serveScene(scene);
    const early = await listen(`${url}/v1/events/stream`);
    await until('it has said where it starts', () => early.lastId);
    early.close();
    chatter(scene, 2);
    await sync();
    const late = await listen(`${url}/v1/events/stream?after=${kept}`);
    await late.heard(({ seq }) => seq === kept + 2);
    late.close();

    await loseBus();
    scene.log.length = kept;
    chatter(scene, 5);
    state.up = true;
    await sync();
    expect((await listen(`${url}/v1/events/stream`, { 'last-event-id': late.lastId })).status).toBe(409);
    for (const id of [early.lastId, String(kept), `${kept}.999`]) {
      const resumed = await listen(`${url}/v1/events/stream`, { 'last-event-id': id });
      await resumed.heard(({ seq }) => seq === kept + 5);
      expect(resumed.messages).toHaveLength(5);
    }
  });

  test('starts from now, outlasts an outage, and ends when the log is another', async () => {
    const scene = new Scene();
    const { url, sync, loseBus, state } = await serveScene(scene);
    const stream = await listen(`${url}/v1/clusters/prod/events/stream`);
    await until('it has said where it starts', () => stream.lastId?.startsWith(`${scene.log.length}.`));
    await loseBus();
    scene.send('form', { hosts: [...'abc'] });
    scene.boot('f');
    scene.run();
    state.up = true;
    await sync();
    const ofProd = eventsOf(scene).filter(({ cluster }) => cluster);
    await stream.heard(({ id }) => id === ofProd.at(-1).id);
    expect(stream.messages.map(({ data }) => data)).toEqual(ofProd);

    await loseBus();
    scene.log.length = 5;
    state.up = true;
    await until('the stream has ended', () => stream.ended);
    expect(stream.messages.at(-1)).toMatchObject({
      event: 'rewound',
      data: { error: { code: 'log-rewound' } },
    });
    expect((await call(`${url}/v1/events`)).body.events).toEqual(eventsOf(scene));
  });
});

test('the stream of views sends all, then what changes with or without an event, and says when it is stale', async () => {
  const scene = Scene.formed('abc');
  const { url, sync, loseBus, state } = await serveScene(scene);
  const stream = await listen(`${url}/v1/views/stream`);
  const { data } = await stream.heard(({ full }) => full);
  expect(data).toMatchObject({ current: true, clusters: [{ health: 'healthy' }], hosts: { length: 5 } });

  scene.dead.add('c');
  await sync();
  expect((await stream.heard(({ clusters }) => clusters[0]?.health === 'degraded')).data).toMatchObject({
    full: false,
    seq: data.seq,
    hosts: [],
  });

  await loseBus();
  expect((await stream.heard(({ current }) => !current)).data).toMatchObject({
    clusters: [],
    gone: { clusters: [] },
  });
  scene.send('destroy', { confirm: scene.cluster.incarnation });
  scene.run();
  state.up = true;
  await stream.heard(({ current, gone }) => current && gone.clusters.includes('prod'));
});

describe('a reader that does not read', () => {
  test('has no more fetched for it than its socket takes, holds up nobody, and loses nothing', async () => {
    const scene = Scene.formed('abc');
    const { url, sync, history } = await serveScene(scene);
    const page = vi.spyOn(history, 'page');
    const fetchedForDeaf = () => Math.max(...page.mock.calls.flatMap(([it]) => (it.cluster ? it.after : [])));
    const deaf = await deafClient(url, '/v1/clusters/prod/events/stream');
    await until('its stream is open', () => page.mock.calls.length > 0);
    const keen = await listen(`${url}/v1/events/stream`);

    // 40 MB, where a socket's buffers take about 4.
    const [start, count] = [scene.log.length, 400];
    chatter(scene, count, 100_000);
    await sync();
    await keen.heard(({ seq }) => seq === start + count);
    expect(fetchedForDeaf() - start).toBeLessThan(count / 2);

    let ids = 0;
    let rest = '';
    deaf.resume().on('data', (piece) => {
      const lines = (rest + piece).split('\n');
      rest = lines.pop();
      ids += lines.filter((line) => /^data: /.test(line)).length;
    });
    await until('it has every event', () => ids === count);
  });

  test('is cut off when it asks on and on', async () => {
    const { url, history } = await serveScene(Scene.formed('abc'));
    const page = vi.spyOn(history, 'page');
    const socket = await deafClient(url, '/v1/events', 500);
    await new Promise((resolve) => socket.on('error', resolve).on('close', resolve).resume());
    expect(page.mock.calls.length).toBeLessThanOrEqual(HTTP_LIMITS.pipelined);
  });
});

test('streams are limited in number, and one that closes makes room', async () => {
  const { url } = await serveScene(new Scene());
  const paths = Array.from({ length: HTTP_LIMITS.streams.caller }, (_, n) => (n % 2 ? 'events' : 'views'));
  const streams = await Promise.all(paths.map((path) => listen(`${url}/v1/${path}/stream`)));
  expect(new Set(streams.map(({ status }) => status))).toEqual(new Set([200]));
  expect(await call(`${url}/v1/events/stream`)).toMatchObject({
    status: 503,
    body: { error: { code: 'busy' } },
  });
  for (const stream of streams) stream.close();
  await until('they are all gone', async () => (await metricsOf(url)).quorate_http_streams === 0);
  expect((await listen(`${url}/v1/views/stream`)).status).toBe(200);
});
