import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { serveCommands } from '../../../services/controller/serve-commands.ts';
import { Gate } from '../../../services/projector/gate.ts';
import { OpenQueries } from '../../../services/projector/open-queries.ts';
import { Allowance } from '../../../shared/bus/allowance.ts';
import { connectionKey } from '../../../shared/bus/departures.ts';
import { LIMITS, QUOTAS } from '../../../shared/contracts/limits.ts';
import { WaitQuery } from '../../../shared/contracts/queries.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { toAccessEvent } from '../../../shared/domain/access/grants.ts';
import { newAbortController } from '../../../shared/runtime/abort.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { TimeShare } from '../../../shared/runtime/time-share.ts';
import { Quorate } from '../../../shared/sdk/client.ts';
import { createMatcher } from '../../sim/fakes/broker.ts';
import { forAll } from '../../support/property.ts';
import { Scene } from '../../support/scene.ts';

const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));
const viewer = (name: string) => ({ role: 'viewer', name }) as const;
const operator = (name: string) => ({ role: 'operator', name }) as const;

/** A bus that delivers what it is given, and a clock that moves only when it is told to. */
function bench() {
  const state = { now: 0, warnings: [] as string[] };
  const timers = new Set<{ at: number; fire: () => void }>();
  const clock = {
    now: () => state.now,
    wall: () => new Date(state.now),
    after(ms, fire) {
      const timer = { at: state.now + ms, fire };
      timers.add(timer);
      return () => timers.delete(timer);
    },
  };
  async function pass(ms: number) {
    await nextTurn();
    state.now += ms;
    for (const timer of [...timers]) if (timer.at <= state.now && timers.delete(timer)) timer.fire();
    await nextTurn();
  }
  const log = { info: () => undefined, warn: (...args) => state.warnings.push(args.at(-1)) };
  const [handlers, connects] = [[], []];
  const bus = {
    publish: () => undefined,
    onConnect: (listener) => connects.push(listener),
    subscribe: (subject, handler) => handlers.push({ matches: createMatcher(subject), handler }),
  };
  const send = (subject: string, body: object, more = {}) =>
    new Promise((reply) => {
      for (const { matches, handler } of handlers)
        if (matches(subject)) handler({ subject, body: JSON.stringify(body), reply, ...more });
    });
  const revoke = ({ name, role }) =>
    void send(
      subjects.accessEvent(name),
      toAccessEvent({
        name,
        role,
        number: 2,
        revoked: true,
        id: 'e',
        by: 'x',
        at: '2026-01-01T00:00:00.000Z',
      }),
    );
  const runtime = { clock, log, random: systemRandom, signal: newAbortController().signal };
  return { state, pass, bus, send, revoke, runtime, reconnect: () => connects.map((it) => it()) };
}

test('no caller gets more than its limit, and each always gets its reserve', () => {
  const quota = { person: 6, host: 3, all: 10, reserved: 2 };
  const callers = [viewer('a'), viewer('b'), operator('c'), { role: 'host', name: 'd' }, undefined];
  const steps = fc.array(fc.tuple(fc.nat(4), fc.integer({ min: -1, max: 3 })), { size: 'medium' });
  forAll(steps, (moves) => {
    const allowance = new Allowance('things', quota, bench().runtime);
    const held = callers.map(() => []);
    const sum = (places) => places.reduce((total, { amount }) => total + amount, 0);
    for (const [who, amount] of moves) {
      if (amount <= 0) {
        const place = held[who].pop();
        for (const _ of [1, 2]) place?.release();
        continue;
      }
      const [own, all] = [sum(held[who]) + amount, sum(held.flat()) + amount];
      const taken = allowance.take(callers[who], amount);
      expect(taken.ok).toBe(own <= [6, 6, 6, 3, 10][who] && (all <= quota.all || own <= quota.reserved));
      if (taken.ok) held[who].push({ amount, release: taken.release });
    }
  });
});

