import { execFileSync, spawn } from 'node:child_process';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { diagnose } from '../../../services/agent/etcd/diagnosis.ts';
import { ProgressGauge } from '../../../services/agent/health/progress-gauge.ts';
import { StallDetector } from '../../../services/agent/health/stall-detector.ts';
import { explainExit } from '../../../services/agent/host/explain-exit.ts';
import { sampleProcess } from '../../../services/agent/host/process/sample.ts';
import { slowBeyond } from '../../../services/agent/host/warnings/fsync.ts';
import { FillingGauge, GrowthGauge } from '../../../services/agent/host/warnings/growth.ts';
import {
  kernelTableWarnings,
  memoryWarning,
  tasksWarning,
} from '../../../services/agent/host/warnings/limits.ts';
import { RunningChecks } from '../../../services/agent/host/warnings/running-checks.ts';
import { inodeWarning } from '../../../services/agent/host/warnings/space.ts';
import { ThrottlingGauge } from '../../../services/agent/host/warnings/throttling.ts';
import { addExit, crashLoopWarning } from '../../../services/agent/member/crash-loop.ts';
import { until } from '../../support/until.ts';

const MIB = 2 ** 20;
const HOUR_MS = 3_600_000;
const MEMBER = { host: 'a', cluster: 'prod', member: 'm1' };

