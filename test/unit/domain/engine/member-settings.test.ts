import { expect, test } from 'vitest';
import { etcdArgs } from '../../../../services/agent/etcd/args.ts';
import { renderUnit } from '../../../../services/cli/release/service.ts';
import { variableSettings } from '../../../../shared/contracts/settings.ts';
import { subjects } from '../../../../shared/contracts/subjects.ts';
import { newDecision } from '../../../../shared/domain/engine/decision.ts';
import { MaintenanceScene } from '../../../support/maintenance-scene.ts';

function argsWith(set: object, version: string) {
  const [assignment] = MaintenanceScene.formed('a', 'a', { set }).assignments();
  return etcdArgs(assignment, '/data', '10.0.0.1', ['10.0.0.1'], version, {
    certificates: true,
    revocationList: false,
  });
}

test('a setting overrides a default, in either spelling', () => {
  expect(argsWith({}, '3.5.37')).toEqual(
    expect.arrayContaining(['--snapshot-count=10000', '--experimental-watch-progress-notify-interval=5s']),
  );
  for (const flag of ['watch-progress-notify-interval', 'experimental-watch-progress-notify-interval'])
    expect(argsWith({ [flag]: '1s' }, '3.7.5').filter((arg) => arg.includes('notify'))).toEqual([
      '--watch-progress-notify-interval=1s',
    ]);
});

test('a switch that became a feature gate may be set without its prefix', () => {
  const set = { 'initial-corrupt-check': true };
  expect(argsWith(set, '3.5.37')).toContain('--experimental-initial-corrupt-check=true');
  expect(argsWith(set, '3.7.5')).toContain('--feature-gates=InitialCorruptCheck=true');
});

test('the variables of the Go runtime go into the environment, of a released member too', () => {
  const set = { GOGC: '50', GOMEMLIMIT: '1500MiB', 'snapshot-count': '5' };
  expect(argsWith(set, '3.7.5').join()).not.toContain('GO');
  const installation = { binary: 'etcd', version: '3.7.5', dataDir: '/data', args: [], user: 'etcd' };
  expect(renderUnit('prod', { ...installation, env: variableSettings(set) })).toContain(
    'Environment="GOGC=50"\nEnvironment="GOMEMLIMIT=1500MiB"\nWorkingDirectory',
  );
});

test.for(['GOGC=half', 'GOMEMLIMIT=2GB', 'GOMEMLIMIT=99999999TiB', 'GOMAXPROCS=0', 'LD_PRELOAD=x'])(
  '%s is refused',
  (line) => {
    expect(() => MaintenanceScene.formed('abc').send('restart', { set: [line] })).toThrow(line.split('=')[0]);
  },
);

test.for(['unsafe-no-fsync=True', 'log-level=error', 'experimental-max-learners=0'])(
  '%s is refused as unsafe',
  (line) => {
    expect(MaintenanceScene.formed('abc').send('restart', { set: [line] }).error.code).toBe('unsafe-setting');
    const scene = new MaintenanceScene('');
    scene.boot('a');
    expect(scene.send('form', { hosts: ['a'], set: [line] }).error.code).toBe('unsafe-setting');
  },
);

test('a cluster that has an unsafe setting keeps it with a warning, until it is unset', () => {
  const scene = MaintenanceScene.formed('abc');
  const rollout = {
    id: 'f0',
    kind: 'restart',
    allowDowntime: false,
    tuning: { settings: { 'log-level': 'error' } },
  };
  const events = [
    { type: 'rollout.started', rollout },
    { type: 'rollout.ended', outcome: 'done' },
  ];
  scene.append(
    subjects.decision('prod'),
    newDecision('prod', scene.cluster, events, { by: 'test' }, scene.context),
  );
  expect(scene.view.warnings).toMatchObject([
    { code: 'unsafe-setting', hint: expect.stringContaining('--unset log-level') },
  ]);
  expect(scene.send('restart', { set: ['log-level=error'], dryRun: true }).error).toBeUndefined();
  scene.run();
  scene.send('restart', { unset: ['log-level'] });
  scene.run();
  expect(scene.view.warnings).toEqual([]);
});
