import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { explainSystemError } from '../../../services/cli/output/system-error.ts';

async function newFile() {
  const folder = await mkdtemp(join(tmpdir(), 'quorate-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const file = join(folder, 'file');
  await writeFile(file, '');
  return file;
}

test.for([
  ['made', (file) => mkdir(file, { recursive: true })],
  ['listed', (file) => readdir(file)],
  ['passed through', (file) => readFile(join(file, 'a/b'))],
])('a file is named when it is %s as a folder', async ([, use]) => {
  const file = await newFile();
  expect(await use(file).catch(explainSystemError)).toMatchObject({
    code: 'file-in-the-way',
    message: `${file} is a file, where a folder is needed`,
  });
});

test('any other error keeps its own words', async () => {
  const error = await writeFile(await newFile(), '', { flag: 'wx' }).catch((it) => it);
  expect(explainSystemError(error)).toEqual({ code: 'failed', message: error.message, hint: '' });
  expect(explainSystemError('text')).toEqual({ code: 'failed', message: 'text', hint: '' });
});
