import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { ClusterKeys, NESTED_KEYS } from '../../../shared/apply/cluster-file.ts';
import { example } from '../../support/docs.ts';
import { asyncApi, faultsInFile, faultsOn } from '../../support/schemas.ts';
import { PUBLISHED } from '../../tools/reference/published.ts';

const read = (path: string) => readFileSync(path, 'utf8');

test.for(Object.keys(PUBLISHED))('%s is what the contracts say now', (path) => {
  expect(read(path) === PUBLISHED[path], 'it is stale: run "npm run reference"').toBe(true);
});

test('the file’s schema takes the manual’s examples, and catches slips', () => {
  const fleet = example('docs/cli.md', 'fleet').replace('defaults:', 'x-defaults:');
  for (const text of [example('docs/operations.md', 'file'), fleet, '[{ name: 9054, hosts: [010, true] }]']) {
    for (const version of ['1.1', '1.2'])
      expect(faultsInFile(parse(text, { version, merge: true }))).toEqual([]);
  }
  for (const slip of [
    { hots: 'a' },
    { name: 'a b' },
    { name: undefined },
    { v: 2 },
    { tls: 'maybe' },
    { snapshots: { every: 'often' } },
  ])
    expect(faultsInFile({ name: 'x', hosts: 'a', ...slip })).not.toEqual([]);
});

test('the manual has every key of the file', () => {
  const keys = [Object.keys(ClusterKeys.shape), ...NESTED_KEYS.values()].flat();
  expect(keys.filter((key) => !read('docs/cli.md').includes(`\`${key}\``))).toEqual([]);
});

test('every subject in the NATS page’s table is described', () => {
  const table = read('docs/nats.md')
    .split('## Subjects')[1]
    .match(/^\| .*? \|/gm)
    .join('');
  const documented = [...table.matchAll(/`(quorate\..+?)`/g)].map(([, subject]) => subject);
  const addresses = Object.values(asyncApi.channels).map(({ address }) => address);
  const described = (subject: string) =>
    addresses.some((it) => new RegExp(`^${subject.replace(/<\w+>/g, '[^.]+')}$`).test(it));
  expect(documented.length).toBeGreaterThan(10);
  expect(documented.filter((subject) => !described(subject))).toEqual([]);
});

test('the description takes every message of the recorded logs', () => {
  const lines = readdirSync('test/fixtures').flatMap((set) =>
    read(`test/fixtures/${set}/log.jsonl`).trim().split('\n'),
  );
  expect(lines).not.toEqual([]);
  for (const { subject, body } of lines.map((line) => JSON.parse(line)))
    expect(faultsOn(subject, typeof body === 'string' ? JSON.parse(body) : body), subject).toEqual([]);
});

test('the description takes good commands and the manual’s reply, and refuses bad ones', () => {
  const form = (body: object) => faultsOn('quorate.cmd.prod.form', body);
  expect(form({ hosts: ['a', 'B'], tls: 'off', set: { a: 1 }, snapshots: { keep: 2 } })).toEqual([]);
  for (const body of [
    { size: 0 },
    { hosts: 'a' },
    { hosts: [1] },
    { hosts: ['a.b'] },
    { hosts: ['a'], host: 'a' },
  ])
    expect(form(body)).not.toEqual([]);
  const reply = JSON.parse(/^\{ "ok": true, "changed".*/m.exec(read('docs/nats.md'))[0]);
  expect(faultsOn('quorate.cmd.prod.form', reply, 'reply')).toEqual([]);
  expect(faultsOn('quorate.cmd.prod.form', { ok: false }, 'reply')).not.toEqual([]);
});
