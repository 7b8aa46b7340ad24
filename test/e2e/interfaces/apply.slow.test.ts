import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { parse } from 'yaml';
import { processesWith } from '../../../shared/runtime/processes.ts';
import { example, outputOf, shellOn } from '../../support/docs.ts';
import { faultsInFile, faultsOn } from '../../support/schemas.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';

let files = 0;
async function saved(site: Site, content: string | Buffer) {
  const path = join(site.dir, `${files++}.yaml`);
  await writeFile(path, content);
  return path;
}

const apply = async (site: Site, content: string | Buffer, ...flags: string[]) =>
  site.cli('apply', '-f', await saved(site, content), ...flags);

/** The kinds of the operations that have been opened, as `cluster kind`. */
const opened = async (site: Site) =>
  (await site.events()).flatMap((it) => (it.type === 'operation.opened' ? `${it.cluster} ${it.kind}` : []));

const commandLines = async (site: Site, cluster: string) =>
  (await processesWith(` --data-dir=${site.dir}/`))
    .map(({ commandLine }) => commandLine)
    .filter((it) => it.includes(`/${cluster}.`));

test('the manual’s session forms, finds nothing to do, and swaps a host; a bad file changes nothing', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a', 'b', 'c', 'd'], { pairs: 2 });
  const prod = example('docs/operations.md', 'file');
  await writeFile(join(site.dir, 'prod.yaml'), prod);
  const sh = await shellOn(site);
  const output = await outputOf(sh(`set -e; cd ~\n${example('docs/operations.md', 'session')}`));
  expect(output).toMatch(
    /prod does not exist yet.*prod is healthy.*prod is unchanged.*\+ hosts: d\n {2}- hosts: b.*promote d.*remove b.*dry run.*endpoints have changed.*prod is unchanged/s,
  );
  expect(await opened(site)).toEqual(['prod form', 'prod members']);
  const view = await site.quorate.cluster('prod');
  expect((await site.memberList(view.endpoints)).map(({ host }) => host)).toEqual(['a', 'c', 'd']);
  expect(await commandLines(site, 'prod')).toEqual(
    Array(3).fill(expect.stringContaining('--quota-backend-bytes=4294967296')),
  );

  const spec = (await site.cli('status', 'prod', '--spec')).stdout;
  expect(faultsInFile(parse(spec))).toEqual([]);
  expect(parse(spec)).toMatchObject({ witnesses: ['c'], snapshots: { every: '6h', keep: 8, keepDaily: 7 } });
  // A capital M could mean months, and is refused.
  const capitals = spec.toUpperCase().replace('10M', '10m');
  const notepad = Buffer.from(`\ufeff${capitals.replaceAll('\n', '\r\n')}`, 'utf16le');
  const again = JSON.parse((await apply(site, notepad, '--json')).stdout);
  expect(again).toMatchObject({ ok: true, changed: false, done: true, clusters: [{ action: 'none' }] });

  const refusal = async (...bad: string[]) => {
    const good = '{ name: one, hosts: a }';
    const { code, stderr } = await apply(site, [good, ...bad].join('\n--- '));
    expect(code, stderr).toBe(1);
    return stderr.match(/(?<=^error: \S+\.yaml:).*/gm);
  };
  const refusals = await Promise.all([
    refusal('{ name: two, hosts: a, witneses: a }'),
    refusal('{ name: prod, hosts: [a, c, d], version: 3.99 }'),
    refusal('{ name: prod, hosts: [a, c], settings: {} }'),
    refusal(
      '{ name: two, hosts: [a, nobody] }',
      '{ name: three, hosts: b, settings: { snapshot-total: 1, max-wals: 010 } }',
      '{ name: prod, hosts: [a, c, d], tls: off }',
      '{ name: four, hosts: a }',
      `{ name: five, hosts: [c, d], metricsPort: ${site.ports.take()} }`,
    ),
  ]);
  expect(refusals.flat()).toEqual(
    [
      /^2:28: unknown key "witneses".*"witnesses"/,
      /^2:37: prod: .*3\.99/,
      /^2:34: prod: .*could spare no member/,
      /^2:18: two: no agent has registered as nobody/,
      /^3:42: unknown setting.*"snapshot-count"/,
      /^3:61: settings.max-wals: "010" is not/,
      /^4:37: prod: .*tls is on, and the file says off/,
      /^5:19: four: the ports .* of a are too few for prod, one and four/,
      /^6:34: five: the metrics port .* also that of five on c/,
    ].map((cause) => expect.stringMatching(cause)),
  );
  expect(await opened(site)).toEqual(['prod form', 'prod members']);

  await outputOf({ exited: apply(site, example('docs/cli.md', 'fleet')) });
  const clusters = await site.quorate.clusters();
  expect(clusters.map(({ name, hosts }) => `${name}: ${hosts}`)).toEqual([
    '9054: d',
    'prod: a,c,d',
    'staging: a,b,c',
  ]);

  const events = await site.events('prod');
  const formed = events.find(({ type }) => type === 'operation.done');
  const then = await site.cli('status', 'prod', '--at', `${formed.seq}`);
  expect(then.stdout).toMatch(new RegExp(`^prod as it was after event ${formed.seq}.*\nb +- +voter`, 's'));
  const thenSpec = await site.cli('status', 'prod', '--at', formed.at, '--spec', '--json');
  expect(JSON.parse(thenSpec.stdout).hosts).toEqual(['a', 'b', 'c']);

  const replies = {
    'quorate.query.clusters': clusters,
    'quorate.query.hosts': await site.quorate.hosts(),
    'quorate.query.cluster.prod': await site.quorate.clusterAt('prod', formed.seq),
    [`quorate.query.operation.${formed.operation}`]: await site.quorate.operation(formed.operation),
  };
  for (const [subject, data] of Object.entries(replies))
    expect(faultsOn(subject, { ok: true, data }, 'reply')).toEqual([]);
});

