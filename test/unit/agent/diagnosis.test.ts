import fc from 'fast-check';
import { expect, test } from 'vitest';
import { diagnose } from '../../../services/agent/etcd/diagnosis.ts';
import { awkwardText, forAll } from '../../support/property.ts';

const zap = (level: string, msg: string, error?: string) => JSON.stringify({ level, ts: 1, msg, error });
const reasonOf = (lines: string[], exit: object = { code: 1 }) => diagnose('a', lines, exit, '/logs/a.log');
const REBUILT = ['data-lost', 'data-damaged'];

const DAMAGE = [
  'walpb: crc mismatch',
  'wal: file not found',
  'wal: snapshot not found',
  'invalid database',
  'failed to recover v3 backend from snapshot',
  'tocommit(9) is out of range [lastIndex(3)]. Was the raft log corrupted, truncated, or lost?',
  'member 8e9e has already been bootstrapped',
];
const OUTSIDE = [
  ['open member/snap/db: permission denied', 'folder-unwritable'],
  ['open member/wal/0.tmp: read-only file system', 'folder-unwritable'],
  ['write member/wal/0.tmp: no space left on device', 'disk-full'],
  ['write member/snap/db: disk quota exceeded', 'disk-full'],
  ['read member/wal/0.wal: input/output error', 'disk-error'],
  ['listen tcp 127.0.0.1:2380: bind: address already in use', 'port-busy'],
  ['listen tcp 127.0.0.1:80: bind: permission denied', 'port-forbidden'],
  ['mmap allocate error: cannot allocate memory', 'etcd-exited'],
  ['unmarshal should never fail (proto: cannot parse invalid wire-format data)', 'old-log-entries'],
  ['unmarshal should never fail (proto:\u00a0cannot parse invalid wire-format data)', 'old-log-entries'],
  ['invalid downgrade; server version is lower than determined cluster version', 'data-too-new'],
  ['version "3.7.0" is not supported', 'data-too-new'],
  ['detected disallowed custom content in v2store for stage --v2-deprecation=write-only', 'v2-data'],
  ['open member/wal: too many open files', 'etcd-exited'],
];

test("the reason carries etcd's first fatal line, the host and the log", () => {
  const lines = [
    zap('info', 'starting'),
    zap('panic', 'failed to open database', 'invalid database'),
    'panic: later',
  ];
  expect(reasonOf(lines, { code: 2 })).toEqual({
    code: 'data-damaged',
    host: 'a',
    message: 'etcd on a exited with status 2: failed to open database: invalid database',
    hint: expect.stringContaining('/logs/a.log'),
  });
});

test.for(DAMAGE)('"%s" starts a rebuild only as a fatal line', (text) => {
  expect(REBUILT).toContain(reasonOf([zap('fatal', 'discovery failed', text)]).code);
  for (const exit of [{ code: 1 }, { signal: 'SIGKILL' }, {}])
    expect(reasonOf([zap('warn', 'a peer said', text)], exit).code).toBe('etcd-exited');
});

test.for(OUTSIDE)('"%s" is %s, whatever words for damage it is wrapped in', ([error, code]) => {
  for (const wrapping of DAMAGE) expect(reasonOf([zap('panic', wrapping, error)]).code).toBe(code);
});

test('a crash counts as damage only if it began in the database, and not for want of memory', () => {
  const crash = (first, ...frames) =>
    reasonOf([first, 'goroutine 1 [running]:', ...frames], { code: 2 }).code;
  const runtime = ['runtime.throw({0x1, 0x2})', '\truntime/panic.go:1047 +0x5d', 'runtime.sigpanic()'];
  const [bolt, server] = [
    'go.etcd.io/bbolt.(*Tx).page(...)',
    'go.etcd.io/etcd/etcdserver.(*EtcdServer).run(0xc0)',
  ];
  expect(crash('fatal error: fault', ...runtime, bolt, server)).toBe('data-damaged');
  expect(crash('panic: assertion failed: Page expected to be: 7', bolt)).toBe('data-damaged');
  expect(crash('panic: runtime error: index out of range', server, bolt)).toBe('etcd-exited');
  expect(crash('fatal error: runtime: out of memory', ...runtime, bolt)).toBe('etcd-exited');
});

test('a flag that etcd does not know is not drowned by the usage text that follows', () => {
  const { code, message } = reasonOf(['flag provided but not defined: -x', 'Usage:', '  etcd [flags]'], {
    code: 2,
  });
  expect([code, message]).toEqual(['setting-rejected', expect.stringMatching(/not defined: -x$/)]);
});

test('a kill names the signal and the usual suspect, and a removal is no failure', () => {
  const killed = reasonOf([zap('info', 'serving')], { signal: 'SIGKILL' });
  expect(killed).toMatchObject({
    message: 'etcd on a was killed by SIGKILL',
    hint: expect.stringContaining('out-of-memory'),
  });
  const removed = zap('warn', 'server error', 'the member has been permanently removed from the cluster');
  expect(reasonOf([removed], { code: 0 }).code).toBe('member-removed');
});

test('a panic that follows the removal of the member itself is no failure either', () => {
  const afterRemovalOf = (id) => [
    JSON.stringify({
      level: 'info',
      msg: 'removed member',
      'local-member-id': 'e6af',
      'removed-remote-peer-id': id,
    }),
    zap('panic', 'failed to find local ID in cluster members'),
  ];
  expect(reasonOf(afterRemovalOf('e6af'), { code: 2 }).code).toBe('member-removed');
  expect(reasonOf(afterRemovalOf('e6af2'), { code: 2 }).code).toBe('etcd-exited');
});

test('any output gives a short reason and no rebuild', () => {
  const line = fc.oneof(
    awkwardText,
    awkwardText.map((text) => `{${text}`),
    awkwardText.map((text) => zap('fatal', text.repeat(200))),
  );
  forAll(fc.array(line), (lines) => {
    const { code, message } = reasonOf(lines);
    expect(REBUILT).not.toContain(code);
    expect(message.length).toBeLessThan(500);
  });
});
