import { describe, expect, test } from 'vitest';
import { planRounds } from '../../tools/chaos/campaign.ts';
import type { Check } from '../../tools/chaos/history.ts';
import { judgeCheck, judgeLeftovers, judgeSettled } from '../../tools/chaos/judges.ts';
import { totals } from '../../tools/chaos/report.ts';

const HOSTS = ['a', 'b', 'c'];
const identity = (host: string) => ({
  host,
  id: `${host}1`,
  peerUrl: `http://${host}:2380`,
  clientUrl: `http://${host}:2379`,
});

const goodCheck = () =>
  ({
    clusterId: 'c1d',
    view: {
      clusterId: 'c1d',
      health: 'healthy',
      summary: 'as summarised',
      settled: true,
      warnings: [{ code: 'even-size', message: 'harmless' }],
      members: HOSTS.map((host) => ({ ...identity(host), stage: 'voter' })),
    },
    operations: [
      { kind: 'add', text: 'add c', outcome: 'done' },
      { kind: 'add', text: 'add d', outcome: 'superseded' },
      { kind: 'drain', text: 'drain a', outcome: 'refused' },
      { kind: 'restart', text: 'restart', outcome: 'reverted', detail: 'a has no space left on device' },
    ],
    etcds: HOSTS.map((host, n) => ({ host, pid: 100 + n })),
    exits: [],
    acknowledged: { k1: '1', k2: '2' },
    fresh: 2,
    version: '3.5.1',
    snapshots: {
      saved: { id: 's1', incarnation: 'i', revision: 3 },
      newest: { id: 's2', incarnation: 'i', revision: 4 },
      keysAtPoint: ['saved'],
    },
    owedAtPoint: ['saved'],
    testimonies: HOSTS.map((host) => ({
      host,
      // A write that timed out may have taken effect all the same.
      values: { k1: '1', k2: '2', k3: '3' },
      version: '3.5.1',
      hash: { revision: 4, value: 77 },
      listed: HOSTS.toReversed().map((it) => ({ ...identity(it), learner: false })),
    })),
  }) as Check;

/** Makes it the check of a cluster that has been released. */
const release = (check: Check) =>
  Object.assign(check, {
    released: structuredClone({ view: check.view, etcds: check.etcds }),
    view: null,
    gone: true,
  });

type Harm = [what: string, harm: (check: Check) => unknown, complaint: string];

const UNREST: Harm[] = [
  ['no view', (it) => Object.assign(it, { view: null }), 'no projector answers'],
  [
    'a degraded cluster',
    (it) => Object.assign(it.view, { health: 'degraded' }),
    'is degraded: as summarised',
  ],
  ['an unsettled cluster', (it) => Object.assign(it.view, { settled: false }), 'has not settled'],
  [
    'an open operation',
    (it) => Object.assign(it.operations[0], { outcome: 'open' }),
    '"add c" has not ended',
  ],
  [
    'an operation that was accepted and then forgotten',
    (it) => Object.assign(it.operations[0], { outcome: 'failed', detail: 'unknown-operation' }),
    '"add c" failed: unknown-operation',
  ],
  [
    'a rejected setting that is called done',
    (it) => it.operations.push({ kind: 'bad setting', text: 'restart x=y', outcome: 'done' }),
    '"restart x=y" ended as done',
  ],
  [
    'a good setting that is taken back',
    (it) => it.operations.push({ kind: 'setting', text: 'restart x=y', outcome: 'reverted' }),
    '"restart x=y" ended as reverted',
  ],
  [
    'a cluster that has vanished',
    (it) => Object.assign(it, { view: null, gone: true }),
    'no longer knows the cluster',
  ],
  ...['server-disk-full', 'agent-error', 'clock-offset'].map(
    (code): Harm => [
      `a warning ${code} that stays`,
      (it) => it.view.warnings.push({ code, message: 'as it was', hint: '' }),
      'outlasted its cause: as it was',
    ],
  ),
  [
    'a release that leaves the cluster shown',
    (it) => Object.assign(it, { released: { ...it } }),
    'is still shown',
  ],
  [
    'a released member that was restarted',
    (it) => release(it).etcds[1].pid++,
    'released member on b has been stopped',
  ],
  ['a crashed service', (it) => it.exits.push('projector ended'), 'projector ended without being killed'],
  [
    'a second etcd',
    (it) => it.etcds.push({ host: 'b', pid: 9 }),
    'b runs 2 etcd processes, and should run 1',
  ],
  ['a stray etcd', (it) => it.etcds.push({ host: 'd', pid: 9 }), 'd runs 1 etcd processes, and should run 0'],
  ['a member with no etcd', (it) => it.etcds.pop(), 'c runs 0 etcd processes, and should run 1'],
];

