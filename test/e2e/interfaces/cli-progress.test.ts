import { spawnSync } from 'node:child_process';
import { stripVTControlCharacters } from 'node:util';
import { expect } from 'vitest';
import { shellQuote } from '../../../shared/terminal/print.ts';
import { testOnSharedSite } from '../../support/shared-site.ts';
import { CLI, type Site } from '../../support/site.ts';
import { until } from '../../support/until.ts';

const ESC = '\x1b';
const CURSOR_UP = `${ESC}[1A`;
const COLOR = new RegExp(`${ESC}\\[[\\d;]*m`);
const FORM = ['form', 'prod', '--hosts', 'a,b', '--witness', 'b'];

const NO_SCRIPT = 'a terminal is made with the script of util-linux, which is not installed';
const hasScript = spawnSync('script', ['--version'], { encoding: 'utf8' }).stdout?.includes('util-linux');

/** While it is shut, `b` stays at `accepted`. */
let gate: Awaited<ReturnType<Site['gatedEtcd']>>;

const test = testOnSharedSite(async (site) => {
  gate = await site.gatedEtcd('b');
  await site.startServer();
  await Promise.all([site.startAgents(['a']), site.startAgents(['b'], { etcdBin: gate.path })]);
});

function onTerminal(site, env, columns = 120) {
  const command = [process.execPath, CLI, ...FORM].map(shellQuote).join(' ');
  const script = `stty rows ${columns && 40} cols ${columns}; exec ${command}`;
  return site.spawn(['script', '--quiet', '--return', '--command', script, '/dev/null'], {
    TERM: 'xterm',
    ...env,
  });
}

/** What is on the screen since it was last redrawn. */
const lastFrame = ({ stdout }) =>
  stripVTControlCharacters(stdout.split(CURSOR_UP).at(-1)).replaceAll('\r', '');

test('in a pipe, form prints a plain line for each stage as it is reached', async ({ site }) => {
  await gate.shut();
  const form = site.launch(FORM, { TERM: 'xterm' });
  await form.printed('a: started\n');
  await form.printed('waiting: etcd on b is starting');
  expect(form.stdout).toBe('');

  await gate.open();
  const { code, stdout, stderr } = await form.exited;
  expect(code).toBe(0);
  for (const host of ['a', 'b']) {
    const lines = stderr.split('\n').filter((line) => line.startsWith(`${host}: `));
    expect(lines).toEqual([`${host}: accepted`, `${host}: started`, `${host}: voter`]);
  }
  expect(stdout + stderr).not.toContain(ESC);
});

test('on a terminal, form redraws a table, in colour unless NO_COLOR is set', async ({ site, skip }) => {
  skip(!hasScript, NO_SCRIPT);
  await gate.shut();
  const forms = [onTerminal(site, {}), onTerminal(site, { NO_COLOR: '1' })];
  for (const form of forms) {
    await until('the table shows where each member is', () => {
      expect(lastFrame(form)).toMatch(/^ a +started\n b +accepted +witness$/m);
      return true;
    });
  }

  await gate.open();
  for (const form of forms) {
    expect(await form.exited).toMatchObject({ code: 0, stdout: expect.stringContaining(CURSOR_UP) });
    expect(lastFrame(form)).toMatch(/^form prod: done .*\n a +voter\n b +voter +witness\n/);
    expect(lastFrame(form).trimEnd().split('\n').at(-1)).toBe(
      `Endpoints: https://127.0.0.1:${site.firstPort('a')}`,
    );
  }
  expect(forms[0].stdout).toMatch(COLOR);
  expect(forms[1].stdout).not.toMatch(COLOR);
});

// Containers and CI jobs often have one, and no table fits on it.
test('a terminal that reports no size gets the plain lines', async ({ site, skip }) => {
  skip(!hasScript, NO_SCRIPT);
  await gate.open();
  const { code, stdout } = await onTerminal(site, {}, 0).exited;
  expect(code).toBe(0);
  expect(stdout).toContain('b: voter');
});
