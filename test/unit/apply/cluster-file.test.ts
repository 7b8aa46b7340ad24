import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { FILE_LIMITS } from '../../../shared/apply/cluster-file.ts';
import { readClusters } from '../../../shared/apply/read.ts';
import { awkwardText, forAll } from '../../support/property.ts';

const read = (...files: (string | Uint8Array)[]) =>
  readClusters(files.map((it, index) => ({ file: `f${index || ''}`, bytes: Buffer.from(it) })));

function wanted(...files: (string | Uint8Array)[]) {
  const { clusters, problems } = read(...files);
  expect(problems).toEqual([]);
  return clusters.map((cluster) => cluster.wanted);
}

const utf16 = (text: string) => Buffer.from(text, 'utf16le');
const SAVED = {
  'with a BOM': (text) => `\ufeff${text}`,
  'with CRLF': (text) => text.replaceAll('\n', '\r\n'),
  'with CR': (text) => text.replaceAll('\n', '\r'),
  'as UTF-16 LE': (text) => utf16(`\ufeff${text.replaceAll('\n', '\r\n')}`),
  'as UTF-16 BE': (text) => utf16(`\ufeff${text}`).swap16(),
  'with a comment in a Windows code page': (text) =>
    Buffer.concat([Buffer.from('# Zürich\n', 'latin1'), Buffer.from(text)]),
  'with non-breaking spaces': (text) => text.replaceAll(' ', '\u00a0'),
  'with spaces at the ends of lines': (text) => text.replaceAll('\n', ' \t\n'),
  'between document marks': (text) => `---\n# none\n---\n${text}...\n`,
};

const CLEAN = `name: prod
hosts: [a, b, c]
witnesses: [c]
version: "3.10"
settings:
  snapshot-count: 5000
snapshots:
  every: 90m
  keepDaily: 3
metricsPort: 2381
tls: on
`;
const PROD = {
  name: 'prod',
  hosts: ['a', 'b', 'c'],
  witnesses: ['c'],
  version: '3.10',
  settings: { 'snapshot-count': '5000' },
  snapshots: { everyMs: 5_400_000, keepDaily: 3 },
  metricsPort: 2381,
  tls: true,
};
const indented = (text: string, by = '  ') => text.replace(/^(?=.)/gm, by);

describe('the same cluster', () => {
  test.for(Object.keys(SAVED))('saved %s', (how) => {
    expect(wanted(SAVED[how](CLEAN))).toEqual([PROD]);
    expect(wanted(SAVED[how](`clusters:\n  - ${indented(CLEAN, '    ').trimStart()}`))).toEqual([PROD]);
  });

  test.for([
    ['name: prod', 'Name : " PROD\u200b "'],
    ['name: prod', 'v: 1\n$schema: x.json\nx-owner: [ops]\nname: !!str prod # the one'],
    ['[a, b, c]', 'A , b,c,'],
    ['[a, b, c]', '\n- a\n- " B"\n- c'],
    ['[a, b, c]', '["a,b", c,]'],
    ['[a, b, c]', '|\n  a,\n  b\n  c'],
    ['witnesses: [c]', 'witness: C'],
    ['version: "3.10"', 'version: 3.10'],
    ['version: "3.10"', 'etcd-version: v3.10'],
    ['snapshot-count', 'Snapshot_Count'],
    ['settings:\n  snapshot-count: 5000', 'set: [--snapshot-count=5000]'],
    ['snapshot-count: 5000', '--Snapshot-Count: "5000"'],
    ['every: 90m', 'every: 1h30m'],
    ['every: 90m', 'every: 1.5 hours'],
    ['every: 90m', 'everyMs: 5400000'],
    ['keepDaily: 3', 'keep_daily: 3.0'],
    ['metricsPort: 2381', 'metrics-port: "2381"'],
    ['tls: on', 'TLS: True'],
  ])('with %j written as %j', ([clean, written]) => {
    expect(CLEAN).toContain(clean);
    expect(wanted(CLEAN.replace(clean, () => written))).toEqual([PROD]);
  });

  test('as JSON, with tabs, comments and a trailing comma', () => {
    const json = `// Don't edit
{
\t"name": "prod", /* "hosts": [],
\t  was */ "hosts": ["a", "b", "c"], // three
\t"witnesses":"c","version":3.10,"set":{"snapshot-count":5000},
\t"snapshots": {"everyMs": 5400000, "keepDaily": 3}, "metricsPort": 2381, "tls": "on",
}`;
    const readJson = (text: string) => readClusters([{ file: 'f.json', bytes: Buffer.from(text) }]);
    expect(readJson(json)).toMatchObject({ clusters: [{ wanted: PROD }], problems: [] });
    expect(readJson(json.replace('"tls"', '"tsl"')).problems).toMatchObject([{ line: 6, column: 74 }]);
    const url = '{"name":"x","hosts":"a","settings":{"cors":"https://a /* b */ // c # d"}}';
    for (const { clusters } of [read(url), readJson(url)])
      expect(clusters[0].wanted.settings).toEqual({ cors: 'https://a /* b */ // c # d' });
  });
});

