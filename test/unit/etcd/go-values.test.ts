import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { backendQuotaBytes } from '../../../shared/contracts/settings.ts';
import { sameValue } from '../../../shared/etcd/flags.ts';
import { parseGoBoolean, parseGoDurationNs, parseGoInteger } from '../../../shared/etcd/go-values.ts';
import { awkwardText, forAll } from '../../support/property.ts';
import { Scene } from '../../support/scene.ts';

const GIB = 2 ** 30;

test.for([
  ['8589934592', 8 * GIB],
  ['8_589_934_592', 8 * GIB],
  ['0x2_0000_0000', 8 * GIB],
  ['0100000000000', 8 * GIB],
  ['+8589934592', 8 * GIB],
  ['0', 2 * GIB],
  ['-0x1', Infinity],
  ['-1_000', Infinity],
])('quota-backend-bytes=%s is %d bytes', ([text, bytes]) => {
  expect(backendQuotaBytes({ 'quota-backend-bytes': text })).toBe(bytes);
});

describe('an integer', () => {
  const BASES = [
    ['', 10],
    ['0x', 16],
    ['0X', 16],
    ['0o', 8],
    ['0', 8],
    ['0b', 2],
  ] as const;

  test('is the same in every base, with underscores between any digits', () => {
    const cases = fc.tuple(
      fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
      fc.constantFrom(...BASES),
      fc.bigInt(0n, 2n ** 64n),
    );
    forAll(cases, ([value, [prefix, base], gaps]) => {
      const digits = [...(value < 0n ? -value : value).toString(base)].map((digit, index) =>
        (gaps >> BigInt(index)) & 1n && (index > 0 || prefix) ? `_${digit}` : digit,
      );
      expect(parseGoInteger(`${value < 0n ? '-' : ''}${prefix}${digits.join('')}`)).toBe(value);
    });
  });

  test.for([
    '',
    '-',
    '_1',
    '1_',
    '1__0',
    '0x',
    '0x_',
    '0_x1',
    '08',
    '0b2',
    '1e3',
    '1.0',
    ' 1',
    '1\n',
    '8GB',
    '١',
    '18446744073709551616',
    '-9223372036854775809',
  ])('%j is none', (text) => expect(parseGoInteger(text)).toBeUndefined());
});

test('a boolean has only the spellings that Go gives it', () => {
  expect(['1', 't', 'T', 'true', 'True', 'TRUE'].map(parseGoBoolean)).toEqual(Array(6).fill(true));
  expect(['0', 'f', 'F', 'false', 'False', 'FALSE'].map(parseGoBoolean)).toEqual(Array(6).fill(false));
  expect(['', 'tRUE', 'yes', 'on', '01', ' true'].map(parseGoBoolean)).toEqual(Array(6).fill(undefined));
});

describe('a duration', () => {
  const UNITS = Object.entries({ ns: 1, us: 1e3, µs: 1e3, μs: 1e3, ms: 1e6, s: 1e9, m: 6e10, h: 3.6e12 });

  test('is the sum of its parts', () => {
    const parts = fc.array(fc.tuple(fc.nat(100_000), fc.constantFrom(...UNITS)), {
      minLength: 1,
      maxLength: 5,
    });
    forAll(fc.tuple(parts, fc.constantFrom('', '+', '-')), ([terms, sign]) => {
      const sum = terms.reduce((total, [n, [, ns]]) => total + BigInt(n) * BigInt(ns), 0n);
      const text = sign + terms.map(([n, [unit]]) => `${n}${unit}`).join('');
      expect(parseGoDurationNs(text)).toBe(sign === '-' ? -sum : sum);
    });
  });

  test('may have a fraction, with digits on either side of its point', () => {
    expect(['.5s', '1.s', '1.5h', '-0'].map(parseGoDurationNs)).toEqual([
      500_000_000n,
      1_000_000_000n,
      5_400_000_000_000n,
      0n,
    ]);
  });

  test.for(['', '5', '00', '1d', '1H', '1 s', '.s', 's', '1_0s', '1s-1s', '--1s', '2562048h'])(
    '%j is none',
    (text) => expect(parseGoDurationNs(text)).toBeUndefined(),
  );
});

test('no text makes a reader throw', () => {
  const nearMisses = fc.string({ unit: fc.constantFrom(...'0189_xXobaf+-.hmsnu') });
  forAll(
    fc.oneof(awkwardText, nearMisses),
    (text) => {
      for (const flag of ['snapshot-count', 'corrupt-check-time', 'pre-vote', 'auto-compaction-retention'])
        expect(sameValue(flag, text, '1')).toBe(sameValue(flag, '1', text));
    },
    3000,
  );
});

test.for([
  ['quota-backend-bytes', '8_589_934_592', '8589934592', true],
  ['snapshot-count', '010', '10', false],
  ['snapshot-count', '010', '8', true],
  ['pre-vote', '1', 'True', true],
  ['pre-vote', 'tRUE', 'true', false],
  ['experimental-corrupt-check-time', '90s', '1m30s', true],
  ['auto-compaction-retention', '010', '10', true],
  ['auto-compaction-retention', '1', '1ns', false],
  ['distributed-tracing-instance-id', 'True', 'true', false],
  ['some-later-flag', '0x10', '16', false],
] as const)('for %s, that %s is %s is %s', ([flag, a, b, same]) => {
  expect(sameValue(flag, a, b)).toBe(same);
});

test('a form that only spells a setting otherwise is the same form', () => {
  const scene = Scene.formed('abc', 'abc', { set: ['quota-backend-bytes=8589934592'] });
  const again = (set: string) => scene.send('form', { hosts: [...'abc'], set: [set] });
  expect(again('quota-backend-bytes=8_589_934_592')).toMatchObject({ ok: true, done: true });
  expect(again('quota-backend-bytes=8_589_934_593').error.code).toBe('cluster-differs');
});
