import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { etcdArgs, parseMetricsPorts } from '../../../services/agent/etcd/args.ts';
import { clusterAssignments } from '../../../shared/domain/engine/assignments.ts';
import { spellFlags } from '../../../shared/etcd/flag-spellings.ts';
import { forAll } from '../../support/property.ts';
import { Scene } from '../../support/scene.ts';

const VERSIONS = ['3.4.23', '3.5.16', '3.6.4', '3.7.0'];
const across = (settings) => VERSIONS.map((version) => spellFlags(settings, version));

describe('a setting', () => {
  test.for(['corrupt-check-time', 'experimental-corrupt-check-time'])(
    '%s is spelt as each version wants',
    (flag) => {
      const [old, renamed] = [{ 'experimental-corrupt-check-time': '5m' }, { 'corrupt-check-time': '5m' }];
      expect(across({ [flag]: '5m' })).toEqual([old, old, renamed, renamed]);
    },
  );

  test('that became a feature gate joins the gates that are set', () => {
    const settings = {
      'experimental-initial-corrupt-check': 'true',
      'feature-gates': 'SetMemberLocalAddr=true',
    };
    expect(spellFlags(settings, '3.7.0')).toEqual({
      'feature-gates': 'SetMemberLocalAddr=true,InitialCorruptCheck=true',
    });
  });

  test('that is a feature gate becomes a flag again before 3.6', () => {
    expect(spellFlags({ 'feature-gates': 'LeaseCheckpointPersist=true' }, '3.5.16')).toEqual({
      'experimental-enable-lease-checkpoint-persist': 'true',
    });
  });

  test('that is gone is left out only if that changes nothing', () => {
    expect(spellFlags({ 'enable-v2': 'false' }, '3.6.4')).toEqual({});
    expect(spellFlags({ 'enable-v2': 'true' }, '3.6.4')).toEqual({ 'enable-v2': 'true' });
    expect(across({ debug: 'true' }).slice(0, 2)).toEqual([{ debug: 'true' }, { 'log-level': 'debug' }]);
  });

  test('given in two spellings takes the value of the newer', () => {
    const settings = { 'experimental-max-learners': '1', 'max-learners': '2' };
    for (const given of [settings, Object.fromEntries(Object.entries(settings).reverse())])
      expect(spellFlags(given, '3.6.4')).toEqual({ 'max-learners': '2' });
  });

  test('means the same whichever versions it has passed through, and 3.7 gets nothing experimental', () => {
    const settings = fc.dictionary(
      fc.constantFrom(
        'experimental-backend-bbolt-freelist-type',
        'experimental-memory-mlock',
        'compaction-batch-limit',
        'experimental-enable-lease-checkpoint',
        'experimental-enable-lease-checkpoint-persist',
        'snapshot-count',
      ),
      fc.constantFrom('true', 'false'),
    );
    const version = fc.constantFrom(...VERSIONS);
    forAll(fc.tuple(settings, version, version), ([given, via, to]) => {
      expect(spellFlags(spellFlags(given, via), to)).toEqual(spellFlags(given, to));
      expect(Object.keys(spellFlags(given, '3.7.0')).join()).not.toContain('experimental');
    });
  });
});

describe('the command line', () => {
  const [founder] = clusterAssignments(Scene.formed('abc').cluster);
  const argsWith = (spec, version = '3.4.23') =>
    etcdArgs({ ...founder, spec: { ...founder.spec, ...spec } }, '/data', '::1', ['::1'], version, {
      certificates: true,
      revocationList: false,
    });
  const compaction = (settings) =>
    argsWith({ settings }).flatMap((arg) => /^--auto-compaction-(.*)/.exec(arg)?.[1] ?? []);

  test('keeps an hour of history unless a setting says otherwise', () => {
    expect(compaction({})).toEqual(['mode=periodic', 'retention=1h']);
    expect(compaction({ 'auto-compaction-retention': '0' })).toEqual(['mode=periodic', 'retention=0']);
    expect(compaction({ 'auto-compaction-mode': 'revision' })).toEqual(['mode=revision']);
  });

  test('serves metrics over plain HTTP, beside any that a setting asks for', () => {
    const args = argsWith({ metricsPort: 2381, settings: { 'listen-metrics-urls': 'http://127.0.0.1:9' } });
    expect(args).toContain('--listen-metrics-urls=http://127.0.0.1:9,http://[::1]:2381');
    expect(parseMetricsPorts(args.join(' '))).toEqual([9, 2381]);
    expect(parseMetricsPorts(argsWith({}).join(' '))).toEqual([]);
  });

  test('spells Quorate’s own flags by version too', () => {
    const secured = { ...founder, placement: { ...founder.placement, tls: true } };
    const flag = (version) =>
      etcdArgs(secured, '/data', '::1', ['::1'], version, { certificates: true, revocationList: false }).find(
        (arg) => arg.includes('san-verification'),
      );
    expect(flag('3.5.16')).toBe('--experimental-peer-skip-client-san-verification=true');
    expect(flag('3.7.0')).toBe('--peer-skip-client-san-verification=true');
  });
});
