import { NatsError } from 'nats';
import { expect, onTestFinished, test } from 'vitest';
import { StorageMonitor } from '../../../services/server/storage-monitor.ts';
import { asBusError } from '../../../shared/bus/nats/errors.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { ServerFaults } from '../../../shared/state/server-faults.ts';
import { Time } from '../../sim/fakes/time.ts';

const timeout = () => Promise.reject(asBusError(new NatsError('TIMEOUT', 'TIMEOUT')));
const refused = (err_code: number, description: string) => () =>
  Promise.reject(
    asBusError(
      Object.assign(new NatsError('503', '503'), { api_error: { code: 503, err_code, description } }),
    ),
  );
const stored = async () => 1;

/** Servers on one bus, under virtual time. */
function scene() {
  const [time, stopping, heard] = [new Time(), new AbortController(), new ServerFaults()];
  onTestFinished(() => stopping.abort());
  const handlers = [({ body }) => void heard.record(body, time.now)];
  const nats = { read: stored, stoppedStoring: false, restarts: 0, syncs: 0 };
  const bus = {
    connected: true,
    log: { lastSeq: () => nats.read() },
    onConnect: () => () => undefined,
    subscribe: (_, handler) => handlers.push(handler) && (() => undefined),
    publish: (_, value) => handlers.map((handler) => handler({ body: JSON.stringify(value) })),
  };
  const ownBus = {
    hasStoppedStoring: () => nats.stoppedStoring,
    restart: async () =>
      Object.assign(nats, { read: stored, stoppedStoring: false, restarts: nats.restarts + 1 }),
    sync: async () => nats.syncs++,
  };
  function server(runsBus: boolean) {
    const disk = { full: false, overQuota: false };
    const storage = {
      dir: '/srv',
      own: runsBus ? ownBus : undefined,
      looksFull: async () => disk.full,
      refusesWrites: async () => disk.full || disk.overQuota,
    };
    const clock = { now: () => time.now, after: (ms, fire) => time.after(ms, fire) };
    const log = { error: () => undefined, info: () => undefined };
    const monitor = new StorageMonitor(bus, storage, {
      clock,
      log,
      random: systemRandom,
      signal: stopping.signal,
    });
    const append = (write = stored) =>
      monitor.guard(write).then(
        () => 'stored',
        (error) => error.refusal?.code ?? 'failed',
      );
    return { disk, append };
  }
  return { time, nats, server, codes: () => heard.at(time.now).map(({ code }) => code) };
}

test("no server appends while the log's disk is full, and each append that is taken is synced", async () => {
  const { time, nats, server, codes } = scene();
  const [first, joined] = [server(true), server(false)];
  first.disk.full = true;
  const never = () => expect.unreachable();
  expect([await first.append(never), await joined.append(never)]).toEqual([
    'server-disk-full',
    'server-disk-full',
  ]);
  await time.run(60_000);
  expect(codes()).toEqual(['server-disk-full']);

  first.disk.full = false;
  await time.run(1500);
  expect([codes(), await first.append(), await joined.append()]).toEqual([[], 'stored', 'stored']);
  expect(nats).toMatchObject({ restarts: 0, syncs: 1 });
});

test('a full disk that does not hold the log is named, and stops no append', async () => {
  const { time, server, codes } = scene();
  const joined = server(false);
  joined.disk.full = true;
  await time.run(1500);
  expect([codes(), await joined.append()]).toEqual([['server-disk-full'], 'stored']);
});

test('a quota shows with the first failed write, and nats-server is restarted once, when there is room', async () => {
  const { time, nats, server, codes } = scene();
  const { disk, append } = server(true);
  disk.overQuota = nats.stoppedStoring = true;
  await append(timeout);
  await time.run(10_000);
  expect([codes(), nats.restarts]).toEqual([['server-disk-full'], 0]);
  disk.overQuota = false;
  await time.run(10_000);
  expect([codes(), nats.restarts, await append()]).toEqual([[], 1, 'stored']);
});

test('a nats-server that hangs after a failed write is restarted, and one that was only slow is not', async () => {
  const { time, nats, server } = scene();
  const { append } = server(true);
  for (const [hungMs, restarts] of [
    [5000, 0],
    [30_000, 1],
  ]) {
    nats.read = timeout;
    await append(timeout);
    await time.run(hungMs);
    nats.read = stored;
    await time.run(2000);
    expect(nats.restarts).toBe(restarts);
  }
});

test.for([
  [10077, 'write 1.blk: no space left on device', ['server-disk-full']],
  [10023, 'insufficient resources', ['server-disk-full']],
  [10077, 'write 1.blk: input/output error', []],
])("another's NATS server that answers %i, %s", async ([code, description, expected]) => {
  const { time, server, codes } = scene();
  const { append } = server(false);
  expect(await append(refused(code, description))).toBe(expected[0] ?? 'failed');
  await time.run(10_000);
  expect(codes()).toEqual(expected);
  await append();
  expect(codes()).toEqual([]);
});

test('a log that is read but acknowledges nothing is named, until it grows', async () => {
  const { time, nats, server, codes } = scene();
  const { append } = server(false);
  await append(timeout);
  await time.run(5000);
  expect(codes()).toEqual([]);
  await append(timeout);
  expect(codes()).toEqual(['log-unwritable']);
  nats.read = async () => 2;
  await time.run(1500);
  expect(codes()).toEqual([]);
});
