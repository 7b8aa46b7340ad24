import { expect, test } from 'vitest';
import { BusError } from '../../../shared/bus/bus.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { Channel } from '../../../shared/sdk/channel.ts';
import { readEventPages } from '../../../shared/sdk/event-pages.ts';
import { virtualClock } from '../../support/virtual-clock.ts';

/** The log has one letter for each entry. The letter is the event's id, and the reader sees no "-". */
function pageOf(log: string, after: number) {
  if (after >= log.length) return { ok: false, error: { code: 'forbidden', message: 'm', hint: 'h' } };
  const all = [...log].map((id, index) => ({ seq: index + 1, id, at: '', type: 'rack.moved' }));
  const events = all.slice(after).filter(({ id }) => id !== '-');
  return { ok: true, data: { events, next: null, seq: log.length } };
}

/** Reads on a virtual clock. Each attempt takes the next step, which is a log or a fault, and the last is repeated. */
async function read(steps: string[], follow = true) {
  let connected: () => void;
  const timeoutsMs: number[] = [];
  const clock = virtualClock();
  const bus = {
    onConnect(listener) {
      connected = listener;
      return () => undefined;
    },
    async request(_subject, { after }, timeoutMs) {
      const step = steps[Math.min(timeoutsMs.push(timeoutMs), steps.length) - 1];
      if (step === 'lost') clock.time += timeoutMs;
      if (step === 'lost' || step === 'down') throw new BusError(step);
      if (step === 'reconnect') connected();
      return JSON.stringify(pageOf(step === 'reconnect' ? steps.at(-1) : step, after));
    },
  };
  const { signal } = new AbortController();
  const channel = new Channel(bus, clock, systemRandom, signal);
  const ids = new Set<string>();
  try {
    for await (const { id } of readEventPages(channel, { cluster: undefined, fromSeq: 1, follow, signal }))
      ids.add(id);
    return { ids: [...ids].join(''), timeoutsMs };
  } catch ({ code }) {
    return { ids: [...ids].join(''), timeoutsMs, code, now: clock.time };
  }
}

test.for([
  ['ab-c', 'abc', 'forbidden'],
  ['abxc', 'abxc', 'forbidden'],
  ['ax-c', 'ab', 'log-rewound'],
  ['a--c', 'ab', 'log-rewound'],
])('a follower misses nothing if the log ab- is %s after an interruption', async ([later, ids, code]) => {
  for (const fault of ['down', 'lost', 'reconnect'])
    expect(await read(['ab-', fault, later]), fault).toMatchObject({ ids, code });
});

test('a follower allows more time only after attempts that timed out', async () => {
  const { timeoutsMs } = await read([...Array(50).fill('down'), ...Array(4).fill('lost'), 'a']);
  expect(timeoutsMs.slice(49)).toEqual([3000, 3000, 5000, 9000, 13_000, 13_000, 3000]);
});

test('a single read repeats a lost request, and gives up in an outage', async () => {
  expect(await read(['lost', 'a'], false)).toEqual({ ids: 'a', timeoutsMs: [3000, 3000] });
  expect(await read(['lost'], false)).toMatchObject({ code: 'unreachable' });
  const { code, now } = await read(['down'], false);
  expect(code).toBe('unreachable');
  expect(now).toBeLessThan(6000);
});
