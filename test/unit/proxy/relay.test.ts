import { once } from 'node:events';
import { Duplex, PassThrough } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterEach, expect, test, vi } from 'vitest';
import { Relay, readFirstBytes } from '../../../services/proxy/relay.ts';

afterEach(() => vi.useRealTimers());

test('a TLS hello that comes in pieces is read whole, and plain text as it comes', async () => {
  const hello = Buffer.from([0x16, 3, 1, 0, 4, 1, 2, 3, 4]);
  const client = new PassThrough();
  const reading = readFirstBytes(client as never);
  for (const piece of [hello.subarray(0, 2), hello.subarray(2, 7), hello.subarray(7)]) {
    client.write(piece);
    await nextTurn();
  }

  expect(await reading).toEqual(hello);
  expect(`${await readFirstBytes(new PassThrough().end('GET') as never)}`).toBe('GET');
  await expect(readFirstBytes(new PassThrough().end(hello.subarray(0, 7)) as never)).rejects.toThrow(
    'closed',
  );
});

/** Returns a relay whose member is being left, and a function that says whether it is closed after some more time. */
function startLeaving() {
  vi.useFakeTimers({ toFake: ['performance'] });
  const [client, member] = [0, 1].map(() =>
    Object.assign(new PassThrough(), { pipe: (to) => to, destroySoon: vi.fn() }),
  );
  const relay = new Relay('url', client as never, member as never, false);
  const isClosedAfter = (ms: number) => {
    vi.advanceTimersByTime(ms);
    relay.leaveIfQuiet();
    return member.destroyed;
  };
  return { ask: () => client.emit('data'), answer: () => member.emit('data'), isClosedAfter };
}

test('a connection is left soon after an answer, and not while its first call is open', () => {
  const { answer, isClosedAfter } = startLeaving();

  expect(isClosedAfter(1900)).toBe(false);
  answer();
  expect([isClosedAfter(200), isClosedAfter(100)]).toEqual([false, true]);
});

test('each call gets its time, until the member has been silent for long', () => {
  const { ask, isClosedAfter } = startLeaving();
  isClosedAfter(0);

  const closed = [1, 2, 3].map(() => ask() && isClosedAfter(1900));

  expect(closed).toEqual([false, false, true]);
});

test('a call that is held back reaches the member when the hold ends', async () => {
  const received: string[] = [];
  const client = new Duplex({ read: Boolean, write: (_chunk, _encoding, done) => done() });
  const member = new Duplex({
    read: Boolean,
    write(chunk, _encoding, done) {
      received.push(`${chunk}`);
      done();
    },
  });
  const relay = new Relay('url', client as never, member as never, true);

  relay.hold(true);
  client.push('call');
  await once(client, 'data');
  expect(received).toEqual([]);
  relay.hold(false);
  expect(received).toEqual(['call']);
});
