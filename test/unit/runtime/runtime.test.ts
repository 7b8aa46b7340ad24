import { spawn } from 'node:child_process';
import { getEventListeners, once } from 'node:events';
import { mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { onAbort } from '../../../shared/runtime/abort.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { lockFolder, readLockHolder } from '../../../shared/runtime/lock.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import { processStartId } from '../../../shared/runtime/processes.ts';
import { backoffMs } from '../../../shared/runtime/random.ts';
import { forAll } from '../../support/property.ts';

function handClock() {
  const timers = new Set<{ at: number; fire: () => void }>();
  let now = 0;
  return {
    timers,
    cancelled: 0,
    now: () => now,
    wall: () => new Date(now),
    after(ms: number, fire: () => void) {
      const timer = { at: now + ms, fire };
      timers.add(timer);
      return () => {
        this.cancelled += 1;
        timers.delete(timer);
      };
    },
    advance(ms: number) {
      now += ms;
      for (const timer of timers) if (timer.at <= now && timers.delete(timer)) timer.fire();
    },
  };
}

const stateOf = (promise: Promise<unknown>) => Promise.race([promise.then(() => 'over'), turn('waiting')]);

test('many listeners to an abort are one to Node, and only those that remain are called', () => {
  const [stop, called] = [new AbortController(), []];
  const forget = [0, 1, 2].map((index) => onAbort(stop.signal, () => called.push(index)));
  forget[1]();
  expect(getEventListeners(stop.signal, 'abort')).toHaveLength(1);
  stop.abort();
  expect(called).toEqual([0, 2]);
});

describe('Notifier', () => {
  test('a notification between listening and waiting is not lost, and an earlier one does not count', async () => {
    const notifier = new Notifier(handClock());
    const early = notifier.listen();
    notifier.notify();
    expect(await stateOf(early(Infinity))).toBe('over');
    expect(await stateOf(notifier.listen()(Infinity))).toBe('waiting');
  });

  test.for(['ring', 'timeout', 'abort'])('a wait ends by %s, and leaves nothing behind', async (how) => {
    const [clock, stop] = [handClock(), new AbortController()];
    const notifier = new Notifier(clock);
    const waits = Promise.all([notifier.listen()(100, stop.signal), notifier.listen()(100, stop.signal)]);
    clock.advance(99);
    expect(await stateOf(waits)).toBe('waiting');
    ({ ring: () => notifier.notify(), timeout: () => clock.advance(1), abort: () => stop.abort() })[how]();
    expect(await stateOf(waits)).toBe('over');
    expect([...clock.timers]).toEqual([]);
    clock.cancelled = 0;
    notifier.notify();
    stop.abort();
    expect(clock.cancelled, 'waits that were woken again').toBe(0);
  });

  test('until tries again at each notification, and notifications do not put its deadline off', async () => {
    const clock = handClock();
    const notifier = new Notifier(clock);
    let value = 0;
    const [reached, missed] = [1, 2].map((wanted) => notifier.until(() => value === wanted, 100));
    clock.advance(60);
    value = 1;
    notifier.notify();
    expect([await reached, await stateOf(missed)]).toEqual([true, 'waiting']);
    clock.advance(40);
    expect(await missed).toBe(false);
  });
});

describe('KeyedMutex', () => {
  test('a task waits for the earlier ones of its own key only', async () => {
    const [mutex, ran] = [new KeyedMutex(), []];
    let release: () => void;
    mutex.run(
      'a',
      () =>
        new Promise<void>((resolve) => {
          release = resolve;
        }),
    );
    for (const name of ['a1', 'b1', 'a2']) mutex.run(name[0], async () => ran.push(name));
    expect([await stateOf(mutex.idle()), ran]).toEqual(['waiting', ['b1']]);
    release();
    await mutex.idle();
    expect(ran).toEqual(['b1', 'a1', 'a2']);
  });

  test('a failure reaches its own caller and no other', async () => {
    const mutex = new KeyedMutex();
    const failed = mutex.run('a', () => Promise.reject(new Error('broken')));
    const next = mutex.run('a', async () => 'fine');
    await expect(failed).rejects.toThrow('broken');
    expect(await next).toBe('fine');
  });
});

describe('the lock on a folder', () => {
  async function folder() {
    const path = await mkdtemp(join(tmpdir(), 'quorate-lock-'));
    onTestFinished(() => rm(path, { recursive: true }));
    return path;
  }

  test('is refused while its holder lives, and taken over once that is killed', async () => {
    const path = await folder();
    const holder = spawn('cat');
    onTestFinished(() => void holder.kill());
    await writeFile(join(path, 'lock'), `${holder.pid} ${await processStartId(holder.pid)}`);
    await expect(lockFolder(path)).rejects.toMatchObject({
      code: 'folder-in-use',
      message: expect.stringContaining(`process ${holder.pid}`),
    });

    holder.kill('SIGKILL');
    await once(holder, 'exit');
    const unlock = await lockFolder(path);
    expect(await readLockHolder(path)).toBe(process.pid);
    await unlock();
    expect(await readdir(path)).toEqual([]);
  });

  test.for([
    ['names a pid that another process has since been given', `${process.ppid} an-earlier-boot/1`],
    ['was left empty by a power cut', ''],
  ])('is taken over if it %s', async ([, content]) => {
    const path = await folder();
    await writeFile(join(path, 'lock'), content);
    await lockFolder(path);
    expect(await readLockHolder(path)).toBe(process.pid);
  });
});

describe('backoff', () => {
  const policy = { firstMs: 100, maxMs: 1000 };
  const pause = (failures: number, fraction: number) =>
    backoffMs(policy, failures, { fraction: () => fraction });

  test('doubles up to its cap, and jitter takes off half at most', () => {
    expect([1, 2, 3, 4, 5, 6].map((failures) => pause(failures, 1))).toEqual([
      100, 200, 400, 800, 1000, 1000,
    ]);
    expect([1, 6].map((failures) => pause(failures, 0))).toEqual([50, 500]);
  });

  test('stays within bounds after any number of failures', () => {
    forAll(fc.tuple(fc.nat(), fc.double({ min: 0, max: 1, noNaN: true })), ([failures, fraction]) => {
      expect(pause(failures, fraction)).toBeGreaterThanOrEqual(50);
      expect(pause(failures, fraction)).toBeLessThanOrEqual(1000);
    });
  });
});
