import { onTestFinished } from 'vitest';
import { startHttp } from '../../services/projector/http/server.ts';
import { startProjector } from '../../services/projector/projector.ts';
import { type Bus, BusError, type Message } from '../../shared/bus/bus.ts';
import type { Entry } from '../../shared/contracts/log.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { newAbortController } from '../../shared/runtime/abort.ts';
import { systemClock } from '../../shared/runtime/clock.ts';
import { Notifier } from '../../shared/runtime/notifier.ts';
import { systemRandom } from '../../shared/runtime/random.ts';
import { createMatcher } from '../sim/fakes/broker.ts';
import type { Scene } from './scene.ts';
import { until } from './until.ts';

export const PAGE = { path: '/', type: 'text/html; charset=utf-8', body: Buffer.from('<!doctype html>') };

function matching(filter: string, entries: Entry[]) {
  const matches = createMatcher(filter);
  return entries.filter(({ subject }) => matches(subject));
}

/** Starts a real projector and its HTTP server, on a fake bus that shows them a scene. They stop with the test. */
export async function serveScene(scene: Scene, token?: string, options = {}) {
  const stop = newAbortController();
  const moved = new Notifier(systemClock);
  const handlers = new Map<string, (message: Message) => void>();
  const state = { up: true, gets: 0, read: 0, skewMs: 0, errors: [] as unknown[] };
  let reports = 0;

  function report() {
    for (const host of scene.fleet.hosts.keys()) {
      if (scene.silent.has(host)) continue;
      const body = JSON.stringify({
        ...scene.reportOf(host),
        number: ++reports,
        wallMs: clock.wall().getTime(),
      });
      handlers.get(subjects.report('*'))?.({ subject: subjects.report(host), body, reply: ignore });
    }
  }
  async function whileUp<T>(value: T) {
    if (!state.up) throw new BusError('not connected');
    return value;
  }
  const bus = {
    onConnect: () => () => undefined,
    publish: (subject) => subject === subjects.rollCall && report(),
    subscribe(subject, handler) {
      handlers.set(subject, handler);
      return () => handlers.delete(subject);
    },
    log: {
      lastSeq: () => whileUp(scene.log.length),
      get({ seq, subject }) {
        state.gets += 1;
        return whileUp(subject ? matching(subject, scene.log).at(-1) : scene.log[seq - 1]);
      },
      async *read(fromSeq, signal, filter = '>') {
        for (let readTo = fromSeq - 1; !signal.aborted; ) {
          const change = moved.listen();
          const unread = await whileUp(scene.log.slice(readTo));
          readTo += unread.length;
          const entries = matching(filter, unread);
          state.read += entries.length;
          if (entries.length > 0) yield entries;
          else await change(Infinity, signal);
        }
      },
    },
  } as unknown as Bus;

  const ignore = () => undefined;
  const log = { debug: ignore, info: ignore, warn: ignore, error: (it: unknown) => state.errors.push(it) };
  const clock = { ...systemClock, wall: () => new Date(Date.now() + state.skewMs) };
  const runtime = { clock, random: systemRandom, log, signal: stop.signal };
  const projector = startProjector(bus, runtime);
  const http = await startHttp(
    projector,
    { address: '127.0.0.1', port: 0, token, assets: [PAGE], ...options },
    runtime,
  );
  const heartbeat = setInterval(report, 500);
  async function close() {
    clearInterval(heartbeat);
    stop.abort();
    await Promise.all([projector.stopped, http.stopped]);
  }
  onTestFinished(async () => {
    await close();
    if (state.errors.length > 0)
      throw new Error('the projector has logged a bug', { cause: state.errors[0] });
  });
  await projector.ready;

  const { state: stateCache } = projector;
  return {
    url: `http://127.0.0.1:${http.port}`,
    history: projector.history,
    mirror: stateCache,
    state,
    close,
    /** Lets the projector see what has changed in the scene. */
    async sync() {
      moved.notify();
      await until(
        'the projector has read the log',
        () => stateCache.current && stateCache.fleet.seq === scene.log.length,
      );
      report();
    },
    async loseBus() {
      state.up = false;
      moved.notify();
      await until('the projector has noticed', () => !stateCache.current);
    },
    /** Sends a query as it would arrive over NATS. */
    ask: (subject: string, body: object) =>
      new Promise((reply) => handlers.get(subjects.queries)({ subject, body: JSON.stringify(body), reply })),
  };
}
