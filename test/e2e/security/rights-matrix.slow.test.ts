// Tries every kind of caller on every subject and route. The subjects and routes come from the source, and the expected
// rights are written here, apart from `authorize`. A new subject or route fails a test until it is given its rights.

import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { request } from 'node:http';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { AccessCommands, ROLES } from '../../../shared/contracts/access.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { CLUSTER_COMMANDS, HOST_COMMANDS } from '../../../shared/operations/index.ts';
import { plainNats } from '../../support/plain-nats.ts';
import { basicLogin } from '../../support/rights.ts';
import { Scene } from '../../support/scene.ts';
import { serveScene } from '../../support/served-scene.ts';
import { Site } from '../../support/site.ts';

const [clusters, ttlMs] = [['team-*'], 3_600_000];
const CALLERS = {
  olga: ['operator', {}],
  eve: ['operator', { ttlMs }],
  tina: ['operator', { clusters }],
  vera: ['viewer', {}],
  val: ['viewer', { ttlMs }],
  vic: ['viewer', { clusters, ttlMs }],
  billing: ['app', { clusters }],
  h: ['host', {}],
} as const;
const NAMES = Object.keys(CALLERS);

const FLEET = { operators: ['olga', 'eve'], readers: ['olga', 'eve', 'vera', 'val'] };
const OWN = { operators: [...FLEET.operators, 'tina'], readers: [...FLEET.readers, 'tina', 'vic'] };

type Case = [target: string, allowed: string[]];

/** Makes a case for a cluster of the confined callers, in two spellings, and for two that are not theirs. */
const onClusters = (
  target: (cluster: string) => string,
  who?: 'operators' | 'readers',
  more: { own?: string[]; any?: string[] } = {},
): Case[] => {
  const { own = [], any = [] } = more;
  return [
    ...['team-a', 'TEAM-A'].map((it): Case => [target(it), [...(OWN[who] ?? []), ...own, ...any]]),
    ...['prod', 'team'].map((it): Case => [target(it), [...(FLEET[who] ?? []), ...any]]),
  ];
};
const nobody = (...targets: string[]): Case[] => targets.map((target) => [target, []]);
const fromHost = (subject: (host: string) => string): Case[] => [
  [subject('h'), ['h']],
  ...nobody(subject('other')),
];

/** These entries of the table are only patterns that match others. */
const PATTERNS = [
  'commands',
  'hostCommands',
  'accessRequests',
  'secretRequests',
  'events',
  'queries',
  'snapshotRequests',
  'logRequests',
  'setAsideRequests',
  'memberEvents',
  'clusterEventFilters',
  'fromAgent',
  'toAgent',
];