async function folderWith(files: Record<string, string>) {
  const folder = await mkdtemp(join(tmpdir(), 'quorate-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) await writeFile(join(folder, name), text);
  return folder;
}

test.for([
  ['short waits, however many', 'abcdefghijklmnop', undefined],
  ['one pause of 1.5 s', 'aaaa....', undefined],
  ['two fsyncs of 2 s', 'aaaabbbb', 'slow'],
  ['one wait that goes on', 'aaaaaaaaaaa', 'hung'],
  ['a hang that has ended', 'aaaaaaaaaaa.', 'slow'],
  ['a hang that ended 20 s ago', `aaaaaaaaaaa${'.'.repeat(40)}`, undefined],
])('a disk with %s', ([, samples, verdict]) => {
  const detector = new StallDetector();
  for (const [index, id] of [...samples].entries())
    detector.record(index * 500, { diskWaits: id === '.' ? [] : [{ id, where: 'in fdatasync' }] });
  expect(detector.evidence && (detector.evidence.isHung ? 'hung' : 'slow')).toBe(verdict);
});

test('the threads of a frozen process are no sign of a slow disk', () => {
  const detector = new StallDetector();
  const frozen = { code: 'etcd-unresponsive', message: 'frozen', hint: 'Thaw it.' };
  for (let at = 0; at < 9000; at += 500)
    detector.record(at, { frozen, diskWaits: [{ id: 'a', where: 'here' }] });
  expect(detector).toMatchObject({ frozen, evidence: undefined });
});

test.runIf(process.platform === 'linux')(
  'a sleep in a write is a wait for a disk if it is to a path, and not to a pipe',
  async () => {
    const path = join(await folderWith({}), 'never-read');
    execFileSync('mkfifo', [path]);
    const [toPath, toPipe] = [`exec cat /dev/zero 1<> '${path}'`, 'exec cat /dev/zero'].map((line) => {
      const child = spawn('sh', ['-c', line]);
      onTestFinished(() => void child.kill());
      return child.pid;
    });
    const waits = (pid: number) => sampleProcess('a', pid).diskWaits.map(({ where }) => where);
    await until('the write waits', () => waits(toPath).includes('in write'));
    await until('the other does', async () =>
      /\(cat\) S/.test(await readFile(`/proc/${toPipe}/stat`, 'utf8')),
    );
    expect(waits(toPipe)).toEqual([]);
  },
);

test('two fsyncs of over a second are enough for a warning', () => {
  const fsyncs = (slow: number) =>
    new Map([
      [0.064, 1],
      [1.024, 1],
      [2.048, 1 + slow],
      [Infinity, 1 + slow],
    ]);
  expect([slowBeyond([fsyncs(1)]), slowBeyond([fsyncs(2)])]).toEqual([undefined, 1.024]);
});

test('the rate of progress is that of the last 20 s, and a missed answer restarts the time of answering', () => {
  const gauge = new ProgressGauge();
  for (let second = 0; second <= 60; second++)
    gauge.record(second * 1000, second === 55 ? undefined : Math.max(0, second - 30) * 4);
  expect(gauge.read(60_500)).toEqual({ answeringMs: 4000, entriesPerSecond: 4, idleMs: 500 });
});

describe('a member that exits', () => {
  const after = (...seconds: number[]) => {
    const reason = diagnose('a', [], { signal: 'SIGKILL' }, '/log');
    const exits = seconds.reduce(
      (earlier, second) => addExit(earlier, new Date(second * 1000), reason),
      undefined,
    );
    return (second: number) =>
      crashLoopWarning({ assignment: MEMBER, exits }, new Date(second * 1000))?.message;
  };

  test('twice, or three times in over an hour, is not dying repeatedly', () => {
    expect([after(0, 6)(7), after(0, 2000, 4000)(4001)]).toEqual([undefined, undefined]);
  });

  test('every 6 s is, until it has run for 20 s', () => {
    const at = after(0, 6, 12, 18);
    expect(at(37)).toBe(
      'etcd on a keeps dying: 4 times in 18 seconds, about every 6 seconds. The last time, it was killed by SIGKILL',
    );
    expect(at(38)).toBeUndefined();
  });

  test('every 5 minutes is so in between too', () => {
    expect(after(0, 300, 600)(1100)).toContain('about every 5 minutes');
  });

  test('is forgotten when the clock is set back', () => {
    expect([after(100, 106, 112)(50), after(100, 106, 50)(51)]).toEqual([undefined, undefined]);
  });

  test('once more after it had recovered starts a new count', () => {
    expect(after(0, 6, 12, 100)(101)).toBeUndefined();
  });

  test('is said to be out of memory only if the kernel has killed a process just then', async () => {
    const dir = await folderWith({});
    const context = { options: { host: 'a', dir, etcdDir: dir } };
    const explain = async (signal: string, hasOomKilled: boolean) =>
      (await explainExit(context, MEMBER, { signal }, hasOomKilled)).message;
    expect(await explain('SIGKILL', true)).toContain('out-of-memory killer');
    expect(await explain('SIGKILL', false)).toBe('etcd on a was killed by SIGKILL');
    expect(await explain('SIGTERM', true)).toBe('etcd on a was killed by SIGTERM');
  });

  test.for([
    ['{"level":"fatal","msg":"failed to save","error":"write: read-only file system"}', 'has gone read-only'],
    ['{"level":"warn","msg":"failed to preallocate space when creating ', 'Make room'],
  ])('with %s is told that it %s', ([line, hint]) => {
    expect(diagnose('a', [line], { code: 1 }, '/log').hint).toContain(hint);
  });
});

test.for<[string, number, (ms: number) => number, string | undefined]>([
  ['2 MiB a second', 20_000, (ms) => (ms / 500) * MIB, '15 minutes'],
  ['10 MiB an hour', 7 * HOUR_MS, (ms) => (ms / HOUR_MS) * 10 * MIB, '4 days'],
  ['1 MiB an hour', 7 * HOUR_MS, (ms) => (ms / HOUR_MS) * MIB, undefined],
  ['one bulk load', 20_000, (ms) => (ms > 15_000 ? 600 * MIB : 0), undefined],
  ['growth that has ended', 40_000, (ms) => (Math.min(ms, 25_000) / 500) * MIB, undefined],
])('a quota of 1 GiB under %s', ([, untilMs, size, within]) => {
  const gauge = new GrowthGauge();
  for (let at = 0; at <= untilMs; at += 2000) gauge.record(at, size(at));
  expect(gauge.warning(MEMBER, 1024 * MIB)?.message.split(' within ')[1]).toBe(within);
});

test.for<[string, (ms: number) => number, string | undefined]>([
  ['loses 10 MiB a second', (ms) => (10_000 - ms / 100) * MIB, '15 minutes'],
  ['loses 1 MiB a second', (ms) => (10_000 - ms / 1000) * MIB, undefined],
  ['is filled and emptied', (ms) => (10_000 - (ms % 100_000) / 20) * MIB, undefined],
  ['keeps no count', () => Infinity, undefined],
])('a disk of 10 GB that %s for 200 s', ([, free, within]) => {
  const gauge = new FillingGauge();
  const seen = Array.from({ length: 101 }, (_, n) => gauge.read('a', '/data', free(n * 2000), n * 2000));
  expect(seen.at(-1)?.message.split(' within ')[1]).toBe(within);
});

test.for([
  [0, 1000, 'no inodes'],
  [49, 1000, 'fewer than 100 of its 1000 inodes'],
  [50, 1000, undefined],
  [20_000, 1e7, undefined],
  [Infinity, 0, undefined],
] as const)('with %d of %d inodes free, a disk has %s left', ([files, allFiles, left]) => {
  const warning = inodeWarning('a', '/data', { bytes: MIB, files, allFiles });
  expect(warning?.message).toBe(left && `the disk under /data on a has ${left} left`);
});

test.for([
  {
    'memory.max': `${100 * MIB}\n`,
    'memory.high': 'max\n',
    'memory.stat': `anon ${86 * MIB}\nfile ${14 * MIB}\n`,
  },
  {
    'memory.limit_in_bytes': `${100 * MIB}\n`,
    'memory.stat': `total_cache ${14 * MIB}\ntotal_rss ${86 * MIB}\n`,
  },
])(
  'the memory limit of a control group further up is found, and cached files do not count',
  async (files) => {
    const cgroups = [
      await folderWith({ 'memory.max': 'max\n', 'memory.stat': `anon ${MIB}\n` }),
      await folderWith(files),
    ];
    expect(memoryWarning(MEMBER, cgroups).message).toContain(`${cgroups[1]}, uses 85% of its 100 MiB`);
  },
);

test('a limit on tasks is a warning when it is near', async () => {
  const warning = async (max: string) =>
    tasksWarning('a', [await folderWith({ 'pids.current': '18\n', 'pids.max': max })]);
  expect((await warning('20\n')).message).toContain('90% of its limit of 20 tasks');
  expect([await warning('40\n'), await warning('max\n')]).toEqual([undefined, undefined]);
});

test.for<[string, Record<string, string>, number, RegExp | undefined]>([
  ['most periods', { 'cpu.max': '5000 100000\n' }, 9, /5% of one.* echo max > .*cpu\.max$/],
  [
    'most periods, in version 1',
    { 'cpu.cfs_quota_us': '5000\n', 'cpu.cfs_period_us': '100000\n' },
    9,
    /echo -1 > /,
  ],
  ['few periods', { 'cpu.max': '5000 100000\n' }, 3, undefined],
  ['most periods, at two CPUs', { 'cpu.max': '200000 100000\n' }, 9, undefined],
  ['no period, having no limit', { 'cpu.max': 'max 100000\n' }, 0, undefined],
])('a control group that is paused in %s', async ([, files, pausesPerSecond, text]) => {
  const [folder, gauge] = [await folderWith(files), new ThrottlingGauge()];
  const seen = [];
  for (const seconds of [0, 2, 4, 6, 8]) {
    await writeFile(join(folder, 'cpu.stat'), `nr_throttled ${500 + seconds * pausesPerSecond}\n`);
    const warning = gauge.read('a', [folder], seconds * 1000);
    seen.push(warning && `${warning.message} ${warning.hint}`);
  }
  const late = text && expect.stringMatching(text);
  expect(seen).toEqual([undefined, undefined, undefined, late, late]);
});

test("the kernel's tables are a warning when they are nearly full, and none if they are unknown", () => {
  const files = {
    'sys/fs/file-nr': '1024\t0\t9223372036854775807\n',
    'sys/fs/file-max': '9223372036854775807\n',
    'sys/net/netfilter/nf_conntrack_count': '900\n',
    'sys/net/netfilter/nf_conntrack_max': '1000\n',
  };
  expect(kernelTableWarnings('a', (path) => files[path])).toMatchObject([
    {
      code: 'connections-low',
      hint: expect.stringMatching(/sysctl -w net.netfilter.nf_conntrack_max=4000$/),
    },
  ]);
  expect(kernelTableWarnings('a', () => undefined)).toEqual([]);
});

test('a host check has to fail twice in a row, and is over once it passes', async () => {
  const checks = new RunningChecks();
  const problem = { code: 'name-unresolved', message: 'a cannot resolve a.test', hint: 'Add it.' };
  const seen = [];
  for (const [round, found] of [[problem], [], [problem], [problem], [], []].entries()) {
    const run = Promise.resolve(found);
    seen.push(checks.read(round * 10_000, () => run).length);
    await run;
  }
  expect(seen).toEqual([0, 0, 0, 0, 1, 0]);
});