test('JSON with a comment reads on standard input as in a .json file, or the comment is named as the cause', () => {
  const tokens =
    '[ { "name" : "x" , "hosts" : [ "a" , "b" ] , "tls" : true , "san" : null , "settings" : { "a" : 5 , "b" : -0.5 } } ]'.split(
      ' ',
    );
  const comments = ['//c\n', '/*c*/', " // don't: b, c\n", '/*\n * "a": [], *b }\n */'];
  const outcome = (file: string, text: string) => {
    const { clusters, problems } = readClusters([{ file, bytes: Buffer.from(text) }]);
    return problems[0]?.message ?? JSON.stringify(clusters.map((it) => it.wanted));
  };
  const expected = outcome('f.json', tokens.join(''));
  const misread: string[] = [];
  for (const comment of comments) {
    for (let at = 0; at <= tokens.length; at++) {
      const text = tokens.toSpliced(at, 0, comment).join('');
      expect(outcome('f.json', text)).toBe(expected);
      const piped = outcome('stdin', text);
      if (piped !== expected && !piped.includes('holds a // or /* comment'))
        misread.push(`${text} => ${piped}`);
    }
  }
  expect(misread).toEqual([]);
});

test('several clusters may be documents, a list, a map by name or several files', () => {
  const [one, two] = ['{ name: one, hosts: a }', '{ name: two, hosts: b }'];
  const both = [
    { name: 'one', hosts: ['a'] },
    { name: 'two', hosts: ['b'] },
  ];
  expect(wanted(`${one}\n---\n${two}`)).toEqual(both);
  expect(wanted(`\ufeff${one}\n\ufeff---\n${two}`)).toEqual(both);
  expect(wanted(JSON.stringify(both, null, '\t'))).toEqual(both);
  expect(wanted(`- ${one}\n- ${two}`)).toEqual(both);
  expect(wanted(`v: 1\nclusters: [${one}, ${two}]`)).toEqual(both);
  expect(wanted(`clusters:\n  One: { hosts: a }\n  TWO: ${two}`)).toEqual(both);
  expect(wanted(one, two)).toEqual(both);
  expect(wanted('clusters: []')).toEqual([]);
});

test('anchors and merge keys work, and a cluster’s own keys win', () => {
  const file = `
defaults: &defaults
  hosts: &three [a, b, c]
  settings: &quiet { log-level: warn, snapshot-count: 1 }
x-open: &open { tls: off, hosts: z }
clusters:
  one: *defaults
  two:
    settings: { <<: *quiet, snapshot-count: 2 }
    <<: [*defaults, *open]
  three: { hosts: *three }`;
  const hosts = ['a', 'b', 'c'];
  expect(wanted(file)).toEqual([
    { name: 'one', hosts, settings: { 'log-level': 'warn', 'snapshot-count': '1' } },
    { name: 'two', hosts, tls: false, settings: { 'log-level': 'warn', 'snapshot-count': '2' } },
    { name: 'three', hosts },
  ]);
});

test('as many clusters as are allowed may share defaults in layers', () => {
  const layers =
    'x-base: &base { hosts: &all [a, b, c] }\nx-0: &t0 { <<: *base }\nx-1: &t1 { <<: *base, san: *all }';
  const clusters = Array.from(
    { length: FILE_LIMITS.clusters },
    (_, n) => `- { <<: *t${n < 500 ? 0 : 1}, name: c${n} }`,
  );
  expect(wanted(`${layers}\nclusters:\n${clusters.join('\n')}`)).toHaveLength(FILE_LIMITS.clusters);
});

