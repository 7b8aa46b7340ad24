import { Command } from 'commander';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { agent } from '../../../services/cli/commands/agent.ts';
import { server } from '../../../services/cli/commands/server.ts';
import { withEnvVariables } from '../../../services/cli/env-variables.ts';
import { createLogger } from '../../../shared/service/logger.ts';

afterEach(() => {
  vi.unstubAllEnvs();
  vi.unstubAllGlobals();
});

const SERVICES = { server, agent };

function serviceOf(name: string) {
  const program = new Command().exitOverride();
  SERVICES[name](program);
  return withEnvVariables(program).commands[0];
}

/** The flags that a command would run with. */
function flagsOf(name: string, args: string[], env = {}) {
  vi.unstubAllEnvs();
  for (const key of Object.keys(process.env)) if (key.startsWith('QUORATE_')) vi.stubEnv(key, undefined);
  for (const [key, value] of Object.entries(env)) vi.stubEnv(key, value);
  const service = serviceOf(name).configureOutput({ writeErr: Boolean });
  for (const command of [service, ...service.commands]) command.action(Boolean);
  return service.parent.parse([name, ...args], { from: 'user' }) && service.opts();
}

const CANDIDATES = ['one', 'two', '3000-3001', '3002-3003', '1', '3', 's3://one', 's3://two'];

function accepts(option, text: string) {
  try {
    option.parseArg?.(text, undefined);
    return true;
  } catch {
    return false;
  }
}

describe.each(['server', 'agent'])('%s', (name) => {
  const options = serviceOf(name).options.map((option) => [option.long, option]);

  test.each(options)('%s has a variable that does the same', (flag, option) => {
    const variable = `QUORATE_${flag.slice(2).toUpperCase().replaceAll('-', '_')}`;
    const flags = (args: string[], value?: string) =>
      flagsOf(name, args, { QUORATE_DIR: 'folder', [variable]: value });
    expect(serviceOf(name).helpInformation()).toMatch(new RegExp(`env:\\s+${variable}\\)`));
    if (flag !== '--dir') expect(flags([], '')).toEqual(flags([]));

    if (!option.required) {
      for (const on of ['true', '1', 'YES']) expect(flags([], on)).toEqual(flags([flag]));
      for (const off of ['false', '0', 'off'])
        expect(flags([], off)[option.attributeName()]).toBe(option.negate);
      expect(flags([flag], 'false')).toEqual(flags([flag]));
      expect(() => flags([], 'maybe')).toThrow(`${variable}="maybe" is invalid. Give true or false.`);
      return;
    }
    const [one, other = one] = option.argChoices ?? CANDIDATES.filter((text) => accepts(option, text));
    expect(one, 'add a value for this flag to CANDIDATES').toBeDefined();
    expect(flags([], one)).toEqual(flags([flag, one]));
    expect(flags([flag, one], other)).toEqual(flags([flag, one]));
    if (Array.isArray(flags([flag, one])[option.attributeName()]))
      expect(flags([], `${one}, ${other},`)).toEqual(flags([flag, one, flag, other]));
    if (accepts(option, 'a, b?')) {
      if (!option.parseArg) expect(flags([], 'a, b?')[option.attributeName()]).toBe('a, b?');
      return;
    }
    expect(() => flags([], 'a, b?')).toThrow(`${variable}="a, b?" is invalid. `);
    expect(flags([flag, one], 'a, b?')).toEqual(flags([flag, one]));
  });
});

test('a required flag that is missing, or whose variable is empty, is asked for under both names', () => {
  for (const env of [{}, { QUORATE_DIR: '' }])
    expect(() => flagsOf('server', [], env)).toThrow(/--dir.*QUORATE_DIR/);
});

test.each(['status', 'stop'])(
  'agent %s takes QUORATE_DIR, and minds no variable that it has no use for',
  (verb) => {
    expect(flagsOf('agent', [verb], { QUORATE_DIR: 'folder', QUORATE_PORTS: 'nonsense' }).dir).toBe('folder');
  },
);

test('QUORATE_LOG_LEVEL is a level, or empty', () => {
  const levelAt = (text: string) => vi.stubEnv('QUORATE_LOG_LEVEL', text) && createLogger({}).level;
  expect(['', 'debug', 'WARN'].map(levelAt)).toEqual(['info', 'debug', 'warn']);
  expect(() => levelAt('loud')).toThrow('QUORATE_LOG_LEVEL="loud" is invalid');
});

test('on a terminal the log is lines to read, with nothing in them that it would act on', () => {
  const write = vi.fn();
  const env = { NO_COLOR: '1' };
  vi.stubGlobal(
    'process',
    Object.create(process, { stderr: { value: { isTTY: true, write } }, env: { value: env } }),
  );
  createLogger({}).warn({ service: 'agent', cluster: 'prod', host: 'a', hint: 'Mount it.' }, 'gone\u001b[2J');
  expect(write.mock.calls).toEqual([
    [expect.stringMatching(/^[\d:.]{12} warn {2}agent prod\/a: gone\\u001b\[2J\n {2}Mount it\.\n$/)],
  ]);
});
