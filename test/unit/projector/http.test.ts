import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { checkHostHeader } from '../../../services/projector/http/auth.ts';
import { HTTP_TIMING } from '../../../services/projector/http/limits.ts';
import { HttpAddress } from '../../../shared/contracts/listen.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { call, metricsOf } from '../../support/http.ts';
import { awkwardText, forAll } from '../../support/property.ts';
import { Scene } from '../../support/scene.ts';
import { serveScene } from '../../support/served-scene.ts';
import { place, record } from '../../support/zoned-scene.ts';

const TOKEN = 'a-token-of-enough-length';
const refusal = (status: number, code: string, message = '') => ({
  status,
  body: { ok: false, error: { code, message: expect.stringContaining(message), hint: expect.any(String) } },
});

describe('views', () => {
  test('are those of the NATS queries, bare', async () => {
    const scene = Scene.formed('abc');
    const { url, ask } = await serveScene(scene);
    const { id } = scene.cluster.finished[0];
    for (const [path, subject] of [
      ['clusters', subjects.queryClusters],
      ['clusters/PROD', subjects.queryCluster('prod')],
      ['hosts/', subjects.queryHosts],
      [`operations/${id}`, subjects.queryOperation(id)],
    ]) {
      const { status, body } = await call(`${url}/v1/${path}`);
      expect(status).toBe(200);
      expect(body).toEqual(JSON.parse(JSON.stringify((await ask(subject, {})).data)));
    }
  });

  test('are not sent again while they are the same', async () => {
    const scene = Scene.formed('abc');
    const { url, sync } = await serveScene(scene);
    const { etag } = (await call(`${url}/v1/clusters`)).headers;
    const again = () => call(`${url}/v1/clusters`, { headers: { 'if-none-match': etag } });
    expect(await again()).toMatchObject({ status: 304, body: '' });
    scene.send('pause');
    await sync();
    expect(await again()).toMatchObject({ status: 200, body: [{ paused: true }] });
  });

  test('are withheld while the bus is away, though the server is alive', async () => {
    const { url, loseBus, state, sync } = await serveScene(Scene.formed('abc'));
    await loseBus();
    const paths = ['readyz', 'v1/clusters', 'v1/clusters/prod/health', 'v1/hosts', 'v1/events'];
    for (const answer of await Promise.all(paths.map((path) => call(`${url}/${path}`))))
      expect(answer).toMatchObject(refusal(503, 'view-behind'));
    expect(await call(`${url}/healthz`)).toMatchObject({ status: 200 });
    const series = await metricsOf(url);
    expect(series.quorate_projector_current).toBe(0);
    expect(Object.keys(series).filter((name) => /cluster|host|lag/.test(name))).toEqual([]);

    state.up = true;
    await sync();
    expect(await call(`${url}/readyz`)).toMatchObject({ status: 200 });
  });
});

test('bad requests are told what is wrong with them', async () => {
  const { url } = await serveScene(Scene.formed('abc'));
  for (const [path, status, code, message] of [
    ['/v1/clusters/nope', 404, 'unknown-cluster', 'known clusters: prod'],
    ['/v1/clusters/nope/health', 404, 'unknown-cluster', 'nope'],
    ['/v1/clusters/nope/events', 404, 'unknown-cluster', 'nope'],
    ['/v1/operations/nope', 404, 'unknown-operation', 'nope'],
    ['/v1/clusters/a.b', 400, 'invalid-request', '"a.b" is not a name'],
    [`/v1/clusters/${'x'.repeat(5000)}`, 400, 'invalid-request', 'is not a name'],
    ['/v1/clusters/%zz', 400, 'invalid-request', 'not a valid URL'],
    ['/v1/clusters/prod?att=3', 400, 'invalid-request', 'unknown field "att"'],
    ['/v1/clusters/prod?at=yesterday', 400, 'invalid-request', 'at: expected a sequence'],
    ['/v1/clusters/prod?at=2030-01-01T00:00:00', 400, 'invalid-request', 'with its zone'],
    ['/v1/clusters/prod?at=1', 404, 'before-cluster', 'its first event is 6'],
    ['/v1/clusters/prod?at=9999', 409, 'beyond-log', 'before 9999'],
    ['/v1/events?limit=1001', 400, 'invalid-request', 'from 1 to 1000'],
    ['/v1/events?after=-1', 400, 'invalid-request', 'after: expected a whole number'],
    ['/v1/events?after=1&after=2', 400, 'invalid-request', 'after'],
    ['/v1/events?after=1&before=9', 400, 'invalid-request', 'either forwards'],
    ['/v1/events?after=9999', 409, 'beyond-log', 'before 9999'],
    ['/v1/events/stream?after=9999', 409, 'beyond-log', 'before 9999'],
    ['/package.json', 404, 'unknown-path', '/package.json'],
  ] as const)
    expect(await call(url + path), path).toMatchObject(refusal(status, code, message));

  for (const method of ['POST', 'PUT', 'DELETE', 'OPTIONS'])
    expect(await call(`${url}/v1/clusters/prod`, { method })).toMatchObject({
      ...refusal(405, 'read-only'),
      headers: { allow: 'GET, HEAD' },
    });
  for (const path of ['/', '/v1/clusters/prod/health', '/v1/events/stream'])
    expect(await call(url + path, { method: 'HEAD' })).toMatchObject({ status: 200, body: '' });
  for (const path of ['/', '/v1/hosts', '/nope', '/%zz'])
    expect((await call(url + path)).headers).toMatchObject({
      'content-security-policy': expect.stringContaining("default-src 'none'"),
      'x-content-type-options': 'nosniff',
    });
});

