import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { buildEtcdConfig } from '../../../services/cli/release/config.ts';
import { findConfigFile, readConfiguration } from '../../../shared/etcd/configuration.ts';
import { spellFlags } from '../../../shared/etcd/flag-spellings.ts';
import { FLAGS, type FlagKind } from '../../../shared/etcd/flag-table.ts';
import { sameValue } from '../../../shared/etcd/flags.ts';
import { awkwardText, forAll } from '../../support/property.ts';

const readArgs = (line: string, env = {}) => readConfiguration({ args: line.split(' '), env });
const readFile = (content: string | Uint8Array) =>
  readConfiguration({ args: ['--config-file', 'etcd.yml'], env: {}, file: Buffer.from(content) });

describe('a command line', () => {
  test.for([
    ['-name a --data-dir=/x=y', { name: 'a', 'data-dir': '/x=y' }],
    ['--name a --name b', { name: 'b' }],
    ['--auto-tls --name --odd', { 'auto-tls': 'true', name: '--odd' }],
    ['--quota-backend-bytes -1', { 'quota-backend-bytes': '-1' }],
    [
      '--new-a --new-b 5 --new-c -1 --new-d',
      { 'new-a': 'true', 'new-b': '5', 'new-c': '-1', 'new-d': 'true' },
    ],
    ['--wal-dir= -- --name=a', { 'wal-dir': '' }],
    ['--pre-vote false --name=a', { 'pre-vote': 'true' }],
    ['-v --name=a', { name: 'a' }],
  ] as const)('%s is read as Go reads it', ([line, flags]) => {
    expect(readArgs(line).flags).toEqual(flags);
  });

  test('of a static pod keeps the quotes that an edit has left in it', () => {
    const line = '--name="cp-1" --client-cert-auth=true --experimental-initial-corrupt-check=true';
    expect(readArgs(line, { PATH: '/bin' })).toEqual({
      flags: { name: '"cp-1"', 'client-cert-auth': 'true', 'experimental-initial-corrupt-check': 'true' },
      fromVariables: [],
      ignored: [],
    });
  });

  test('gives any text back, in each of the four forms of a flag', () => {
    forAll(fc.tuple(awkwardText, fc.constantFrom('-', '--')), ([name, dashes]) => {
      for (const args of [[`${dashes}name`, name], [`${dashes}name=${name}`]])
        expect(readConfiguration({ args, env: {} }).flags).toEqual({ name });
    });
  });
});

describe('variables', () => {
  test('of Debian’s unit join the flags of DAEMON_ARGS, which win', () => {
    const env = { ETCD_NAME: 'db', ETCD_DATA_DIR: '/var/lib/etcd/default', DAEMON_ARGS: '--name db-1' };
    expect(readArgs('--name db-1', env)).toEqual({
      flags: { name: 'db-1', 'data-dir': '/var/lib/etcd/default' },
      fromVariables: ['data-dir'],
      ignored: ['the variable ETCD_NAME, since --name is given'],
    });
  });

  test('of kubespray count only if they are meant for the server, and not empty', () => {
    const env = {
      ETCD_PEER_CLIENT_CERT_AUTH: 'True',
      ETCD_PROXY: 'off',
      ETCD_WAL_DIR: '',
      ETCD_UNSUPPORTED_ARCH: 'arm64',
      ETCD_VERSION: 'v3.5.16',
      ETCDCTL_CERT: '/etc/ssl/admin.pem',
    };
    expect(readConfiguration({ args: [], env })).toEqual({
      flags: { 'peer-client-cert-auth': 'True', proxy: 'off' },
      fromVariables: ['peer-client-cert-auth', 'proxy'],
      ignored: ['the variable ETCD_VERSION, since etcd does not use it'],
    });
  });
});

