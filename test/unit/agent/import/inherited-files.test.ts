import { mkdtemp, rm, utimes, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { agentPaths } from '../../../../services/agent/host/options.ts';
import { InheritedFiles } from '../../../../services/agent/import/inherited-files.ts';

const daysAgo = (days) => new Date(Date.now() - days * 86_400_000);

async function write(path, text, modifiedAt) {
  await writeFile(path, text);
  await utimes(path, modifiedAt, modifiedAt);
}

/** Imports a member whose only TLS file is a CA, and has that copied. */
async function importWithCa(text, modifiedAt) {
  const dir = await mkdtemp(join(tmpdir(), 'quorate-'));
  onTestFinished(() => rm(dir, { recursive: true }));
  const original = join(dir, 'ca.crt');
  const imported = { id: 'i', hosts: { a: { tlsFiles: { 'trusted-ca-file': original } } } };
  const paths = agentPaths({ dir });
  const files = new InheritedFiles(paths);
  const read = async () =>
    (await files.read({ cluster: 'prod', host: 'a', member: 'm', spec: { imported } }))['trusted-ca-file'];
  await write(original, text, modifiedAt);
  expect(await read()).toBe(text);
  return { original, copy: join(paths.inheritedTls('prod', imported), 'client-ca.crt'), read };
}

test('a copy follows a renewal that was made before the import, and installed with its time kept', async () => {
  const { original, read } = await importWithCa('first', daysAgo(300));
  await write(original, 'renewed', daysAgo(2));
  expect(await read()).toBe('renewed');
});

test('a file that was copied while it was being written is copied again', async () => {
  const modifiedAt = daysAgo(1);
  const { original, read } = await importWithCa('wh', modifiedAt);
  await write(original, 'whole', modifiedAt);
  expect(await read()).toBe('whole');
});

test('a copy that an operator has replaced stays until the original is renewed', async () => {
  const { original, copy, read } = await importWithCa('first', daysAgo(300));
  await write(copy, 'own', daysAgo(2));
  expect(await read()).toBe('own');
  await write(original, 'renewed', daysAgo(1));
  expect(await read()).toBe('renewed');
});

test('a copy follows an original that is put back after a bad renewal', async () => {
  const { original, read } = await importWithCa('first', daysAgo(300));
  await write(original, 'bad', daysAgo(1));
  expect(await read()).toBe('bad');
  await write(original, 'first', daysAgo(300));
  expect(await read()).toBe('first');
});
