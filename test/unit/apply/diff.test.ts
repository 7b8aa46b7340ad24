import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parsePointInTime } from '../../../services/cli/point-in-time.ts';
import { diff } from '../../../shared/apply/diff.ts';
import { doubtAbout } from '../../../shared/apply/doubtful-settings.ts';
import { checkMetricsPorts, checkPortRanges } from '../../../shared/apply/ports.ts';
import { readClusters } from '../../../shared/apply/read.ts';
import { formatSpecFile, toSpec } from '../../../shared/apply/spec.ts';
import { CLUSTER_COMMANDS } from '../../../shared/operations/index.ts';
import { escapeControls } from '../../../shared/terminal/print.ts';
import { awkwardText, forAll } from '../../support/property.ts';

function declared(text: string) {
  const { clusters, problems } = readClusters([{ file: 'f', bytes: Buffer.from(text) }]);
  expect(problems).toEqual([]);
  return clusters;
}

const running = (...versions: string[]) => versions.map((version) => ({ version, leaving: false }));
const PROD = {
  name: 'prod',
  hosts: ['a', 'b', 'c'],
  witnesses: ['c'],
  members: running('3.4.23', '3.4.23', '3.4.23'),
  etcdVersion: null,
  settings: { 'enable-pprof': 'true', 'snapshot-count': '5000' },
  metricsPort: 2381,
  snapshots: { schedule: { everyMs: 3_600_000, keep: 24, keepDaily: 7 } },
  tls: 'on',
  san: ['lb'],
  certTtlMs: 86_400_000,
};
const against = (text: string, view = {}) =>
  diff(declared(`name: prod\n${text.includes('hosts:') ? '' : 'hosts: c, b, a\n'}${text}`)[0].wanted, {
    ...PROD,
    ...view,
  });

test('what a file leaves out is left as it is, and said to be', () => {
  expect(against('')).toEqual({
    differences: [],
    fixed: [],
    changes: [],
    kept: ['witnesses (c)', 'settings (enable-pprof, snapshot-count)', 'metricsPort (2381)'],
  });
  expect(against('hosts: a, c, d').changes).toEqual([
    { verb: 'members', body: { hosts: ['a', 'c', 'd'], witnesses: ['c'] } },
  ]);
  expect(against('snapshots: { keep: 3 }').changes).toEqual([
    { verb: 'snapshot-schedule', body: { everyMs: 3_600_000, keep: 3, keepDaily: 7 } },
  ]);
});

test('a key that is there is the whole of it', () => {
  expect(against('settings: { enable-pprof: True, constructor: x }').changes).toEqual([
    { verb: 'restart', body: { set: { constructor: 'x' }, unset: ['snapshot-count'] } },
  ]);
  expect(against('witnesses: []\nsettings: {}\nmetricsPort: off').differences).toEqual([
    { key: 'witnesses', from: 'c', to: null },
    { key: 'settings.enable-pprof', from: 'true', to: null },
    { key: 'settings.snapshot-count', from: '5000', to: null },
    { key: 'metricsPort', from: '2381', to: 'off' },
  ]);
});

test('members change first, then the version, then the settings', () => {
  const { changes } = against('metricsPort: 9000\nversion: 3.5\nhosts: a, b, d\nsnapshots: off');
  expect(changes.map(({ verb }) => verb)).toEqual(['snapshot-schedule', 'members', 'upgrade', 'restart']);
});

test.for([
  ['3.4', null, ['3.4.23'], false],
  ['3.4.23', '3.4', ['3.4.23'], false],
  ['3.4', '3.4.23', ['3.4.23'], false],
  ['3.4.2', null, ['3.4.23'], true],
  ['3.5', '3.4', ['3.4.23'], true],
  ['3.5', null, ['3.4.23', '3.5.16'], true],
  // An upgrade is under way: to it, and then away from it.
  ['3.5', '3.5', ['3.4.23', '3.5.16'], false],
  ['3.4', '3.5', ['3.4.23'], true],
])(
  'version %s, of a cluster that wants %s and runs %s, is a change: %s',
  ([version, etcdVersion, runs, changes]) => {
    const view = { etcdVersion, members: running(...runs) };
    expect(against(`version: ${version}`, view).changes).toEqual(
      changes ? [{ verb: 'upgrade', body: { to: version } }] : [],
    );
  },
);