describe('a configuration file', () => {
  test('is named by a flag, or else by a variable', () => {
    const env = { ETCD_CONFIG_FILE: 'b' };
    expect(findConfigFile(['-config-file', 'a'], env)).toBe('a');
    expect(findConfigFile(['--config-file='], env)).toBe('b');
    expect(findConfigFile(['--name', '--config-file=a'], { ETCD_CONFIG_FILE: '' })).toBeUndefined();
    expect(() => readConfiguration({ args: [], env })).toThrow('the configuration file b has not been read');
  });

  test('replaces the variables, and all flags but the timeouts of Raft', () => {
    const args = ['--name=a', '--config-file=x', '--raft-read-timeout=9s'];
    expect(readConfiguration({ args, env: { ETCD_DATA_DIR: '/x' }, file: Buffer.from('name: b') })).toEqual({
      flags: { name: 'b', 'raft-read-timeout': '9s' },
      fromVariables: [],
      ignored: [
        'the flag --name, since --config-file is given',
        'the variable ETCD_DATA_DIR, since --config-file is given',
      ],
    });
  });

  const HAND_WRITTEN = `# The second member.
name: café
wal-dir:
quota-backend-bytes: 0
max-wals: 0
proxy: 'off'
Enable-Pprof: yes
grpc-keepalive-timeout: 90000000000
cipher-suites:
  - A
  - B
cert-file: misplaced.crt
client-transport-security:
  cert-file: server.crt
  auto-tls: false
peer-transport-security:
  cert-file: peer.crt
  allowed-cn: [one, two]
  password: secret
PeerTLSInfo:
  CRLFile: peer.crl
`;

  test.for([
    ['UTF-8', Buffer.from(HAND_WRITTEN)],
    ['a BOM and CRLF', Buffer.from(`\ufeff${HAND_WRITTEN.replaceAll('\n', '\r\n')}`)],
    ['UTF-16LE', Buffer.from(`\ufeff${HAND_WRITTEN}`, 'utf16le')],
    ['UTF-16BE', Buffer.from(`\ufeff${HAND_WRITTEN}`, 'utf16le').swap16()],
  ] as const)('that is written by hand, and saved with %s, gives flags', ([, content]) => {
    expect(readFile(content)).toEqual({
      flags: {
        name: 'café',
        'max-wals': '0',
        proxy: 'off',
        'enable-pprof': 'true',
        'grpc-keepalive-timeout': '90s',
        'cipher-suites': 'A,B',
        'cert-file': 'server.crt',
        'auto-tls': 'false',
        'peer-cert-file': 'peer.crt',
        'peer-cert-allowed-cn': 'one,two',
        'peer-crl-file': 'peer.crl',
      },
      fromVariables: [],
      ignored: ['cert-file', 'peer-transport-security.password'].map(
        (key) => `the key "${key}" in the configuration file, since etcd does not use it`,
      ),
    });
  });

  test.for([
    ['', {}],
    ['---\n# Nothing is set.\n', {}],
    ['{\n\t"name": "a",\n\t"pre-vote": false\n}', { name: 'a', 'pre-vote': 'false' }],
    ['name: e1\ndata-dir: .', { name: 'e1', 'data-dir': '.' }],
    ['name: 2024-01-01\ndata-dir: 1:30', { name: '2024-01-01', 'data-dir': '1:30' }],
    ['proxy: off', { proxy: 'off' }],
    ['name: !!str 12', { name: '12' }],
    ['snapshot-count: 010\nmax-wals: 1e3', { 'snapshot-count': '8', 'max-wals': '1000' }],
    ['quota-backend-bytes: 9_007_199_254_740_993', { 'quota-backend-bytes': '9007199254740993' }],
    ['name: a\nname: b\nNAME: c', { name: 'b' }],
    ['name: a\n<<: [{name: b}, {name: c}]', { name: 'b' }],
    ['name: a\n---\nname: b', { name: 'a' }],
    ['client-transport-security.cert-file: a\nGOGC: 5\ninitial-corrupt-check: true', {}],
    [
      'client-transport-security: &tls {cert-file: a, key-file: k}\npeer-transport-security: {<<: *tls, cert-file: b}',
      { 'cert-file': 'a', 'key-file': 'k', 'peer-cert-file': 'b', 'peer-key-file': 'k' },
    ],
  ] as const)('%j is read as etcd reads it', ([text, flags]) => {
    expect(readFile(text).flags).toEqual(flags);
  });

  test.for([
    ['ETCD_NAME=a', 'it is not made of keys and values'],
    ['name: a\n  data-dir: b', 'line 1'],
    ['name: *gone', 'gone'],
    ['name: no', 'name is not a text'],
    ['auto-compaction-retention: 1', 'auto-compaction-retention is not a text in quotes'],
    ['grpc-keepalive-timeout: 5s', 'grpc-keepalive-timeout is not a whole number of nanoseconds'],
    ['peer-transport-security: [a]', 'peer-transport-security is not made of keys and values'],
    ['PeerTLSInfo: {ServerName: a}', 'it sets PeerTLSInfo.ServerName, which no flag can set'],
  ] as const)('%j is refused with its cause', ([text, cause]) => {
    expect(() => readFile(text)).toThrow(cause);
  });

  test('that a release has written gives the flags back', () => {
    const positive = fc.bigInt(1n, 2n ** 63n - 1n);
    const text = awkwardText.filter(Boolean);
    const values: Record<FlagKind, fc.Arbitrary<string>> = {
      integer: positive.map(String),
      boolean: fc.constantFrom('true', 'false', 'T', '0'),
      duration: fc.oneof(
        positive.map((ns) => `${ns}ns`),
        fc.constantFrom('1h30m', '1.5s', '2h'),
      ),
      retention: fc.constantFrom('0', '8', '90m'),
      text,
      list: text,
    };
    const entries = [...FLAGS]
      .filter(([, { variable, configKeys }]) => !variable && configKeys?.length !== 0)
      .filter(([name]) => name !== 'feature-gates')
      .map(([name, { kind, removed }]) => fc.tuple(fc.constant(removed?.spelled ?? name), values[kind]));
    const version = fc.constantFrom('3.4.23', '3.5.16', '3.6.4', '3.7.0');
    forAll(fc.tuple(fc.array(fc.oneof(...entries), { size: 'medium' }), version), ([given, version]) => {
      const defaults = { 'enable-grpc-gateway': 'true', 'auto-compaction-mode': 'periodic' };
      const flags = spellFlags({ ...defaults, ...Object.fromEntries(given) }, version);
      const { flags: read, ignored } = readFile(buildEtcdConfig(flags).text);
      const back = spellFlags(read, version);
      expect(ignored).toEqual([]);
      expect(Object.keys(back).sort()).toEqual(Object.keys(flags).sort());
      for (const name of Object.keys(flags))
        expect(sameValue(name, back[name], flags[name]), name).toBe(true);
    });
  });
});
