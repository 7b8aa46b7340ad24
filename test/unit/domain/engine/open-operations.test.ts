// What every command does while every kind of operation is open.

import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { findOperationRecord } from '../../../../shared/domain/model/evolve/operations.ts';
import { CLUSTER_COMMANDS, HOST_COMMANDS } from '../../../../shared/operations/index.ts';
import { COMMANDS, SITUATIONS } from '../../../support/open-operations.ts';

/**
 * A cell says how the command is answered, and how both operations have ended once planner and agents are at rest.
 *
 *   .   It changes nothing, and there is nothing to wait for.
 *   =   It changes nothing, and its caller follows the open operation, which finishes.
 *   +   It is recorded, and both finish.
 *   >   It is recorded and finishes, and the open operation is superseded.
 *   <   It is recorded, and then superseded by the open operation, which finishes.
 *   w   It is recorded and finishes. The open operation waits, with a reason, for a person.
 *   W   It is recorded, and waits with a reason. Its answer warned of that.
 *
 * Two letters are a refusal, by `REFUSALS`. The rows are `COMMANDS`, and the columns `SITUATIONS`.
 */
const TABLE = `
                                 form, before the bootstrap
                                 :  add d
                                 :  :  remove c
                                 :  :  :  replace c d
                                 :  :  :  :  members a,b,e
                                 :  :  :  :  :  repair of c
                                 :  :  :  :  :  :  restart --set
                                 :  :  :  :  :  :  :  upgrade
                                 :  :  :  :  :  :  :  :  downgrade
                                 :  :  :  :  :  :  :  :  :  defrag
                                 :  :  :  :  :  :  :  :  :  :  snapshot-save
                                 :  :  :  :  :  :  :  :  :  :  :  safety-snapshot
                                 :  :  :  :  :  :  :  :  :  :  :  :  restore --hosts a,b,d, preparing
                                 :  :  :  :  :  :  :  :  :  :  :  :  :  restore, starting
                                 :  :  :  :  :  :  :  :  :  :  :  :  :  :  recover from a
                                 :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  drain c
                                 :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  undrain c
                                 :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  adopt
                                 :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  destroy
                                 :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  release
                                 :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  move-leader c
                                 :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  cert-revoke
                                 :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  cert-rotate-ca
                                 :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  restart --tls on
                                 :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  import a,b,c
                                 :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  :  cancel of an import
form a,b,c                     | =  cd cd cd cd =  .  .  .  .  .  .  rs +  rs .  .  .  +  np .  .  .  .  ob ob
import a,b,c                   | cd cd cd cd cd cd cd cd cd cd cd cd cd cd cd cd cd cd en en cd cd cd cd =  sc
add d                          | +  =  +  =  +  +  +  +  +  +  +  +  rs +  rs W  +  +  uc uc +  +  +  +  ob ob
add c                          | =  .  >  >  >  =  .  .  .  .  .  .  rs +  rs .  .  .  uc uc .  .  .  .  ob ob
remove c                       | >  +  =  =  =  >  qr qr qr qr +  +  rs +  rs +  >  >  uc uc >  +  w  w  ob ob
remove d                       | nm >  nm >  nm nm nm nm nm nm nm nm rs nm rs nm nm nm uc uc nm nm nm nm ob ob
replace c d                    | >  +  +  =  +  >  +  +  +  +  +  +  rs +  rs +  >  >  uc uc >  +  +  +  ob ob
replace b b                    | =  +  +  +  +  +  +  +  +  +  +  +  rs +  rs qr +  +  uc uc +  +  +  +  ob ob
members a,b,e                  | >  >  +  >  =  >  +  +  +  +  +  +  rs +  rs +  >  >  uc uc >  +  +  +  ob ob
restart --set                  | nf +  qr +  +  +  =  ro ro ro +  +  rs +  rs hd +  +  uc uc +  +  +  +  ob ob
restart --set --allow-downtime | nf +  +  +  +  +  +  ro ro ro +  +  rs +  rs hd +  +  uc uc +  +  +  +  ob ob
restart                        | nf +  qr +  +  +  ro ro ro ro +  +  rs +  rs hd +  +  uc uc +  +  +  +  ob ob
upgrade                        | nf +  qr +  +  +  ro =  ro ro +  +  rs +  rs hd +  +  uc uc +  +  +  +  ob ob
upgrade --allow-downtime       | nf +  +  +  +  +  ro +  ro ro +  +  rs +  rs hd +  +  uc uc +  +  +  +  ob ob
downgrade                      | nf +  qr +  +  +  ro ro =  ro +  +  rs +  rs hd +  +  uc uc +  +  +  +  ob ob
defrag                         | nf +  qr +  +  +  ro ro ro =  +  +  rs +  rs hd +  +  uc uc +  +  +  +  ob ob
defrag --allow-downtime        | nf +  +  +  +  +  ro ro ro +  +  +  rs +  rs hd +  +  uc uc +  +  +  +  ob ob
defrag --compact               | nf +  qr +  +  +  ro ro ro +  +  +  rs +  rs hd +  +  uc uc +  +  +  +  ob ob
move-leader c                  | nf +  nm nm nm cl +  +  +  +  +  +  rs +  rs hd +  +  uc uc =  +  +  +  ob ob
snapshot-save                  | nf +  +  +  +  +  +  +  +  +  +  +  rs +  rs +  +  +  uc uc +  +  +  +  +  +
snapshot-schedule              | +  +  +  +  +  +  +  +  +  +  +  +  +  +  +  +  +  +  uc uc +  +  +  +  +  +
policy                         | +  +  +  +  +  +  +  +  +  +  +  +  +  +  +  +  +  +  uc uc +  +  +  +  +  +
restore                        | >  >  >  >  >  >  >  >  >  >  +  +  rs +  as hd +  +  uc uc >  >  >  >  ob ob
restore --hosts a,b,d          | >  >  >  >  >  >  >  >  >  >  +  +  =  +  rs >  +  +  uc uc >  >  >  >  ob ob
recover                        | nf hq hq hq hq hq hq hq hq hq hq hq hq hq =  hq hq hq uc uc hq hq hq hq ob ob
drain a                        | w  +  qr w  w  qr qr qr qr qr +  +  rs +  rs qr +  +  +  +  +  +  w  w  ob ob
drain c                        | w  +  +  +  +  w  qr qr qr w  +  +  rs +  rs +  >  +  +  +  >  +  w  w  ob ob
drain c --allow-downtime       | w  +  +  +  +  w  w  w  w  w  +  +  rs +  rs +  >  +  +  +  >  +  w  w  ob ob
drain d                        | +  w  +  w  +  +  +  +  +  +  +  +  rs +  +  +  +  +  +  +  +  +  +  +  +  +
undrain c                      | .  .  .  .  .  .  .  .  .  .  .  .  .  +  <  >  +  .  .  .  .  .  .  .  .  .
forget d                       | ho hu ho hu ho ho ho ho ho ho ho ho ho ho ho ho ho ho ho ho ho ho ho ho ho ho
pause                          | w  w  w  w  w  w  w  w  w  w  +  +  w  +  w  w  +  +  uc uc w  w  w  w  w  w
resume                         | .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  uc uc .  .  .  .  .  .
cancel                         | cc cc cc cc cc cc >  >  >  >  >  >  >  cc >  cc cc cc uc uc >  cc >  cc >  =
adopt                          | .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  uc uc .  .  .  .  .  .
adopt, with the log behind     | >  +  >  >  >  >  >  >  >  >  >  >  >  >  >  +  +  +  +  >  >  >  >  >  >  >
destroy                        | >  >  >  >  >  >  >  >  >  >  >  >  >  >  >  >  >  >  =  uc >  >  >  >  ob ob
release                        | sc sc sc sc sc sc sc sc sc sc sc sc sc sc sc hd sc sc uc =  sc sc sc sc sc sc
export                         | sc sc sc sc sc sc sc sc sc sc sc sc sc sc sc sc sc sc uc uc sc sc sc sc ob ob
cert-issue                     | +  +  +  +  +  +  +  +  +  +  +  +  +  +  +  +  +  +  uc uc +  +  +  +  to to
cert-confirm                   | .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  uc uc .  .  .  .  .  .
cert-forget                    | ux ux ux ux ux ux ux ux ux ux ux ux ux ux ux ux ux ux uc uc ux ux ux ux ux ux
cert-revoke                    | +  +  +  +  +  +  +  +  +  +  +  +  <  +  +  +  +  +  uc uc +  +  +  +  ob ob
cert-rotate-ca                 | nf +  qr +  +  +  +  +  +  +  +  +  rs +  rs qr +  +  uc uc +  +  =  rr ob ob
restart --san                  | +  +  +  +  +  +  +  +  +  +  +  +  rs +  rs +  +  +  uc uc +  +  +  +  ob ob
login-set                      | +  +  +  +  +  +  +  +  +  +  +  +  rs +  rs +  +  +  uc uc +  +  +  +  +  +
login-remove                   | .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  uc uc .  .  .  .  .  .
login-reencrypt                | .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  .  uc uc .  .  .  .  .  .
`;

