import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { runTool, tools } from '../support/client-tools.ts';

const PYTHON_FOLDERS = ['shared/python', 'test/clients/python'];
const python = (...args: string[]) => runTool([tools.python, '-m', ...args]);

test.for(['shared/go', 'test/clients/go'])(
  '%s passes gofmt, go vet and staticcheck, and is tidy',
  async (folder) => {
    for (const argv of [
      ['gofmt', '-d', '.'],
      ['go', 'vet', './...'],
      [tools.staticcheck, './...'],
    ])
      expect(await runTool(argv, folder)).toBe('');
    // It also prints what it downloads, and exits 1 if anything differs.
    await runTool(['go', 'mod', 'tidy', '-diff'], folder);
  },
);

test('the Go client passes its own tests', async () => {
  expect(await runTool(['go', 'test', '-count=1', '.'], 'shared/go')).toMatch(/^ok\s+quorate/m);
});

test('the Python code passes ruff', async () => {
  expect(await python('ruff', 'check', ...PYTHON_FOLDERS)).toContain('All checks passed');
  expect(await python('ruff', 'format', '--diff', ...PYTHON_FOLDERS)).toContain('already formatted');
});

test('the Python code passes mypy --strict', async () => {
  const folders = ['shared/python/src', 'shared/python/tests', 'test/clients/python'];
  expect(await python('mypy', '--strict', ...folders)).toContain('Success');
});

test('the installed Python client passes its own tests', async () => {
  expect(await python('unittest', 'discover', 'shared/python/tests')).toMatch(/Ran [1-9]\d* tests.*\nOK\n/s);
});

test('the Python package has the version of the release', () => {
  expect(readFileSync('shared/python/pyproject.toml', 'utf8')).toContain(
    `\nversion = "${manifest.version}"\n`,
  );
});