const SUBJECT_CASES: Record<string, Case[]> = {
  command: Object.keys(CLUSTER_COMMANDS).flatMap((verb) =>
    onClusters((it) => subjects.command(it, verb), 'operators', {
      own: ['cert-issue', 'cert-confirm'].includes(verb) ? ['billing'] : [],
    }),
  ),
  hostCommand: Object.keys(HOST_COMMANDS).map((verb) => [subjects.hostCommand('h', verb), FLEET.operators]),
  access: Object.keys(AccessCommands).map((verb) => [subjects.access('x', verb), OWN.operators]),
  accessList: [[subjects.accessList, OWN.operators]],
  accessReadmit: [[subjects.accessReadmit, OWN.operators]],
  // Only olga gets a token. The others are refused once the command has been read.
  accessToken: [[subjects.accessToken, OWN.operators]],
  secret: [
    ...['rotate', 'cancel', 'status'].map((verb): Case => [subjects.secret(verb), ['olga']]),
    [subjects.secret('renew'), NAMES],
  ],
  renewCredentials: nobody(subjects.renewCredentials('other')),
  amongServers: nobody(...['join', 'rotation', 'applied', 'request.1'].map(subjects.amongServers)),
  queryExposures: [[subjects.queryExposures, OWN.readers]],
  queryCluster: onClusters(subjects.queryCluster, 'readers', { own: ['billing'] }),
  queryWait: onClusters(subjects.queryWait, 'readers', { any: ['h'] }),
  queryClusterEvents: onClusters(subjects.queryClusterEvents, 'readers'),
  queryClusters: [[subjects.queryClusters, OWN.readers]],
  queryHosts: [[subjects.queryHosts, OWN.readers]],
  queryEvents: [[subjects.queryEvents, OWN.readers]],
  queryOperation: [[subjects.queryOperation('1'), OWN.readers]],
  snapshotRequest: [
    ...onClusters((it) => subjects.snapshotRequest(it, 'list'), 'readers'),
    ...onClusters((it) => subjects.snapshotRequest(it, 'read'), 'operators', { any: ['h'] }),
    ...onClusters((it) => subjects.snapshotRequest(it, 'upload'), 'operators'),
    ...onClusters((it) => subjects.snapshotRequest(it, 'ranges'), 'readers'),
    ...(['build', 'verify', 'delete'] as const).flatMap((verb) =>
      onClusters((it) => subjects.snapshotRequest(it, verb), 'operators'),
    ),
  ],
  // Nothing listens there but during a test restore, which answers only its host.
  snapshotToVerify: [],
  toScheduler: nobody(subjects.toScheduler('any')),
  // Its cases need the subject that the server hands out.
  snapshotParts: [],
  logs: onClusters((it) => subjects.logs(it, 'h'), 'readers'),
  setAsideList: [[subjects.setAsideList('h'), OWN.readers]],
  setAsideDelete: onClusters((it) => subjects.setAsideDelete('h', it), 'operators'),
  ...Object.fromEntries(
    ['readLog', 'readChanges', 'verifySnapshot', 'listFolders', 'deleteFolder'].map((key) => [
      key,
      nobody(subjects[key]('other', 'boot')),
    ]),
  ),
  checkUp: [[subjects.checkUp('other'), FLEET.operators]],
  memberEvent: [
    ...fromHost((host) => subjects.memberEvent('team-a', host, 'voter')),
    ...nobody(subjects.memberEvent('team-a', 'h', 'removed')),
  ],
  ...Object.fromEntries(
    ['report', 'certify', 'login', 'admission'].map((key) => [key, fromHost(subjects[key])]),
  ),
  ...Object.fromEntries(
    ['answer', 'assign', 'probe', 'turnAway', 'pace', 'surveyEtcd', 'takeSnapshot', 'checkLogin'].map(
      (key) => [key, nobody(subjects[key]('other', 'boot', 'member'))],
    ),
  ),
  ...Object.fromEntries(
    [
      'refused',
      'decision',
      'hostEvent',
      'accessEvent',
      'auditEvent',
      'disconnected',
      'loginRefused',
      'jetStream',
    ].map((key) => [key, nobody(subjects[key]('team-a'))]),
  ),
  ...Object.fromEntries(
    ['rollCall', 'snapshotStatuses', 'sessions'].map((key) => [key, nobody(subjects[key])]),
  ),
  from: nobody(subjects.from('operator', 'operator', subjects.queryClusters)),
  to: nobody(subjects.to('vic', subjects.decision('team-a'))),
  toInbox: nobody(subjects.toInbox('vic', '_INBOX.a')),
  consumerTraffic: nobody(subjects.consumerTraffic('$JS.FC.QUORATE.vic~a.x')),
};

const JETSTREAM_CASES: Case[] = [
  ...['INFO', 'STREAM.NAMES', 'STREAM.INFO.QUORATE'].map((call): Case => [call, OWN.readers]),
  ['STREAM.MSG.GET.QUORATE', [...OWN.readers, 'h']],
  ...[
    'CREATE.QUORATE',
    'CREATE.QUORATE.x',
    'INFO.QUORATE.x',
    'DELETE.QUORATE.x',
    'NAMES.QUORATE',
    'LIST.QUORATE',
    'DURABLE.CREATE.QUORATE.x',
  ].map((call): Case => [`CONSUMER.${call}`, FLEET.readers]),
  ...nobody('CONSUMER.NAMES.OTHER', 'CONSUMER.CREATE.OTHER'),
  ...nobody('STREAM.LIST', 'STREAM.PURGE.QUORATE', 'STREAM.DELETE.QUORATE', 'DIRECT.GET.QUORATE'),
].map(([call, allowed]) => [`$JS.API.${call}`, allowed]);