const REFUSALS = {
  'cannot-cancel': 'cc',
  'cannot-lead': 'cl',
  'cluster-differs': 'cd',
  'cluster-observed': 'ob',
  'etcd-not-found': 'en',
  'host-drained': 'hd',
  'host-in-use': 'hu',
  'host-online': 'ho',
  'has-quorum': 'hq',
  'agent-silent': 'as',
  'no-free-ports': 'np',
  'not-a-member': 'nm',
  'not-formed': 'nf',
  'quorum-at-risk': 'qr',
  'restore-running': 'rs',
  'rollout-running': 'ro',
  'rotation-running': 'rr',
  'still-changing': 'sc',
  'tls-off': 'to',
  'unknown-certificate': 'ux',
  'unknown-cluster': 'uc',
};

/** These are finished in the decision that records them, or open no operation. */
const NEVER_OPEN = [
  'pause',
  'resume',
  'snapshot-schedule',
  'policy',
  'forget',
  'export',
  'cert-issue',
  'cert-confirm',
  'cert-forget',
  'login-set',
  'login-remove',
  'login-reencrypt',
];

const verbOf = (name: string) => name.split(/[ ,]/)[0];
const verbsOf = (names: object) => [...new Set(Object.keys(names).map(verbOf))].sort();

function cellOf(command: string, situation: string) {
  const scene = SITUATIONS[situation]();
  const [open, ...others] = scene.cluster.open;
  expect([open.kind, ...others]).toEqual([verbOf(situation)]);

  const answer = COMMANDS[command](scene);
  if (!answer.ok) return REFUSALS[answer.error.code] ?? answer.error.code;
  if (NEVER_OPEN.includes(verbOf(command))) expect(answer.done, command).toBe(true);
  scene.run();

  const where = `${command} during ${situation}`;
  for (const { host, intent } of scene.assignments())
    if (scene.fleet.hosts.get(host).drained && scene.cluster.open.every(({ kind }) => kind !== 'drain'))
      expect(intent, `${where}: ${host} is drained`).not.toBe('run');
  for (const { id } of scene.cluster.open) {
    const codes = scene.operation({ operation: id }).waitingFor.map(({ code }) => code);
    expect(codes, where).not.toContain('controller-due');
  }

  const endOf = (id: string) => findOperationRecord(scene.cluster, id).outcome ?? 'waits';
  const [first, own] = [endOf(open.id), answer.done ? 'done' : endOf(answer.operation)];
  const recorded = answer.decision !== undefined || answer.events?.length > 0;
  if (!recorded && first === 'done') return answer.done ? '.' : answer.operation === open.id ? '=' : '?';
  if (own === 'waits' && [...answer.warnings, ...answer.obstacles].length > 0) return 'W';
  const ends = { 'done done': '+', 'superseded done': '>', 'done superseded': '<', 'waits done': 'w' };
  return ends[`${first} ${own}`] ?? `${first}/${own}`;
}

