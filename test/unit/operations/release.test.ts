import { execFileSync } from 'node:child_process';
import { mkdir, mkdtemp, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { buildEtcdConfig } from '../../../services/cli/release/config.ts';
import { checkWritable, readWrittenFiles, writeReleaseFolder } from '../../../services/cli/release/folder.ts';
import { renderSwitchScript, renderUnit } from '../../../services/cli/release/service.ts';
import { parseFlags } from '../../../shared/etcd/flags.ts';
import { awkwardText, forAll } from '../../support/property.ts';

const read = (flags: Record<string, string>) =>
  parse(buildEtcdConfig(flags).text, { version: '1.1', intAsBigInt: true });

test.for([
  ['name', 'no', 'no'],
  ['name', '010', '010'],
  ['auto-compaction-retention', '1', '1'],
  [
    'listen-peer-urls',
    'https://[::1]:2380,https://10.0.0.1:2380',
    'https://[::1]:2380,https://10.0.0.1:2380',
  ],
  ['snapshot-count', '010', 8n],
  ['snapshot-count', '0x10', 16n],
  ['quota-backend-bytes', '-1', -1n],
  ['quota-backend-bytes', '9_007_199_254_740_993', 9_007_199_254_740_993n],
  ['pre-vote', 'F', false],
  ['enable-grpc-gateway', '0', false],
  ['grpc-keepalive-interval', '1h30m', 5_400_000_000_000n],
  ['experimental-corrupt-check-time', '1.5s20µs', 1_500_020_000n],
  ['backend-batch-interval', '0', 0n],
  ['cipher-suites', 'A,B', ['A', 'B']],
] as const)('--%s=%s has its type in the file', ([flag, text, value]) => {
  expect(read({ [flag]: text })[flag]).toEqual(value);
});

test('any text stays the value of its own key', () => {
  forAll(awkwardText, (text) => {
    const flags = parseFlags([`--auth-token=${text}`, `--unheard-of=${text}`]);
    expect(read(flags)).toEqual({ ...read({}), 'auth-token': text });
    expect(buildEtcdConfig(flags).text).toMatch(/^[ -~\n]*$/);
  });
});

test('a flag that the file cannot hold is named, never dropped or guessed at', () => {
  const flags = {
    'raft-read-timeout': '9s',
    'snapshot-count': 'many',
    'grpc-keepalive-timeout': '5',
    constructor: 'x',
  };
  expect(buildEtcdConfig(flags).leftOut).toEqual(
    Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`),
  );
  expect(read(flags)).toEqual(read({}));
});

test('what a host says of itself stays text in its unit and its script', () => {
  const member = (text: string) => ({
    binary: text,
    dataDir: `/${text}`,
    user: text,
    version: '3.5.16',
    args: [],
  });
  const keysOf = (unit: string) => unit.split('\n').map((line) => line.split('=')[0]);
  forAll(awkwardText, (text) => {
    const unit = renderUnit('prod', member(text));
    expect(keysOf(unit)).toEqual(keysOf(renderUnit('prod', member('x'))));
    expect(unit.replaceAll('%%', '')).not.toContain('%');
  });
  forAll(
    fc.string({ unit: fc.constantFrom(...'a \'"\\$`;\n%') }),
    (text) => {
      const [assignments] = renderSwitchScript('prod', member(text), []).split('\nhome=');
      expect(execFileSync('sh', ['-c', `${assignments}\nprintf %s "$data"`], { encoding: 'utf8' })).toBe(
        `/${text}`,
      );
    },
    20,
  );
});

async function newFolder() {
  const parent = await mkdtemp(join(tmpdir(), 'quorate-'));
  onTestFinished(() => rm(parent, { recursive: true }));
  return join(parent, 'out');
}
const prod = { name: 'prod', incarnation: 'one' };
const papers = (text: string) => async () => ({
  exportSeq: 7,
  files: { 'ca/key': text, 'README.md': text },
});

test('a folder that was cut short is finished, and one that is finished is never written again', async () => {
  const out = await newFolder();
  // The second file cannot be written while the first is in its way.
  const failing = async () => ({ exportSeq: 3, files: { 'ca/key': 'first', 'ca/key/x': '' } });
  await expect(writeReleaseFolder(out, prod, failing)).rejects.toThrow();
  expect(await readWrittenFiles(out, prod)).toBeUndefined();

  const written = await writeReleaseFolder(out, prod, papers('second'));
  expect(await writeReleaseFolder(out, prod, papers('third'))).toEqual(written);
  expect(await readWrittenFiles(out, { name: 'prod' })).toEqual({
    exportSeq: 7,
    files: ['ca/key', 'README.md'],
  });
  expect(await readFile(join(out, 'ca/key'), 'utf8')).toBe('second');
  for (const name of ['', ...(await readdir(out, { recursive: true }))])
    expect((await stat(join(out, name))).mode & 0o077, name).toBe(0);
});

test('a folder with anything else in it is refused', async () => {
  const out = await newFolder();
  await mkdir(out);
  await writeFile(join(out, 'README.md'), 'mine');
  await expect(readWrittenFiles(out, prod)).rejects.toThrow('is not empty');
  await expect(readWrittenFiles(join(out, 'README.md'), prod)).rejects.toThrow('is no folder');

  await rm(out, { recursive: true });
  await writeReleaseFolder(out, prod, papers(''));
  await expect(readWrittenFiles(out, { name: 'other' })).rejects.toThrow('holds the files of prod');
  await expect(readWrittenFiles(out, { ...prod, incarnation: 'two' })).rejects.toThrow('of an earlier prod');
  await rm(join(out, 'ca/key'));
  await expect(readWrittenFiles(out, prod)).rejects.toThrow('has lost ca/key');
});

test.skipIf(process.getuid() === 0)('a folder that could not be made is refused beforehand', async () => {
  const parent = await newFolder();
  await checkWritable(join(parent, 'a/b'));
  await mkdir(parent, { mode: 0o500 });
  await expect(checkWritable(join(parent, 'a/b'))).rejects.toMatchObject({ code: 'file-unwritable' });
});