test.for(['9054', '010', 'no', 'true', '1e3', '0x10', '0o7', '1_000', '2026-01-02', '12345678901234567890'])(
  '%s is a name, and a setting’s value, as it is written',
  (text) => {
    const file = `clusters:\n  ${text}:\n    hosts: [${text}]\n    witnesses: ${text}\n    settings: { a: ${text} }`;
    const cluster = { name: text, hosts: [text], witnesses: [text], settings: { a: text } };
    expect(wanted(file)).toEqual([cluster]);
    expect(wanted(`%YAML 1.1\n---\n${file}`)).toEqual([cluster]);
  },
);

test('a list or a map with nothing in it means none, which is not the same as left out', () => {
  expect(
    wanted('name: x\nhosts: a\nwitnesses:\nsettings:\n  # a: 1\nsnapshots: off\nmetricsPort: off'),
  ).toEqual([
    { name: 'x', hosts: ['a'], witnesses: [], settings: {}, snapshots: { everyMs: 0 }, metricsPort: 0 },
  ]);
});

test('an interval alone is a schedule', () => {
  expect(wanted('name: x\nhosts: a\nsnapshots: 6h')[0].snapshots).toEqual({ everyMs: 21_600_000 });
});

describe('refused with its place and cause:', () => {
  const X = 'name: x\nhosts: a\n';
  test.for([
    ['', 'f:1:1: it is empty'],
    ['# nothing\n---\n', 'f:1:1: it is empty'],
    ['```yaml\nname: x\n```', 'f:1:1: it begins with a Markdown fence'],
    ['PK\x03\x04\0\0', 'f:1:1: it is not text'],
    ['name:x', 'f:1:1: expected the keys of a cluster, not a single value'],
    ['name: x\nhosts: [a, b', 'f:2:13: not YAML or JSON'],
    [`${X}settings:\n  a: 1\n\tb: 2`, 'f:5:1: not YAML or JSON: Tabs'],
    ['name: !Ref x\nhosts: a', 'f:1:7: not YAML or JSON: Unresolved tag'],
    ['name: {{ name }}\nhosts: a', 'f:1:8: a key must be a single word'],
    ['name: x\nhots: a', 'f:2:1: unknown key "hots" in a cluster; the nearest valid key is "hosts"'],
    ['name: x\nmembers: [a]', 'f:2:1: unknown key "members" in a cluster; the nearest valid key is "hosts"'],
    [`${X}snapshots:\nevery: 1h`, 'f:4:1: unknown key "every" in a cluster; it belongs under "snapshots"'],
    [`${X}settings:\nsnapshot-count: 1`, 'it belongs under "settings"'],
    ['nmae: x\nhosts: a', 'the nearest valid key is "name"'],
    [`${X}witneses: a`, 'the nearest valid key is "witnesses"'],
    [`${X}snapshots:\n\tkeep: 1`, 'f:4:1: not YAML or JSON: Tabs'],
    [`${X}snapshots:\n  kep: 1`, 'f:4:3: unknown key "kep" in "snapshots"; the nearest valid key is "keep"'],
    [
      'clustres:\n- name: x',
      'f:1:1: unknown key "clustres" at the top of a list of clusters; the nearest valid key is "clusters"',
    ],
    ['version: 1\nclusters: []', 'the nearest valid key is "v"'],
    ['defaults: &unused { tls: off }\nclusters: []', 'f:1:1: unknown key "defaults"'],
    ['clusters:', 'clusters: expected a list of clusters'],
    ['clusters:\n  x: { name: y, hosts: a }', 'f:2:8: name: y stands under "x"'],
    ['v: 2\nfleet: {}', 'f:1:4: v: this Quorate reads format 1, not "2"'],
    ['- v: 2\n  other: 1', 'f:1:6: v: this Quorate reads format 1'],
    ['hosts: a', 'f:1:1: name: is missing'],
    ['name: x', 'f:1:1: hosts: name at least one host, or give a "size"'],
    ['name: x\nhosts:', 'hosts: name at least one host'],
    ['name: my cluster\nhosts: a', 'f:1:7: name: "my cluster" is not a name'],
    ['name: x\nhosts: [a, null]', 'f:2:12: hosts: has no value'],
    ['name: x\nhosts:\n- a\n- b: c', 'f:4:3: hosts: expected a host’s name, not keys and values'],
    ['name: x\nhosts:\n- a\n- b.c', 'f:4:3: hosts: "b.c" is not a name'],
    ['name: x\nhosts: a b', 'f:2:8: hosts: "a b" has a space in it'],
    ['name: x\nhosts: a,,b', 'hosts: "" is not a name'],
    ['name: x\nhosts: [a, " A"]', 'f:2:12: hosts: "a" is named twice'],
    ['name: x\nhosts: a,b,c,d,e,f,g,h', 'hosts: 8 are over the limit of 7'],
    [`${X}witnesses: b`, 'f:3:12: witnesses: "b" is not one of the hosts'],
    [`${X}hosts: b`, 'f:3:1: "hosts" is given twice, first on line 2'],
    [`${X}Hosts: b`, 'f:3:1: "Hosts" is given twice, first on line 2 as "hosts"'],
    [`${X}---\nname: " X"\nhosts: b`, 'f:4:1: the cluster x is described twice, first at f:1:1'],
    [`${X}version: 3.5\netcdVersion: 3.5`, 'f:4:14: etcdVersion: is another name for "version"'],
    [`${X}version: latest`, 'f:3:10: version: expected a version such as 3.5'],
    [`${X}version:`, 'version: has no value'],
    [`${X}tls: maybe`, 'f:3:6: tls: "maybe" is not "on" or "off"'],
    [`${X}tls: off\nsan: lb`, 'f:3:6: tls: with "off" there are no certificates'],
    [`${X}metricsPort: 02381`, 'f:3:14: metricsPort: "02381" is not a port'],
    [`${X}metricsPort: 70000`, 'metricsPort: a port is at most 65535'],
    [`${X}snapshots: on`, 'f:3:12: snapshots: expected "off", an interval'],
    [`${X}snapshots: 24`, 'f:3:12: snapshots: expected "off", an interval'],
    [`${X}snapshots: 1ms`, 'f:3:12: snapshots: '],
    [`${X}settings: { a: 1// one\n }`, 'f:3:16: "1// one" holds a // or /* comment'],
    ['// one\n{"name":"x","hosts":"a"}', 'holds a // or /* comment'],
    ['{"name":"x", /* one */ "hosts":"a"}', 'holds a // or /* comment'],
    ['{"name":"x" // one\n,"hosts":"a"}', 'holds a // or /* comment'],
    [`${X}settings: { a: 1 // one\n }`, 'f:3:16: "1 // one" holds a // or /* comment'],
    [`x-a: &a\n  tls: maybe\nx-b: &b { <<: *a }\n${X}<<: *b`, 'f:2:8: tls: "maybe"'],
    [`x-a: &a { tls: on }\n${X}<<: *a\ntls: maybe`, 'f:5:6: tls: "maybe"'],
    ['{"clusters": [\n{"name":"x","hosts":"a"}\n{"name":"y","hosts":"a"}\n]}', 'f:3:1: not YAML or JSON'],
    [`${X}snapshots: { every: 60 }`, 'f:3:21: snapshots.every: "60" is not a duration with its unit'],
    [`${X}snapshots: { every: 1M }`, '"1M" is not a duration'],
    [`${X}snapshots: { keep: 010 }`, 'without a leading zero'],
    [`${X}snapshots: { keep: 0 }`, 'f:3:20: snapshots.keep: at least one snapshot is kept'],
    [`${X}settings:\n  a:`, 'f:4:5: settings.a: has no value'],
    [`${X}settings:\n  a: [1]`, 'f:4:6: settings.a: expected one value'],
    [`${X}settings:\n  a: “1”`, 'f:4:6: "“1”" is in typographic quotes'],
    [`${X}settings:\n  a: 1\n  --A: 2`, 'f:5:8: settings.--A: "a" is set twice'],
    [`${X}settings:\n  data-dir: /x`, 'data-dir cannot be set'],
    [`${X}settings:\n  a: 1\n  tls: off`, 'f:5:3: "tls" is a key of the cluster'],
    [`${X}settings:\n  __proto__: 1`, 'f:4:3: "__proto__" is not the name of an etcd flag'],
    [`${X}settings: [a]`, 'f:3:12: settings: "a" is not a flag with its value'],
    [`${X}san: *none`, 'f:3:6: there is no anchor "&none"'],
    [`${X}san: &self [*self]`, 'there is no anchor "&self"'],
    [`${X}<<: 1`, 'f:3:1: "<<" can merge only keys and values'],
  ])('%j', ([file, message]) => {
    expect(read(file).problems.map((it) => it.message)).toEqual([expect.stringContaining(message)]);
  });

  test('a value in another encoding', () => {
    const [{ message }] = read(Buffer.from(`${X}settings: { a: Zürich }`, 'latin1')).problems;
    expect(message).toMatch(/^f:3:16: .* not UTF-8/);
  });

  test('UTF-16 with no byte order mark', () => {
    for (const bytes of [utf16(X), utf16(X).swap16()])
      expect(read(bytes).problems[0].message).toContain('nor in UTF-16 with a byte order mark');
  });

  test('one JSON object after another', () => {
    const { problems } = read('{"name":"x","hosts":"a"}\n{"name":"y","hosts":"a"}');
    expect(problems).toMatchObject([{ line: 2, column: 1, hint: expect.stringContaining('jq --slurp') }]);
  });

  test('files past a limit', () => {
    const levels = Array.from({ length: 12 }, (_, n) => `x-${n + 1}: &n${n + 1} [${`*n${n}, `.repeat(9)}]`);
    const many = Array.from({ length: FILE_LIMITS.clusters + 1 }, (_, n) => `- { name: c${n}, hosts: a }`);
    const causeOf = (file: string) => read(file).problems[0].message;
    expect(causeOf(`x-0: &n0 ha\n${levels.join('\n')}`)).toContain('its aliases expand to over');
    expect(causeOf(`${X}#${' '.repeat(FILE_LIMITS.bytes)}`)).toContain('over the limit of 1048576 bytes');
    expect(causeOf(`- &a b\n${'- *a\n'.repeat(FILE_LIMITS.aliases + 1)}`)).toContain('over 10000 aliases');
    const sharing = many.slice(1).join('\n').replaceAll('hosts: a', 'hosts: *a');
    expect(causeOf(`x-a: &a [${'a,'.repeat(50_000)}]\nclusters:\n${sharing}`)).toContain('50000 are over');
    expect(causeOf(many.join('\n'))).toContain('1001 clusters are over the limit');
    expect(causeOf(`${'['.repeat(50)}${']'.repeat(50)}`)).toContain('nested more than 16 deep');
    expect(causeOf('['.repeat(20_000))).toMatch(/^f:1:\d+: /);
  });

  test('the faults of all clusters in all files at once, each once', () => {
    const shared = 'x-d: &d { hosts: a, tls: maybe }\nclusters: { one: *d, two: *d, three: { host: a } }';
    expect(read(shared, 'name: four').problems).toMatchObject([
      { code: 'invalid-file', file: 'f', line: 1, column: 26 },
      { file: 'f', line: 2, column: 40 },
      { file: 'f1', line: 1, column: 1 },
    ]);
  });
});

