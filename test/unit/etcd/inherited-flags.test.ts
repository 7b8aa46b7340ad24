import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { SettingsInput } from '../../../shared/contracts/settings.ts';
import { FLAGS, findOwnedConcern } from '../../../shared/etcd/flag-table.ts';
import { parseFlags } from '../../../shared/etcd/flags.ts';
import { sortFlags } from '../../../shared/etcd/inherited-flags.ts';
import { checkSettings } from '../../../shared/etcd/unsafe-settings.ts';
import { awkwardText, forAll } from '../../support/property.ts';

const sort = (line: string) => sortFlags(parseFlags(line.trim().split(/\s+/)));
const KEEP_HISTORY = { 'auto-compaction-retention': '0' };

test('the flags of a static pod become settings and checks, and its history is kept', () => {
  expect(
    sort(`name=cp-1 data-dir=/var/lib/etcd initial-cluster=cp-1=https://10.0.0.1:2380 cert-file=/pki/server.crt
      listen-client-urls=https://10.0.0.1:2379 listen-metrics-urls=http://127.0.0.1:2381 client-cert-auth=true
      peer-client-cert-auth=true experimental-initial-corrupt-check=true snapshot-count=10000`),
  ).toEqual({
    settings: {
      ...KEEP_HISTORY,
      'experimental-initial-corrupt-check': 'true',
      'listen-metrics-urls': 'http://127.0.0.1:2381',
      'snapshot-count': '10000',
    },
    tlsChecks: { 'client-cert-auth': 'true', 'peer-client-cert-auth': 'true' },
    refused: [],
  });
});

test('booleans are spelled in one way, and a retention stays', () => {
  expect(
    sort(`enable-v2=False auto-compaction-retention=8 peer-client-cert-auth=True peer-cert-allowed-cn=a,b
      experimental-peer-skip-client-san-verification=1`),
  ).toEqual({
    settings: { 'auto-compaction-retention': '8', 'enable-v2': 'false' },
    tlsChecks: {
      'experimental-peer-skip-client-san-verification': 'true',
      'peer-cert-allowed-cn': 'a,b',
      'peer-client-cert-auth': 'true',
    },
    refused: [],
  });
});

test.for([
  'proxy=off proxy-dial-timeout=1000',
  'force-new-cluster=F strict-reconfig-check=True auto-tls=false',
  'discovery-srv=example.com discovery-fallback=proxy wal-dir=/wal config-file=x',
  'logger=capnslog log-format=console log-outputs=stdout,systemd/journal',
  'enable-log-rotation=false log-rotation-config-json={}',
  'cors= listen-client-http-urls= auto-compaction-retention=',
  'peer-auto-tls=true peer-cert-file=a peer-client-cert-file=a',
])('%s leaves no trace', (line) => {
  expect(sort(line)).toEqual({ settings: KEEP_HISTORY, tlsChecks: {}, refused: [] });
});

test.for([
  ['force-new-cluster=1', 'removes all other members'],
  ['strict-reconfig-check=false', 'lose the quorum'],
  ['proxy=readonly', 'no proxies'],
  ['peer-auto-tls=true', 'signs for itself'],
  ['client-cert-file=a', 'the same certificate'],
  ['client-cert-allowed-cn=a', 'Quorate controls TLS'],
  ['listen-client-http-urls=http://127.0.0.1:2378', 'the same port'],
  ['log-outputs=stderr,/var/log/etcd.log', 'that file'],
  ['enable-log-rotation=true', 'no file to rotate'],
  ['unsafe-no-fsync=True', 'it lets a member lose acknowledged writes'],
  ['log-level=error', 'it hides the warnings'],
  ['pre-vote="true"', 'neither true nor false'],
  ['cors=a\u001bb', 'control character'],
] as const)('%j is refused', ([line, why]) => {
  const [name, value] = line.split('=');
  expect(sort(line)).toEqual({
    settings: KEEP_HISTORY,
    tlsChecks: {},
    refused: [{ name, value, why: expect.stringContaining(why) }],
  });
});

test('settings beyond the limit are refused', () => {
  const line = Array.from({ length: LIMITS.settings }, (_, i) => `new-${i}=1`).join(' ');
  expect(sort(line).refused).toHaveLength(1);
});

test('a cluster accepts the settings, and each flag that it may set is either kept or refused', () => {
  const names = fc.oneof(fc.constantFrom(...FLAGS.keys()), awkwardText);
  const values = fc.oneof(fc.constantFrom('true', 'F', '0', 'error', ''), awkwardText);
  forAll(fc.dictionary(names, values), (flags) => {
    const { settings, refused } = sortFlags(flags);
    expect(SettingsInput.parse(settings)).toEqual(settings);
    expect(checkSettings(settings)).toBeUndefined();
    for (const [name, value] of Object.entries(flags)) {
      if (value === '' || findOwnedConcern(name)) continue;
      expect(Object.hasOwn(settings, name) || refused.some((it) => it.name === name), name).toBe(true);
    }
  });
});