const DAMAGE: Harm[] = [
  ['a second bootstrap', (it) => Object.assign(it.view, { clusterId: 'bad' }), 'was c1d, and is now bad'],
  ['a restore under the old id', (it) => Object.assign(it, { replaced: true }), 'has the old id c1d'],
  [
    'a member that the upgrade has missed',
    (it) => Object.assign(it.testimonies[1], { version: '3.4.9' }),
    'b runs etcd 3.4.9',
  ],
  ['a write that the saved changes lack', (it) => it.owedAtPoint.push('lost'), 'the saved changes lack 1'],
  [
    'an older snapshot as the newest',
    (it) => Object.assign(it.snapshots.newest, { revision: 2 }),
    's2 is given as the newest',
  ],
  [
    'a snapshot of the former cluster as the newest',
    (it) => Object.assign(it.snapshots.newest, { incarnation: 'h' }),
    's2 is given as the newest',
  ],
  [
    'a released member that was not read',
    (it) => release(it).testimonies.pop(),
    'the member on c was not read',
  ],
  [
    'a write lost in a release',
    (it) => delete release(it).testimonies[0].values.k1,
    'a has lost 1 acknowledged',
  ],
  ['a member that was not read', (it) => it.testimonies.pop(), 'the member on c was not read'],
  ['a round with no writes', (it) => Object.assign(it, { fresh: 0 }), 'no write has been acknowledged'],
  ['a write lost on one member', (it) => delete it.testimonies[2].values.k2, 'c has lost 1 acknowledged'],
  ['a changed value', (it) => Object.assign(it.testimonies[0].values, { k1: '9' }), 'such as k1'],
  ['another hash', (it) => it.testimonies[1].hash.value++, 'b has 78 at revision 4'],
  ['a hash of another revision', (it) => it.testimonies[1].hash.revision++, 'b has 77 at revision 5'],
  ['a member that etcd lacks', (it) => it.testimonies[1].listed.pop(), 'etcdctl on b lists'],
  [
    'a member that the view lacks',
    (it) => it.testimonies[1].listed.push({ ...identity('d'), learner: true }),
    'etcdctl on b lists',
  ],
  ...Object.entries({ id: 'f', peerUrl: 'http://x:1', clientUrl: 'http://x:2', learner: true }).map(
    ([field, value]): Harm => [
      `a listed member whose ${field} differs`,
      (it) => Object.assign(it.testimonies[0].listed[0], { [field]: value }),
      'etcdctl on a lists',
    ],
  ),
];

function harmed(harm: Harm[1]) {
  const check = goodCheck();
  harm(check);
  return check;
}

describe('the judges of the fault campaign', () => {
  test('pass a good check', () => {
    expect(judgeCheck(goodCheck())).toEqual([]);
    expect(judgeCheck(release(goodCheck()))).toEqual([]);
  });

  test.each([...UNREST, ...DAMAGE])('complain of %s, and of nothing else', (_, harm, complaint) => {
    expect(judgeCheck(harmed(harm))).toEqual([expect.stringContaining(complaint)]);
  });

  test.each(UNREST)('see no calm in %s', (_, harm, complaint) => {
    expect(judgeSettled(harmed(harm))).toEqual([expect.stringContaining(complaint)]);
  });

  test('complain of a write that every member has lost, though their hashes agree', () => {
    const complaints = judgeCheck(harmed((it) => Object.assign(it.acknowledged, { k4: '4' })));
    expect(complaints).toEqual(HOSTS.map((host) => `${host} has lost 1 acknowledged writes, such as k4`));
  });

  test.each(['processes', 'namespaces', 'folders'])('complain of %s that are left', (kind) => {
    const nothing = { processes: [], namespaces: [], folders: [] };
    expect(judgeLeftovers(nothing)).toEqual([]);
    expect(judgeLeftovers({ ...nothing, [kind]: ['this'] })).toEqual(['left behind: this']);
  });
});

test.each([
  [1, 0.1],
  [30, 0.5],
  [300, 10],
  [10_000, 5],
])(
  'a campaign of %i faults in %d minutes has every kind of round, and keeps to its bounds',
  (faults, minutes) => {
    const plan = planRounds({ faults, minutes });
    const themes = plan.map(({ theme }) => theme);
    expect(themes).toEqual(expect.arrayContaining(['restore', 'upgrade', 'recover']));
    expect(themes.indexOf('release')).toBe(themes.length - 1);
    expect(plan.reduce((sum, round) => sum + round.faults, 0)).toBe(faults);
    expect(plan.reduce((sum, round) => sum + round.stormMs, 0)).toBeCloseTo(minutes * 60_000);
  },
);

test('the totals of a campaign count faults, outcomes and writes by kind', () => {
  const faults = ['kill -9 etcd', 'cut from bus', 'kill -9 etcd'].map((kind) => ({ kind, target: 'a' }));
  Object.assign(faults[0], { during: 'promote d' });
  const history = { faults, operations: goodCheck().operations, checks: [goodCheck(), goodCheck()] };
  expect(totals(history)).toEqual([
    'Faults: 3, 1 of them while a step was open',
    '  cut from bus          1',
    '  kill -9 etcd          2',
    'Operations: 1 done, 1 refused, 1 reverted, 1 superseded',
    '  add                   1 done, 1 superseded',
    '  drain                 1 refused',
    '  restart               1 reverted',
    'Writes acknowledged: 4',
    'Checks: 2',
  ]);
});
