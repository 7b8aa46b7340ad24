import { appendFileSync } from 'node:fs';
import { appendFile, mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { LOG_CAP_BYTES, trimLog } from '../../../../services/agent/etcd/log.ts';
import { readMemberLog } from '../../../../services/agent/host/member-logs.ts';
import { AgentLogPage } from '../../../../shared/contracts/etcd-log.ts';
import { LIMITS } from '../../../../shared/contracts/limits.ts';
import { systemClock } from '../../../../shared/runtime/clock.ts';
import { newFolder } from '../../../support/folder.ts';

const numbered = (from: number, count: number) =>
  Array.from({ length: count }, (_, index) => `${from + index} `.padEnd(1023, 'x'));
const text = (lines: string[]) => lines.map((line) => `${line}\n`).join('');
const CAP_LINES = LOG_CAP_BYTES / 1024;
const numbers = (lines: string[]) => lines.map((line) => Number.parseInt(line, 10));

/** A reader of the logs of the members `m1` and `m2`, whose holds end at once unless another clock is given. */
async function newReader(clock = { ...systemClock, after: (_, fire) => systemClock.after(0, fire) }) {
  const dir = await newFolder();
  await mkdir(join(dir, 'logs'));
  const pathOf = (member: string) => join(dir, 'logs', `prod.${member}.log`);
  let after: string;
  const ask = (request = {}) =>
    readMemberLog(
      { host: 'a', dir, etcdDir: dir },
      { cluster: 'prod', members: ['m1', 'm2'], lines: 'all', follow: false, after, ...request },
      { clock, log: { debug: () => undefined } },
    );
  async function read(request = {}) {
    const pages: AgentLogPage[] = [];
    do {
      pages.push(AgentLogPage.parse(await ask(request)));
      after = pages.at(-1).next;
    } while (pages.at(-1).more);
    return { pages, lines: pages.flatMap(({ lines }) => lines), gap: pages.some(({ gap }) => gap) };
  }
  return { log: pathOf('m1'), pathOf, ask, read };
}

test.for([
  [0, ''],
  [1, 'e'],
  [2, 'de'],
  [3, 'cde'],
  [5, 'abcde'],
  [6, 'abcde'],
  ['all', 'abcde'],
] as const)('the last %s lines reach back into the trimmed log', async ([lines, expected]) => {
  const { log, read } = await newReader();
  await writeFile(`${log}.1`, 'a\nb\nc\n');
  await writeFile(log, 'd\ne');
  expect((await read({ lines })).lines).toEqual([...expected]);
});

test('the last lines are counted across pages', async () => {
  const { log, read } = await newReader();
  await writeFile(log, text(numbered(0, 1000)));
  expect(numbers((await read({ lines: 384 })).lines)).toEqual(numbers(numbered(616, 384)));
});

test('a follower gets a line only once it is finished', async () => {
  const { log, read } = await newReader();
  await writeFile(log, 'one\ntw');
  expect((await read({ follow: true })).lines).toEqual(['one']);
  await appendFile(log, 'o\n');
  expect((await read({ follow: true })).lines).toEqual(['two']);
});

test('a held follower is answered when etcd writes', async () => {
  const clock = { ...systemClock, after: () => () => undefined };
  const { log, read } = await newReader(clock);
  await writeFile(log, 'one\n');
  await read();
  clock.after = () => {
    appendFileSync(log, 'two\n');
    return () => undefined;
  };
  expect((await read({ follow: true })).lines).toEqual(['two']);
});

test.for([
  { unread: 0, over: 0 },
  { unread: 0, over: 300 },
  { unread: 500, over: 300 },
])('a follower misses and repeats nothing across trims, with %o', async ({ unread, over }) => {
  const { log, read } = await newReader();
  const seen: number[] = [];
  let written = 0;
  async function write(count: number) {
    await appendFile(log, text(numbered(written, count)));
    written += count;
  }
  const catchUp = async () => seen.push(...numbers((await read({ follow: true })).lines));
  for (const _ of [1, 2]) {
    await write(CAP_LINES + over - unread);
    await catchUp();
    await write(unread);
    await trimLog(log);
    await catchUp();
  }
  await write(3);
  await catchUp();
  expect(seen).toEqual([...Array(written).keys()]);
});

test('what etcd writes during a trim is kept', async () => {
  const { log, read } = await newReader();
  await writeFile(log, text(numbered(0, CAP_LINES)));
  await read({ lines: 0 });
  let [written, isTrimmed] = [CAP_LINES, false];
  const trimmed = trimLog(log).then(() => {
    isTrimmed = true;
  });
  while (!isTrimmed && written < CAP_LINES + 500) {
    appendFileSync(log, text(numbered(written++, 1)));
    await new Promise(setImmediate);
  }
  await trimmed;
  expect(numbers((await read()).lines)).toEqual(numbers(numbered(CAP_LINES, written - CAP_LINES)));
});

test('a position that is gone is reported once, and repeats no line', async () => {
  const { log, read } = await newReader();
  await writeFile(`${log}.1`, 'old\n');
  await writeFile(log, 'one\n');
  await read();
  await writeFile(log, 'another\n');
  expect(await read()).toMatchObject({ lines: ['another'], gap: true });
  await rm(log);
  expect(await read({ follow: true })).toMatchObject({ lines: [], gap: true });
  expect(await read({ follow: true })).toMatchObject({ lines: [], gap: false });
});

test('a page fits into a message, whatever the log holds', async () => {
  const { log, read } = await newReader();
  await writeFile(log, Buffer.alloc(2.5 * LIMITS.logPageBytes));
  const { pages, lines } = await read();
  expect(lines.join('')).toHaveLength(2.5 * LIMITS.logPageBytes);
  expect(Math.max(...pages.map((page) => JSON.stringify(page).length))).toBeLessThan(1024 ** 2);
});

test('a follower finishes the log of a member, and goes on with that of its successor', async () => {
  const { log, pathOf, read, ask } = await newReader();
  expect(await ask()).toMatchObject({ error: { code: 'no-etcd-log' } });
  await writeFile(log, 'one\n');
  await read({ follow: true });
  await appendFile(log, 'last');
  await writeFile(pathOf('m2'), 'new\n');
  expect((await read({ follow: true })).pages).toMatchObject([
    { member: 'm1', lines: ['last'] },
    { member: 'm2', lines: ['new'] },
  ]);
  expect(await ask({ after: undefined })).toMatchObject({ member: 'm2', lines: ['new'] });
});
