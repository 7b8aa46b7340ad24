import { execFileSync } from 'node:child_process';
import { Command } from 'commander';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { restoredLine } from '../../../services/cli/commands/restore.ts';
import { commaList, timeoutOption, wholeNumber } from '../../../services/cli/flags.ts';
import { endpointLines } from '../../../services/cli/output/wording.ts';
import { createProgram, moveCommandFirst } from '../../../services/cli/program.ts';
import { hostPort } from '../../../shared/contracts/address.ts';
import { ListenAddress } from '../../../shared/contracts/listen.ts';
import { escapeControls, jsonLine, shellQuote, table } from '../../../shared/terminal/print.ts';
import { MaintenanceScene, snapshotNamed } from '../../support/maintenance-scene.ts';
import { awkwardText, forAll } from '../../support/property.ts';

describe('terminal output', () => {
  test('endpoints are said to have changed only if there were some before', () => {
    const { view } = MaintenanceScene.formed('ab');
    const [first] = view.endpoints;
    const since = (endpoints: string[]) => endpointLines({ ...view, endpoints }, view, false);
    expect(since(view.endpoints.toReversed())).toEqual([]);
    expect(since([first]).slice(1)).toEqual([`  was: ${first}`, `  now: ${view.endpoints}`]);
    expect(since([])).toEqual([`Endpoints: ${view.endpoints}`]);
  });

  test('a host that is off during a restore is neither said to be restored, nor to be dropped by clients', () => {
    const scene = MaintenanceScene.formed('abc').powerOff('c');
    const before = scene.view;
    const sent = scene.sendWith(snapshotNamed('s'), 'restore', {
      confirm: before.incarnation,
      snapshot: 's',
    });
    scene.run();
    expect(restoredLine('snapshot s', scene.operation(sent).members)).toBe(
      'Restored snapshot s on a and b. It is restored on c once the agent there is back.',
    );
    expect(scene.view.endpoints).toHaveLength(2);
    expect(endpointLines(before, scene.view, false)).toEqual([]);
  });

  test('escape sequences, line breaks and changes of direction are spelt out', () => {
    expect(escapeControls('a\u001b[2J\r\n\u009b\u202eé 日本')).toBe(
      'a\\u001b[2J\\u000d\\u000a\\u009b\\u202eé 日本',
    );
  });

  test('inert text has no control character, and stays as it is the second time', () => {
    forAll(awkwardText, (text) => {
      expect(escapeControls(text)).not.toMatch(/\p{Cc}/u);
      expect(escapeControls(escapeControls(text))).toBe(escapeControls(text));
    });
  });

  test('a line of JSON is inert, and reads back the same', () => {
    forAll(awkwardText, (text) => {
      expect(jsonLine({ text })).not.toMatch(/[\p{Cc}\u202e]/u);
      expect(JSON.parse(jsonLine({ text }))).toEqual({ text });
    });
  });

  test('columns line up by what is seen, whatever the colours and widths', () => {
    const red = '\u001b[31mup\u001b[39m';
    expect(
      table([
        ['HOST', 'X'],
        [red, 'y'],
        ['日本', ''],
      ]),
    ).toEqual(['HOST  X', `${red}    y`, '日本']);
  });

  test('sh reads each quoted text back as one word', () => {
    const texts = ['', '~', '*', "'", '$HOME', '`true`', 'http://[::1]:2379']
      .concat(fc.sample(awkwardText, { seed: 2379, numRuns: 500 }))
      .map((text) => text.replaceAll('\0', ''));
    const script = `printf '%s\\0' ${texts.map(shellQuote).join(' ')}`;
    expect(execFileSync('sh', ['-c', script], { encoding: 'utf8' }).split('\0')).toEqual([...texts, '']);
  });
});

describe('--listen', () => {
  test.for([
    ['10.0.0.5:4333', '10.0.0.5', 4333],
    ['[::1]:4333', '::1', 4333],
    ['::', '::', 4222],
    ['bus.example.com', 'bus.example.com', 4222],
    ['4333', '127.0.0.1', 4333],
    [':4333', '127.0.0.1', 4333],
  ])('%s is %s, port %i', ([text, address, port]) => {
    expect(ListenAddress.parse(text)).toEqual({ address, port });
  });

  test.for(['', 'a:0', 'a:65536', 'a:b', 'nats://a:4222'])('%j is refused', (text) => {
    expect(ListenAddress.safeParse(text).error.message).toContain('is not an address and port');
  });

  test('what is accepted reads back the same once written out', () => {
    forAll(fc.oneof(awkwardText, fc.ipV6(), fc.domain()), (text) => {
      const listen = ListenAddress.safeParse(text).data;
      if (listen) expect(ListenAddress.parse(hostPort(listen.address, listen.port))).toEqual(listen);
    });
  });
});

describe('--timeout', () => {
  const timeoutOf = (...args: string[]) =>
    new Command()
      .exitOverride()
      .configureOutput({ writeErr: Boolean })
      .addOption(timeoutOption())
      .parse(args, { from: 'user' })
      .opts().timeout;

  test('is ten minutes by default', () => expect(timeoutOf()).toBe(600_000));

  test.for([
    ['250ms', 250],
    ['90s', 90_000],
    ['1.5m', 90_000],
    ['2h', 7_200_000],
    ['1m30s', 90_000],
    ['1w', 604_800_000],
    ['0', Infinity],
    ['0s', Infinity],
  ])('%s is %d ms', ([text, ms]) => expect(timeoutOf(`--timeout=${text}`)).toBe(ms));

  test.for(['90', '-5s', 's', '5 parsecs', '6M', ''])('%j is refused', (text) => {
    expect(() => timeoutOf(`--timeout=${text}`)).toThrow('Give a duration with its unit');
  });
});

test('a whole number is digits within its range', () => {
  expect(['1', '26'].map(wholeNumber(1, 26))).toEqual([1, 26]);
  for (const text of ['0', '27', '1.0', '1e1', '0x2', ''])
    expect(() => wholeNumber(1, 26)(text)).toThrow('from 1 to 26');
});

test('lists add up over repeats, and keep an empty name for the parser to refuse', () => {
  expect(commaList('c,,d', commaList('a, b'))).toEqual(['a', 'b', 'c', '', 'd']);
});

test('--nats and --json may stand before the command', () => {
  expect(moveCommandFirst(createProgram(), ['--json', '--nats', 'n', 'env', 'c'])).toEqual([
    'env',
    '--json',
    '--nats',
    'n',
    'c',
  ]);
  expect(moveCommandFirst(createProgram(), ['--json', 'programs', 'check'])).toEqual([
    'programs',
    'check',
    '--json',
  ]);
});
