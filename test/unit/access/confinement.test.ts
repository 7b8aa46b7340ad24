import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { authorize } from '../../../shared/domain/access/authorize.ts';
import { staysWithinMember } from '../../../shared/domain/access/command-rights.ts';
import { redact } from '../../../shared/domain/access/redact.ts';
import { checkMetricsPort } from '../../../shared/domain/engine/start-obstacles.ts';
import { assess } from '../../../shared/domain/health/assess.ts';
import { SETTABLE_FLAGS } from '../../../shared/etcd/flag-table.ts';
import { spareFailed } from '../../../shared/operations/autopilot/reasons.ts';
import { parseClusterCommand } from '../../../shared/operations/parse.ts';
import { noSuchCluster } from '../../../shared/reasons/clusters.ts';
import { claimantIsOutdated, holderUnobserved } from '../../../shared/reasons/name-claims.ts';
import { awkwardText, forAll } from '../../support/property.ts';
import { Scene } from '../../support/scene.ts';

const tina = { role: 'operator', name: 'tina', clusters: ['team-*'] } as const;
const check = (caller, verb: string, body: object, more = {}) =>
  authorize(caller, { kind: 'command', command: { verb, body }, cluster: undefined, nowMs: 0, ...more })
    ?.code;

test('whatever subject a confined operator may send on, the controller reads one of its clusters from it', () => {
  const name = fc.tuple(
    fc.constantFrom('', 'team-', 'TEAM-a', 'team-a.', 'prod.team-'),
    fc.oneof(awkwardText, fc.constant('prod')),
  );
  let allowed = 0;
  forAll(name, (parts) => {
    const subject = `quorate.cmd.${parts.join('')}.pause`;
    if (authorize(tina, { kind: 'subject', subject })) return;
    allowed += 1;
    expect(parseClusterCommand(subject, '').value.target).toMatch(/^team-/);
  });
  expect(allowed).toBeGreaterThan(10);
});

test('no setting that names a file or an address stays within a member', () => {
  const reaching = [...SETTABLE_FLAGS.keys()].filter((name) => /file|url|address|dir$|reuse/.test(name));
  expect(reaching).toContain('listen-metrics-urls');
  const names = [
    ...reaching,
    ...reaching.map((it) => `experimental-${it}`),
    'auth-token',
    'flag-of-the-future',
  ];
  expect(names.filter((name) => staysWithinMember(name, 'true'))).toEqual([]);
  const quotas = ['-1', '1000000', '0x300000000', 'x'];
  expect(quotas.filter((value) => staysWithinMember('quota-backend-bytes', value))).toEqual(['1000000']);
});

test('a confined operator may repeat what another has set, but not in a new cluster of that name', () => {
  const body = { set: { 'listen-metrics-urls': 'http://a:1' }, metricsPort: 9000 };
  const cluster = { spec: { settings: body.set, metricsPort: 9000 } };
  expect(check(tina, 'restart', body, { cluster })).toBeUndefined();
  expect(check(tina, 'form', body, { cluster: { ...cluster, destroyed: true } })).toBe('forbidden');
  expect(check(tina, 'form', { snapshots: { keep: 1000 } })).toBe('forbidden');
});

test('an app cannot use up the certificates of its cluster, and can still renew', () => {
  const app = { role: 'app', name: 'web', clusters: ['prod'] };
  const certificates = Array.from({ length: LIMITS.appKeys }, (_, n) => ({
    name: 'web',
    key: `k${n}`,
    expiresAt: '2030-01-01T00:00:00Z',
  }));
  const issue = (key: string) =>
    check(app, 'cert-issue', { name: 'web' }, { cluster: { certificates }, key });
  expect([issue('k1'), issue('new')]).toEqual([undefined, 'forbidden']);
});

test('a reason loses the name of a neighbour at any depth, and keeps it for a reader who may know it', () => {
  const { context, fleet } = Scene.formed('a');
  const assessment = assess(fleet.clusters.get('prod'), context.input);
  const [member] = assessment.members;
  const claim = { host: 'a', address: '10.0.0.2', holderAddress: '10.0.0.1' };
  const reasons = [
    checkMetricsPort(member, member.placement.clientPort, assessment)[0],
    spareFailed('a', checkMetricsPort(member, member.placement.clientPort, assessment)[0].message),
    noSuchCluster('team-x', ['prod']),
    holderUnobserved(claim, 'prod'),
    claimantIsOutdated(claim, 'prod'),
  ];
  for (const reason of reasons) {
    const value = { data: [{ reason }] };
    expect(JSON.stringify(redact({ role: 'viewer', name: 'vera' }, value))).toContain('prod');
    expect(redact(tina, value).data[0].reason.code).toBe(reason.code);
    expect(JSON.stringify(redact(tina, value))).not.toContain('prod');
  }
});