test('health and metrics follow the verdict, and keep no value that is no longer known', async () => {
  const scene = Scene.formed('abc');
  const { url, sync } = await serveScene(scene);
  async function expectVerdict(health: string, status: number, failureTolerance: number | undefined) {
    await sync();
    expect(await call(`${url}/v1/clusters/prod/health`)).toMatchObject({ status, body: { health } });
    const series = await metricsOf(url);
    const raised = Object.keys(series).filter(
      (name) => name.startsWith('quorate_cluster_health') && series[name],
    );
    expect(raised).toEqual([`quorate_cluster_health{cluster="prod",health="${health}"}`]);
    expect(series['quorate_cluster_failure_tolerance{cluster="prod"}']).toBe(failureTolerance);
    return series;
  }

  expect(await expectVerdict('healthy', 200, 1)).toMatchObject({
    'quorate_member_stage{cluster="prod",host="c",stage="voter"}': 1,
    'quorate_member_leader{cluster="prod",host="a"}': 1,
    quorate_projector_lag_entries: 0,
    quorate_projector_sequence: scene.log.length,
  });
  scene.dead.add('c');
  expect(await expectVerdict('degraded', 200, 0)).toMatchObject({
    'quorate_member_up{cluster="prod",host="c"}': 0,
  });
  scene.dead.add('b');
  expect(await expectVerdict('unavailable', 503, 0)).toMatchObject({
    'quorate_cluster_available{cluster="prod"}': 0,
  });

  const { reportOf } = scene;
  scene.reportOf = (host) => ({ ...reportOf.call(scene, host), members: [] });
  const unknown = Object.keys(await expectVerdict('unknown', 503, undefined));
  expect(unknown.filter((name) => /_available|member_up/.test(name))).toEqual([]);
  scene.reportOf = reportOf;

  const ofProd = async () => Object.keys(await metricsOf(url)).filter((name) => name.includes('"prod"'));
  scene.send('destroy', { confirm: scene.cluster.incarnation });
  expect((await metricsOf(url)).quorate_projector_lag_entries).toBe(1);
  await sync();
  expect(await ofProd()).toEqual([
    'quorate_operation_age_seconds{cluster="prod",kind="destroy"}',
    'quorate_operation_blocked{cluster="prod",kind="destroy"}',
  ]);
  scene.run();
  await sync();
  expect(await ofProd()).toEqual([]);
});

test('the metrics follow zones, spares, and a replacement that is held, due and then made', async () => {
  const scene = Scene.formed('abc', 'abc');
  scene.downForMs = 20_000;
  const { url, sync, state } = await serveScene(scene);
  state.skewMs = scene.context.input.wall.getTime() - Date.now();
  const scrape = () => sync().then(() => metricsOf(url));
  const of = (metric: string, labels = '') => `quorate_${metric}{cluster="prod"${labels}}`;
  const zoneTolerance = of('cluster_zone_tolerance');
  const spares = of('cluster_usable_spares');
  const wait = of('cluster_replace_after_seconds');
  const acts = of('autopilot_recent_acts', ',act="replace"');
  const held = of('autopilot_held_acts', ',act="replace",code="no-spare"');
  const due = of('autopilot_next_act_timestamp_seconds', ',act="replace"');

  const plain = await scrape();
  expect(plain).toMatchObject({ [spares]: 0, [wait]: 600, [acts]: 0, 'quorate_host_spare{host="a"}': 0 });
  expect(Object.keys(plain).filter((name) => /zone|held|next_act/.test(name))).toEqual([]);
  for (const host of 'abc') place(scene, host, { zone: `rack-${host}` });
  expect(await scrape()).toMatchObject({
    [zoneTolerance]: 1,
    'quorate_host_zone{host="a",zone="rack-a"}': 1,
  });

  scene.dead.add('c');
  scene.run();
  const noSpare = of('cluster_warnings', ',code="no-spare"');
  expect(await scrape()).toMatchObject({ [zoneTolerance]: 0, [held]: 1, [noSpare]: 1 });

  place(scene, 'd', { zone: 'rack-c', spareFor: ['*'] });
  const waiting = await scrape();
  expect(waiting).toMatchObject({ [spares]: 1, 'quorate_host_spare{host="d"}': 1 });
  expect(waiting[held]).toBeUndefined();
  expect(waiting[due] - scene.context.input.wall.getTime() / 1000).toBeGreaterThanOrEqual(580);

  const reason = { code: 'member-gone', message: 'c is gone', hint: '' };
  const act = { type: 'autopilot.acted', act: 'replace', host: 'c', to: 'd', reason };
  // This is more than the view lists.
  record(scene, ...[...'123456'].map((operation) => ({ ...act, operation })));
  scene.send('policy', { replaceAfterMs: 0 });
  const after = await scrape();
  expect([after[acts], after[wait], after[due]]).toEqual([6, undefined, undefined]);
  state.skewMs += 7 * 3_600_000;
  expect((await scrape())[acts]).toBe(0);
});