describe('held queries', () => {
  function holding() {
    const scene = bench();
    const queries = new OpenQueries(scene.bus, scene.runtime);
    const ended: string[] = [];
    const hold = (caller, id = 1, chars = 10) =>
      queries
        .run({ caller, connection: caller && connectionKey('node', id) }, chars, async ({ hold, signal }) => {
          return hold() ?? sleep(scene.runtime.clock, Infinity, signal);
        })
        .then(({ error }) => ended.push(error.code));
    const look = (caller) => queries.run({ caller }, 10, async () => ({ ok: true }));
    const endedSince = async () => {
      await nextTurn();
      return ended.splice(0);
    };
    return { ...scene, hold, look, endedSince };
  }

  test('of one caller are refused past its limit, with one line in the log', async () => {
    const { hold, look, endedSince, state } = holding();
    times(QUOTAS.queries.person + 3, () => hold(viewer('vera')));
    hold(viewer('victor'));
    expect(await endedSince()).toEqual(['busy', 'busy', 'busy']);
    expect(await look(viewer('vera'))).toEqual({ ok: true });
    expect(state.warnings).toEqual(['the viewer vera is at its limit of 2048 queries held open']);
  });

  test('leave room for a plain question on an open bus too', async () => {
    const { hold, look, endedSince } = holding();
    times(Math.floor(QUOTAS.queries.all / 64) + 1, () => hold(undefined, 1, LIMITS.requestBytes));
    times(QUOTAS.queries.all % 64, () => hold(undefined));
    expect(await endedSince()).toEqual(['busy']);
    expect(await look(undefined)).toEqual({ ok: true });
  });

  test('end with their connection, their access, or the connection of the projector', async () => {
    const { hold, send, revoke, reconnect, endedSince } = holding();
    for (const [name, id] of Object.entries({ vera: [1, 1, 2], victor: [3] }))
      for (const connection of id) hold(viewer(name), connection);
    void send(subjects.disconnected('any'), { server: { name: 'other node' }, client: { id: 2 } });
    void send(subjects.disconnected('any'), { server: { name: 'node' }, client: { id: 1 } });
    expect(await endedSince()).toEqual(['closed', 'closed']);
    revoke(viewer('vera'));
    expect(await endedSince()).toEqual(['credentials-refused']);
    reconnect();
    expect(await endedSince()).toEqual(['view-behind']);
  });

  test('that nobody has reported gone give way to newer ones after a minute, and only at the limit', async () => {
    const { hold, pass, revoke, endedSince } = holding();
    const holdLarge = () => hold(viewer('vera'), 1, LIMITS.requestBytes);
    times(QUOTAS.queries.person / 64 - 1, holdLarge);
    await pass(LIMITS.heldQueryMs + 1);
    holdLarge();
    expect(await endedSince()).toEqual([]);
    const newest = holdLarge().then(() => 'ended');
    expect(await endedSince()).toEqual(['busy']);
    expect(await Promise.race([newest, 'held'])).toBe('held');
    revoke(viewer('vera'));
    expect(await endedSince()).toHaveLength(QUOTAS.queries.person / 64);
  });
});

test('a caller with much work rests as long as it works, and another need not wait for it', async () => {
  const { state, pass, runtime } = bench();
  const share = new TimeShare(runtime.clock);
  const done: string[] = [];
  const work = async (key: string, ms: number) => {
    await share.turn(key);
    state.now += ms;
    done.push(key);
  };
  times(100, () => work('wild', 30));
  await pass(0);
  await work('tame', 0);
  await pass(29);
  expect(done).toEqual(['wild', 'tame']);
  await pass(1);
  expect(done).toEqual(['wild', 'tame', 'wild']);
});

test('many waits on a cluster share the probes of its agents, but none that began before they asked', async () => {
  const { pass, runtime } = bench();
  const scene = Scene.formed('abc');
  const probes: (() => void)[] = [];
  const stateCache = {
    fleet: scene.fleet,
    clusterNotifier: () => new Notifier(runtime.clock),
    input: () => scene.context.input,
    probe: () => new Promise<void>((answer) => probes.push(answer)),
    catchUp: async () => undefined,
  };
  const gate = new Gate(stateCache, runtime);
  const passed = [];
  const open = { signal: runtime.signal, yieldToOthers: () => undefined };
  times(50, () =>
    gate.wait('prod', WaitQuery.parse({ for: ['healthy'] }), open).then((it) => passed.push(it.ok)),
  );
  await pass(100);
  expect(probes).toHaveLength(2);
  probes[0]();
  await pass(0);
  expect(passed).toEqual([true]);
  probes[1]();
  await pass(0);
  expect(passed).toEqual(times(50, () => true));
});

describe("one operator's flood of commands on a cluster", () => {
  function flooded() {
    const scene = bench();
    const { context, fleet } = Scene.formed('a', 'a');
    const turns: (() => void)[] = [];
    const stateCache = {
      fleet,
      input: () => context.input,
      catchUp: () => new Promise<void>((go) => turns.push(go)),
    };
    serveCommands(scene.bus, { state: stateCache, context: () => context }, new KeyedMutex(), scene.runtime);
    const replies: string[] = [];
    const resume = (name: string) =>
      scene
        .send(subjects.command('prod', 'resume'), {}, { caller: operator(name) })
        .then(({ error }) => replies.push(`${name} ${error?.code ?? 'ok'}`));
    times(LIMITS.commandRate.burst + 1, () => resume('wild'));
    async function runNext() {
      await nextTurn();
      turns.shift()();
      await nextTurn();
    }
    return { ...scene, resume, replies, runNext };
  }

  test('is refused for that operator alone, and delays another by one command', async () => {
    const { resume, replies, runNext } = flooded();
    resume('olga');
    await runNext();
    await runNext();
    expect(replies).toEqual(['wild rate-limited', 'wild ok', 'olga ok']);
  });

  test('is dropped when the operator is revoked', async () => {
    const { revoke, replies, runNext } = flooded();
    await nextTurn();
    revoke(operator('wild'));
    await runNext();
    const dropped = times(LIMITS.commandRate.burst - 1, () => 'wild credentials-refused');
    expect(replies).toEqual(['wild rate-limited', 'wild ok', ...dropped]);
  });
});

test('the SDK names a limit that lasts, and does not call it an outage', async () => {
  const { pass, runtime } = bench();
  const error = { code: 'busy', message: 'the viewer vera is at its limit', hint: '' };
  const bus = { request: async () => JSON.stringify({ ok: false, error }), log: { lastSeq: async () => 0 } };
  const outcome = new Quorate(bus, runtime.clock).hosts().catch((thrown) => thrown.toJSON());
  await pass(10_000);
  expect(await outcome).toEqual(error);
});