const rows = TABLE.split('\n')
  .filter((line) => line.includes('|') && !line.startsWith(' '))
  .map((line) => line.split('|').map((part) => part.trim()));

test.for(rows)('%s', ([command, cells]) => {
  const situations = Object.keys(SITUATIONS);
  const bySituation = (row: string[]) =>
    Object.fromEntries(row.map((cell, index) => [situations[index], cell]));
  expect(bySituation(situations.map((it) => cellOf(command, it)))).toEqual(bySituation(cells.split(/ +/)));
});

/** These leave no cluster to pause or drain. */
const ENDS = ['form, before the bootstrap', 'destroy', 'release'];

test.for(Object.keys(SITUATIONS).filter((it) => !ENDS.includes(it)))(
  'an adoption with the log behind keeps the pause and the drains during %s',
  (situation) => {
    const scene = SITUATIONS[situation]();
    const drained = () => [
      ...new Set(scene.cluster.members.flatMap(({ host, drain }) => (drain ? host : []))),
    ];
    COMMANDS.pause(scene);
    // A restore or a recovery that prepares refuses the drain.
    const hosts = COMMANDS['drain c --allow-downtime'](scene).ok ? ['c'] : [];
    expect(drained()).toEqual(hosts);

    const { decision } = COMMANDS['adopt, with the log behind'](scene);
    expect(decision.events[0].type).toBe('cluster.adopted');
    scene.run();
    expect([scene.cluster.paused, drained()]).toEqual([true, hosts]);
  },
);

describe('the table is complete', () => {
  const verbs = Object.keys({ ...CLUSTER_COMMANDS, ...HOST_COMMANDS });

  test('it has a row for every command', () => {
    expect(rows.map(([command]) => command)).toEqual(Object.keys(COMMANDS));
    expect(verbsOf(COMMANDS)).toEqual(verbs.toSorted());
  });

  test('its heading names the situations in their order', () => {
    const heading = TABLE.split('\n').filter((line) => line.startsWith(' '));
    expect(heading.map((line) => line.replace(/^[ :]+/, ''))).toEqual(Object.keys(SITUATIONS));
  });

  test('it has a column for every kind of operation, those that the planner opens by itself included', () => {
    const sources = readdirSync('shared/operations', { recursive: true, encoding: 'utf8' })
      .filter((name) => name.endsWith('.ts'))
      .map((name) => readFileSync(`shared/operations/${name}`, 'utf8'));
    // A kind is a literal, or a constant of the same file. Any other expression is taken as it stands, and so fails.
    const unasked = sources.flatMap((text) =>
      [...text.matchAll(/type: 'operation\.opened'[^}]*?kind: ([^,]+),/g)].map(
        ([, kind]) => (text.split(`const ${kind} = `)[1] ?? kind).match(/'([\w-]+)'/)?.[1] ?? kind,
      ),
    );
    const kinds = new Set([...verbs.filter((verb) => !NEVER_OPEN.includes(verb)), ...unasked]);
    expect(verbsOf(SITUATIONS)).toEqual([...kinds].sort());
  });
});
