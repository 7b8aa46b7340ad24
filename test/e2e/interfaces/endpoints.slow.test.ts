import { existsSync } from 'node:fs';
import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { cliJson } from '../../support/certificates.ts';
import { formWhole } from '../../support/health.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

test('the endpoints are written and a command is run once for each change, and again until it succeeds', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a', 'b']);
  const [first] = (await formWhole(site, 'prod', ['a'])).endpoints;
  const [out, runs, broken] = ['endpoints', 'runs', 'broken'].map((name) => join(site.dir, name));
  const exec = `[ ! -e '${broken}' ] || { echo not now >&2; exit 7; }; echo "$QUORATE_ENDPOINTS" >>'${runs}'`;
  const args = ['endpoints', 'prod', '--out', out, '--exec', exec];
  const readRuns = async () => (await readFile(runs, 'utf8')).trim().split('\n');

  for (const unfit of [site.dir, join(site.dir, 'missing', 'endpoints')])
    expect((await site.cli('endpoints', 'prod', '--out', unfit)).stderr).toContain(
      `cannot keep the endpoints in ${unfit}`,
    );

  // The file is written although the command fails, and the next call still owes the command.
  await writeFile(broken, '');
  expect(await site.cli(...args)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('exited 7: not now'),
  });
  expect(await readFile(out, 'utf8')).toBe(`${first}\n`);
  await rm(broken);
  expect([(await cliJson(site, ...args)).changed, (await cliJson(site, ...args)).changed]).toEqual([
    true,
    false,
  ]);

  const watching = site.launch([...args, '--watch']);
  await watching.printed(first);
  await site.services.get('server').stop('SIGTERM');
  await site.startServer();
  await writeFile(broken, '');
  const { endpoints } = await until('b is added', () => cliJson(site, 'add', 'prod', 'b'));
  await watching.printed('exited 7');
  await rm(broken);
  await until('the command has succeeded', () => !existsSync(`${out}.pending`));

  expect(await readRuns()).toEqual([first, endpoints.join()]);
  expect(await readFile(out, 'utf8')).toBe(`${endpoints.join()}\n`);
  expect(await watching.stop('SIGINT')).toMatchObject({ code: 0, stdout: `${first}\n${endpoints.join()}\n` });
});