const ROUTE_CASES: Record<string, Case[]> = {
  ...Object.fromEntries(['/', '/healthz', '/readyz'].map((path) => [path, [[path, NAMES]]])),
  ...Object.fromEntries(
    [
      '/v1/clusters',
      '/v1/hosts',
      '/v1/operations/:id',
      '/v1/events',
      '/v1/events/stream',
      '/v1/views/stream',
      '/v1/session',
      '/metrics',
    ].map((path) => [path, [[path.replace(':id', '1'), OWN.readers]]]),
  ),
  ...Object.fromEntries(
    ['health', 'events', 'events/stream'].map((end) => [
      `/v1/clusters/:name/${end}`,
      onClusters((it) => `/v1/clusters/${it}/${end}`, 'readers'),
    ]),
  ),
  '/v1/clusters/:name': [
    ...onClusters((it) => `/v1/clusters/${it}`, 'readers', { own: ['billing'] }),
    ...onClusters((it) => `/v1/clusters/${it}?at=1`, 'readers'),
  ],
};

/** No request accepts this body, so one that is allowed changes nothing. */
const BODY = '{"matrix":true}';

let site: Site;
beforeAll(async () => {
  site = await Site.create();
  await site.startServer();
  await Promise.all(Object.entries(CALLERS).map(([name, [role, limits]]) => site.grant(name, role, limits)));
  // This stands in for an agent, for whose answer the gateway would otherwise wait.
  const inside = await plainNats(site, 'control-plane');
  inside.nats.subscribe(subjects.checkUp('other'), {
    callback: (_, { reply }) => inside.nats.publish(subjects.from('host', 'other', reply), '{}'),
  });
  const { subject } = await (await plainNats(site)).ask(subjects.snapshotRequest('x', 'upload'), {
    id: 'u',
    bytes: 1,
  });
  SUBJECT_CASES.snapshotParts = onClusters((it) => `${subject.replace('.x.', `.${it}.`)}.end`, 'operators');
});
afterAll(() => site.close());

test('every role, subject and route has its cases', async () => {
  expect(new Set(Object.values(CALLERS).map(([role]) => role))).toEqual(new Set(ROLES));
  expect([...Object.keys(SUBJECT_CASES), ...PATTERNS].sort()).toEqual(Object.keys(subjects).sort());
  const routes = new Set<string>();
  const listen = ({ fastify }) => fastify.addHook('onRoute', ({ url }) => void routes.add(url));
  subscribe('fastify.initialization', listen);
  await serveScene(Scene.formed('a')).finally(() => unsubscribe('fastify.initialization', listen));
  expect([...routes].sort()).toEqual(Object.keys(ROUTE_CASES).sort());
});

test.for(NAMES)('%s is served on exactly its subjects', async (name) => {
  const arrived = await (await plainNats(site, 'control-plane')).collect('quorate.>');
  const { nats } = await plainNats(site, name);
  const cases = [...Object.values(SUBJECT_CASES).flat(), ...JETSTREAM_CASES];
  const wrong = await Promise.all(
    cases.map(async ([subject, allowed]) => {
      const expected = allowed.includes(name);
      // A subject that the account does not import may get no answer at all.
      const answer = await nats.request(subject, BODY, { timeout: expected ? 30_000 : 1000 }).then(
        (it) => it.string(),
        () => undefined,
      );
      const served = answer !== undefined && !/may not (send on|call)/.test(answer);
      return served === expected ? [] : `${subject}: ${answer}`;
    }),
  );
  expect(wrong.flat()).toEqual([]);
  // Only the gateway's check-up passes a caller's body on under another subject than the caller's own.
  const own = new RegExp(
    `^quorate\\.as\\.[a-z-]+\\.${name}\\.${FLEET.operators.includes(name) ? '|check-up$' : ''}`,
  );
  expect(arrived.filter(({ subject, body }) => body?.matrix && !own.test(subject))).toEqual([]);
});

test.for(NAMES)('%s is served on exactly its routes', async (name) => {
  const statusOf = (path: string, method: string) =>
    new Promise((resolve, reject) => {
      const options = { method, agent: false, headers: basicLogin(site, name) };
      request(`${site.httpUrl}${path}`, options, (response) => resolve(response.destroy().statusCode))
        .on('error', reject)
        .end();
    });
  for (const [path, allowed] of Object.values(ROUTE_CASES).flat()) {
    for (const method of ['GET', 'HEAD'])
      expect(allowed.includes(name) ? [200, 204, 404] : [403], `${method} ${path}`).toContain(
        await statusOf(path, method),
      );
  }
});