test('however names are spelt and files saved, the clusters are the same', () => {
  const name = fc.oneof(
    fc.stringMatching(/^[a-z0-9][a-z0-9_-]{0,8}$/),
    fc.constantFrom('010', 'no', '1e3', '0x1f'),
  );
  const cases = fc.record({
    names: fc.uniqueArray(
      name.filter((it) => it !== 'null'),
      { minLength: 2, maxLength: 8 },
    ),
    spell: fc.constantFrom(
      (it) => it,
      (it) => it.toUpperCase(),
      (it) => `${it}\u00a0 `,
    ),
    join: fc.constantFrom(
      (all) => all.join(','),
      (all) => `[${all.join(', ')}]`,
      (all) => all.map((it) => `\n  - ${it}`).join(''),
      JSON.stringify,
    ),
    save: fc.constantFrom(...Object.values(SAVED)),
  });
  forAll(cases, ({ names: [cluster, ...hosts], spell, join, save }) => {
    const file = `name: ${spell(cluster)}\nhosts: ${join(hosts.map(spell))}\n`;
    expect(wanted(save(file))).toEqual([{ name: cluster, hosts }]);
  });
});

test('a damaged file gives a cluster or a problem with a place, and never throws', () => {
  const damage = fc.tuple(
    fc.nat(CLEAN.length),
    fc.nat(12),
    fc.oneof(awkwardText, fc.constantFrom('&a ', '*a', '? ', '- ', '<<: ', '{', '!!set ', '---\n')),
  );
  forAll(damage, ([from, length, text]) => {
    const { clusters, problems } = read(CLEAN.slice(0, from) + text + CLEAN.slice(from + length));
    expect(clusters.length + problems.length).toBeGreaterThan(0);
    for (const { message } of problems) expect(message).toMatch(/^f:[1-9]\d*:[1-9]\d*: \S/);
  });
});