test('a full disk is named by the readiness probe, with no path, and by the metrics', async () => {
  const { url, mirror: stateCache } = await serveScene(new Scene());
  const serverFaults = [{ code: 'server-disk-full', message: '/var/lib/secret-place is full', hint: '' }];
  vi.spyOn(stateCache, 'input').mockReturnValue({ ...stateCache.input(), serverFaults });
  const answer = await call(`${url}/readyz`);
  expect(answer).toMatchObject(refusal(503, 'server-disk-full', 'is full'));
  expect(JSON.stringify(answer.body)).not.toContain('secret-place');
  expect((await metricsOf(url))['quorate_server_faults{code="server-disk-full"}']).toBe(1);
  expect((await call(`${url}/healthz`)).status).toBe(200);
});

describe('without a token', () => {
  test('only a name of loopback is answered', async () => {
    const { url } = await serveScene(new Scene());
    const as = (host: string, path = '/v1/hosts') => call(url + path, { headers: { host } });
    for (const host of ['localhost', 'LOCALHOST:9000', '127.0.0.1:1', '[::1]:8379'])
      expect((await as(host)).status, host).toBe(200);
    for (const host of [
      'example.test',
      '127.0.0.1.example.test',
      'localhost.example.test:8379',
      '0.0.0.0',
      ':80',
    ])
      expect(await as(host)).toMatchObject(refusal(403, 'host-header-refused', host));
    for (const path of ['/', '/metrics', '/v1/views/stream'])
      expect((await as('example.test', path)).status).toBe(403);
  });

  test('no name under another domain passes for loopback', () => {
    const start = fc.constantFrom('localhost', '127.0.0.1', '[::1]', 'localhost:80');
    forAll(fc.tuple(start, awkwardText), ([name, text]) =>
      expect(checkHostHeader(`${name}${text}.test`)?.code).toBe('host-header-refused'),
    );
  });
});

describe('with a token', () => {
  const bearer = (token: string) => ({ headers: { authorization: `Bearer ${token}`, host: 'quorate.test' } });

  test('nothing about the fleet is told without it', async () => {
    const { url } = await serveScene(Scene.formed('abc'), TOKEN);
    const guarded = ['clusters', 'clusters/prod', 'clusters/prod/health', 'hosts', 'events'].map(
      (it) => `/v1/${it}`,
    );
    for (const path of [
      ...guarded,
      '/metrics',
      '/v1/events/stream',
      '/v1/views/stream',
      '/v1/session',
      '/nope',
    ]) {
      expect(await call(url + path), path).toMatchObject(refusal(401, 'token-required'));
      expect(await call(url + path, bearer(`${TOKEN}x`)), path).toMatchObject(refusal(401, 'token-wrong'));
    }
    for (const path of [...guarded, '/metrics'])
      expect((await call(url + path, bearer(TOKEN))).status).toBe(200);
    for (const path of ['/', '/healthz', '/readyz']) expect((await call(url + path)).status).toBe(200);
  });

  test('a browser trades it for a cookie that does not hold it, and that expires', async () => {
    const { url, state } = await serveScene(new Scene(), TOKEN);
    const [session] = (await call(`${url}/v1/session`, bearer(TOKEN))).headers['set-cookie'];
    expect(session).toMatch(/; HttpOnly; SameSite=Strict$/);
    expect(session).not.toContain(TOKEN);
    const [cookie] = session.split(';');
    const withCookie = (text: string) =>
      call(`${url}/v1/session`, { headers: { cookie: `other=1; ${text}` } });
    const again = await withCookie(cookie);
    expect([again.status, again.headers['set-cookie']]).toEqual([204, undefined]);
    expect((await withCookie(cookie.replace('=', '=9'))).status).toBe(401);
    state.skewMs = HTTP_TIMING.sessionMs;
    expect((await withCookie(cookie)).status).toBe(401);
  });
});

test.for([
  ['OFF', 'off'],
  ['9000', { address: '127.0.0.1', port: 9000 }],
  ['0.0.0.0', { address: '0.0.0.0', port: 8379 }],
  ['[::1]:80', { address: '::1', port: 80 }],
  ['http://localhost:80', undefined],
  ['localhost:70000', undefined],
])('--http %s', ([text, meant]) => expect(HttpAddress.safeParse(text).data).toEqual(meant));