test('what is fixed at forming is told apart', () => {
  expect(against('tls: on\nsan: LB.\ncertTtl: 24h').fixed).toEqual([]);
  expect(against('tls: off').fixed).toEqual([{ key: 'tls', from: 'on', to: 'off' }]);
  expect(against('san: [other]').changes).toMatchObject([
    { verb: 'restart', body: { san: ['other'], removeSan: ['lb'] } },
  ]);
  expect(against('certTtl: 90d').fixed).toEqual([{ key: 'certTtl', from: '1d', to: '90d' }]);
});

test('two new clusters cannot count on the same ports', () => {
  const plans = declared('clusters: { one: { hosts: a }, two: { hosts: "b, a" }, old: { hosts: a } }');
  const host = (name: string, last: number, clusters: string[]) => ({
    name,
    address: name,
    ports: { first: 1, last },
    clusters,
  });
  expect(checkPortRanges(plans, [host('a', 6, ['old']), host('b', 2, [])])).toEqual([]);
  expect(checkPortRanges(plans, [host('a', 5, ['old']), host('b', 2, [])])).toMatchObject([
    { code: 'no-free-ports', message: 'f:1:39: two: the ports 1-5 of a are too few for old, one and two' },
  ]);
});

test('no member is given a metrics port that another has at its address', () => {
  const hosts = Object.entries({ a: 1, b: 2, c: 3, twin: 3 }).map(([name, n]) => ({
    name,
    address: `10.0.0.${n}`,
  }));
  const old = { name: 'old', hosts: ['a'], metricsPort: 9 };
  const clashes = (text: string) =>
    checkMetricsPorts(declared(`clusters: { ${text} }`), [old], hosts).map(({ message }) => message);
  expect(clashes('x: { hosts: [a, b], metricsPort: 9 }')).toEqual([
    'f:1:33: x: the metrics port 9 at the address of a is also that of old on a',
  ]);
  expect(clashes('x: { hosts: [c, twin], metricsPort: 9 }')).toEqual([
    expect.stringMatching(/of twin .* x on c/),
  ]);
  expect(clashes('x: { hosts: b, metricsPort: 9 }, old: { hosts: [a, b] }')).toHaveLength(1);
  expect(clashes('x: { hosts: a, metricsPort: 8 }, old: { hosts: [a, b] }')).toEqual([]);
  expect(clashes('x: { hosts: a, metricsPort: 9 }, old: { hosts: a, metricsPort: off }')).toEqual([]);
});

test.for([
  ['quota-backend-bytes', ['8589934592', '-1', '0x1000'], ['8GB', '010', '8589934592.0', '8e9', ' 5', '']],
  ['enable-pprof', ['true', 'FALSE', '1'], ['yes', 'on', 'tRUE']],
  ['experimental-corrupt-check-time', ['0', '1h30m', '1.5s'], ['5', '1d', '5 m']],
  ['auto-compaction-retention', ['1', '1000', '30m', '1h30m'], ['1d', '1 hour', '1.5']],
  ['log-level', ['warn'], ['warning', 'warn.']],
] as const)('a value of the wrong kind for %s is a slip', ([flag, good, bad]) => {
  const codes = (values: readonly string[]) => values.map((value) => doubtAbout('x', flag, value, [])?.code);
  expect(codes(good)).toEqual(good.map(() => undefined));
  expect(codes(bad)).toEqual(bad.map(() => 'invalid-file'));
});

test.for([
  ['experimental-corupt-check-time', 'experimental-corrupt-check-time'],
  ['snapshots-count', 'snapshot-count'],
  ['quota-bytes', 'quota-backend-bytes'],
  ['heartbeat', 'heartbeat-interval'],
  ['compaction-retention', 'auto-compaction-retention'],
])('the flag %s is refused, and %s offered', ([written, meant]) => {
  expect(doubtAbout('x', written, '1', ['3.4.23', '3.6.1'])).toMatchObject({
    code: 'invalid-file',
    message: expect.stringContaining(`nearest valid key is "${meant}"`),
  });
});