test('settings wait for a slow join, applying again follows it, and a bad setting stops at one cluster', async ({
  site,
}) => {
  await site.startServer();
  const slow = await site.gatedEtcd('c');
  await Promise.all([
    site.startAgents(['a', 'b'], { pairs: 2 }),
    site.startAgents(['c'], { etcdBin: slow.path }),
  ]);
  await site.form('prod', ['a', 'b'], { set: { 'snapshot-count': 5000, 'max-txn-ops': 200 } });
  const file = await saved(site, 'name: prod\nhosts: a, b, c\nsettings: { snapshot-count: 0x1000 }');

  const first = await site.cli('apply', '-f', file, '--no-wait', '--json');
  expect(first.code, first.stderr).toBe(3);
  const { operations, unsent } = JSON.parse(first.stdout).clusters[0];
  expect(unsent).toEqual(['restart']);
  const second = await site.cli('apply', '-f', file, '--timeout', '1s');
  expect(second.code, second.stderr).toBe(3);
  expect(second.stdout).toContain(`under way: members ${operations[0]}`);
  expect(second.stderr).toMatch(
    /still in progress after 1s.*Not started, until you apply again: "restart" of prod/,
  );

  const both = [0, 1].map(() => site.launch(['apply', '-f', file]));
  await Promise.all(both.map((child) => child.printed('under way')));
  await slow.open();
  await Promise.all(both.map(outputOf));
  expect(await opened(site)).toEqual(['prod form', 'prod members', 'prod restart']);
  const lines = await commandLines(site, 'prod');
  expect(lines).toEqual(Array(3).fill(expect.stringContaining('--snapshot-count=0x1000')));
  expect(lines.join()).not.toContain('max-txn-ops');

  await site.form('next', ['a']);
  const bad =
    'x-bad: &bad { election-timeout: 1 }\nclusters:\n  prod: { hosts: [a, b, c], settings: *bad }\n  next: { hosts: a, settings: *bad }';
  const failed = await apply(site, bad, '--allow-downtime');
  expect(failed.code, failed.stderr).toBe(1);
  expect(failed.stderr).toMatch(/election-timeout.*Not started, until you apply again: "restart" of next/s);
  expect(await opened(site)).not.toContain('next restart');
  expect((await site.cli('apply', '-f', file)).stdout).toContain('prod is unchanged');
});