test('with an etcd too new to be known, only a flag that is nearly a known one is refused', () => {
  const codeOf = (flag: string) => doubtAbout('x', flag, '1', ['3.6.1', '3.8.0']).code;
  expect(codeOf('flag-of-a-later-etcd')).toBe('unknown-setting');
  expect(codeOf('snapshot-cuont')).toBe('invalid-file');
});

test('the spec of any cluster changes nothing in it, forms its like, and is safe to print', () => {
  const name = fc.oneof(
    fc.stringMatching(/^[a-z0-9][a-z0-9_-]{0,8}$/),
    fc.constantFrom('010', 'no', 'null', '1e3', 'y'),
  );
  const value = fc
    .oneof(
      awkwardText,
      fc.constantFrom(
        '',
        ' ',
        '~',
        '0x10',
        'a\u00a0b',
        '\u2028',
        '\ufeff',
        '\ufffd',
        '“x”',
        '// x',
        '\u{e0001}',
      ),
    )
    .map((text) => text.replace(/\p{Cc}/gu, ''));
  const views = fc
    .record({
      name,
      hosts: fc.uniqueArray(name, { minLength: 1, maxLength: 7 }),
      etcdVersion: fc.constantFrom(null, '3.4', '3.10', '3.5.16'),
      settings: fc.dictionary(fc.stringMatching(/^(x-|q)[a-z-]{0,5}$/), value, {
        maxKeys: 4,
        noNullPrototype: true,
      }),
      metricsPort: fc.option(fc.integer({ min: 1, max: 65_535 })),
      everyMs: fc.oneof(fc.constant(0), fc.integer({ min: 1000 })),
      certTtlMs: fc.option(fc.integer({ min: 5000 })),
    })
    .map(({ everyMs, ...view }) => ({
      ...PROD,
      ...view,
      witnesses: view.hosts.slice(2),
      snapshots: { schedule: { everyMs, keep: 1, keepDaily: 0 } },
      ...(view.certTtlMs === null ? { tls: 'off', san: [] } : { san: ['::1', '10.0.0.1', 'lb'] }),
    }));
  forAll(
    views,
    (view) => {
      const yaml = formatSpecFile([view]);
      expect(yaml.split('\n').map(escapeControls).join('\n')).toBe(yaml);
      const [{ wanted }] = declared(yaml);
      expect(diff(wanted, view)).toEqual({ differences: [], fixed: [], changes: [], kept: [] });
      expect(CLUSTER_COMMANDS.form.body.parse(diff(wanted, undefined).changes[0].body)).toMatchObject({
        ...{
          hosts: view.hosts,
          witnesses: view.witnesses,
          set: view.settings,
          tls: view.tls,
          san: view.san,
        },
        snapshots: view.snapshots.schedule,
      });
    },
    100,
  );
});

test('a fleet’s spec, and a spec in JSON, read back too', () => {
  const [{ wanted }] = declared(JSON.stringify(toSpec(PROD)));
  expect(declared(formatSpecFile([PROD, { ...PROD, name: 'two' }])).map((it) => it.wanted)).toEqual([
    wanted,
    { ...wanted, name: 'two' },
  ]);
  expect(declared(formatSpecFile([]))).toEqual([]);
});

test('a point in the past is a number, a time or an age', () => {
  const now = new Date(2026, 2, 1, 15, 0);
  const local = new Date(2026, 2, 1, 14, 5).toISOString();
  expect(parsePointInTime('41', now)).toBe(41);
  for (const text of ['14:05', '2026-03-01 14:05:00', '55m ago', '55 minutes ago', '-55m', '55m'])
    expect(parsePointInTime(text, now), text).toBe(local);
  for (const text of [
    '2026-03-01T14:05Z',
    '2026-03-01T14:05:00.000Z',
    '2026-03-01 15:05 +0100',
    '2026-03-01 14:05 UTC',
  ])
    expect(parsePointInTime(text, now), text).toBe('2026-03-01T14:05:00.000Z');
  for (const text of [
    '',
    '-1',
    '1.5',
    '9'.repeat(20),
    '01/02/2026',
    '2026-02-30T10:00Z',
    '25:00',
    '14:05Z',
    '9999999999d ago',
  ])
    expect(() => parsePointInTime(text, now), text).toThrow('Give a sequence');
});
