import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { GAUGES } from '../../../services/projector/http/metrics.ts';
import { example, outputOf, shellOn } from '../../support/docs.ts';
import { call, listen, metricsOf } from '../../support/http.ts';
import { programs } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const TOKEN = '0123456789abcdef-token';

function promtool(args: string[], input?: string) {
  const { status, stdout, stderr, error } = spawnSync('promtool', args, { input, encoding: 'utf8' });
  expect(status, error?.message ?? stdout + stderr).toBe(0);
}

/** In CI a missing promtool is a failure. */
const NO_PROMTOOL = !process.env.CI && spawnSync('promtool', ['--version']).status !== 0;
const WHY = "promtool is missing: it is in Debian's prometheus package";

test('HTTP follows a cluster through a failure, a lost quorum and a restart of the server', async ({
  site,
}) => {
  const { httpUrl: url } = site;
  const server = await site.startServer();
  expect(server.stderr).toContain(`the dashboard is on ${url}`);
  const events = await listen(`${url}/v1/clusters/prod/events/stream`);
  const views = await listen(`${url}/v1/views/stream`);
  await site.startAgents([...'abc']);
  await site.form('prod', [...'abc']);

  /** Waits until the verdict is both served and logged, and gives its event. */
  async function verdict(health: string, status: number) {
    const { data } = await events.heard((event) => event.health === health);
    await views.heard(({ clusters }) => clusters[0]?.health === health);
    await until(`health is ${health}`, async () => {
      expect(await call(`${url}/v1/clusters/prod/health`)).toMatchObject({ status, body: { health } });
      return true;
    });
    return data;
  }
  const healthy = await verdict('healthy', 200);
  const sh = await shellOn(site);
  const script = example('docs/http.md', 'look').replaceAll('http://127.0.0.1:8379', url);
  expect(await outputOf(sh(`set -e\n${script}`))).toContain('"name":"prod"');
  const expiry = (await metricsOf(url))[
    'quorate_member_certificate_expiry_timestamp_seconds{cluster="prod",host="a"}'
  ];
  expect(expiry * 1000).toBeGreaterThan(Date.now());

  await site.killHost('c');
  const degraded = await verdict('degraded', 200);
  await site.killHost('b');
  await verdict('unavailable', 503);

  expect(await server.stop('SIGTERM')).toMatchObject({ code: 0 });
  await until('the streams have ended', () => events.ended && views.ended);
  await site.startServer();
  await site.startAgents([...'bc']);
  const resumed = await listen(`${url}/v1/clusters/prod/events/stream`, { 'last-event-id': events.lastId });
  await resumed.heard(({ health }) => health === 'healthy');
  const streamed = [...events.messages, ...resumed.messages].map(({ data }) => data);
  const printed = (await site.cli('events', 'prod', '--json')).stdout.trim().split('\n');
  const logged = printed.slice(0, streamed.length).map((line) => JSON.parse(line));
  expect(streamed).toEqual(logged);
  const paged = (await call(`${url}/v1/clusters/prod/events?limit=1000`)).body.events;
  expect(paged.slice(0, logged.length)).toEqual(logged);

  for (const { seq, at, health, summary } of [healthy, degraded]) {
    const then = { health, summary, past: { verdictAt: at }, members: Array(3).fill({ health: 'unknown' }) };
    expect((await call(`${url}/v1/clusters/prod?at=${seq}`)).body).toMatchObject(then);
    expect((await call(`${url}/v1/clusters/prod?at=${at}`)).body).toMatchObject(then);
  }
});

test('a server refuses an address that it must not or cannot serve, and never shows its token', async ({
  site,
}) => {
  const file = join(site.dir, 'token');
  const address = new URL(site.httpUrl).host;
  const refusalOf = (...args: string[]) =>
    site.cli('server', '--dir', join(site.dir, 'other'), '--nats-bin', programs.natsServer, ...args);
  const usage = (text: string) => ({ code: 2, stderr: expect.stringContaining(text) });
  expect(await refusalOf('--http', `0.0.0.0:${site.ports.take()}`)).toMatchObject(usage('needs a token'));
  expect(await refusalOf('--http-token-file', file)).toMatchObject(usage('does not exist'));
  await writeFile(file, 'short\n');
  expect(await refusalOf('--http-token-file', file)).toMatchObject(usage('does not hold a token'));
  expect(await refusalOf('--only', 'controller', '--http', address)).toMatchObject(usage('runs none'));

  await writeFile(file, `\ufeff${TOKEN}\r\n`);
  const server = await site.startServer('--http-token-file', file);
  const headers = { authorization: `Bearer ${TOKEN}` };
  expect(await call(`${site.httpUrl}/v1/hosts`)).toMatchObject({ status: 401 });
  expect(await call(`${site.httpUrl}/v1/hosts`, { headers })).toMatchObject({ status: 200, body: [] });
  expect(await refusalOf('--listen', String(site.ports.take()), '--http', address)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`cannot serve HTTP on ${address}: another program listens there`),
  });
  expect(server.stdout + server.stderr).not.toContain(TOKEN);
});

test('a session holds at two servers on the secured bus, and a sign-out at one ends it at both', async ({
  site,
}) => {
  const file = join(site.dir, 'token');
  await writeFile(file, TOKEN);
  const [first, second] = [site.httpUrl, `http://127.0.0.1:${site.ports.take()}`];
  await site.startServer('--http-token-file', file);
  await site.startPart('projector', 'second', '--http', new URL(second).host, '--http-token-file', file);
  const signedIn = await call(`${first}/v1/session`, { headers: { authorization: `Bearer ${TOKEN}` } });
  const headers = { cookie: signedIn.headers['set-cookie'][0].split(';')[0] };
  const statusAt = async (url: string) => (await call(`${url}/v1/hosts`, { headers })).status;
  await until('the second server accepts it', async () => (await statusAt(second)) === 200);
  const stream = await listen(`${first}/v1/views/stream`, headers);
  await stream.heard(({ full }) => full);

  await call(`${second}/v1/session`, { method: 'DELETE', headers });
  await until('the stream at the first server has ended', () => stream.ended);
  expect([await statusAt(first), await statusAt(second)]).toEqual([401, 401]);
});

test('a projector that has no bus yet is alive, and ready only once it has read the log', async ({
  site,
}) => {
  const args = ['server', '--dir', join(site.dir, 'server'), '--http', new URL(site.httpUrl).host];
  await site.launch(args, { QUORATE_HTTP_TOKEN: TOKEN }).printed('the dashboard is on');
  const statusOf = async (path: string) => (await call(site.httpUrl + path)).status;
  expect(await Promise.all(['/healthz', '/readyz', '/metrics'].map(statusOf))).toEqual([200, 503, 401]);
  const nats = await site.startNats();
  await until('it is ready', async () => (await statusOf('/readyz')) === 200);
  await nats.stop();
  await until('it is not ready', async () => (await statusOf('/readyz')) === 503);
});

test('promtool accepts the configuration, the tests of the alerts and a real scrape', async ({
  site,
  skip,
}) => {
  if (NO_PROMTOOL) skip(WHY);
  promtool(['check', 'config', 'compose/prometheus/prometheus.yml']);
  promtool(['check', 'rules', 'compose/prometheus/alerts.yml']);
  promtool(['test', 'rules', 'compose/prometheus/alerts.test.yml']);

  await site.startServer();
  await site.startAgents(['a'], { args: ['--zone', 'rack-1'] });
  await site.form('prod', ['a'], { snapshots: { everyMs: 2000 } });
  await site.cli('cert', 'issue', 'prod', 'billing', '--out', join(site.dir, 'billing'));
  await site.cli('snapshot', 'save', 'prod');
  await site.cli('snapshot', 'verify', 'prod');
  await site.quorate.send('prod', 'add', { hosts: ['late'], awaitHosts: true });
  // The rules' own tests invent their series, so only this shows that the names are those of a server.
  // The server's own faults need a full disk, and test/hosts/server-disk.test.ts looks for their series.
  const used = readFileSync('compose/prometheus/alerts.yml', 'utf8').match(/quorate_(?!server_faults)\w+/g);
  await until('every series that the rules use is there', async () => {
    const names = Object.keys(await metricsOf(site.httpUrl)).map((series) => series.split('{')[0]);
    expect(names).toEqual(expect.arrayContaining([...used, 'quorate_snapshot_age_seconds']));
    return true;
  });
  promtool(['check', 'metrics'], (await call(`${site.httpUrl}/metrics`)).body);
});

test('the monitoring page has every metric and every alert', () => {
  const page = readFileSync('docs/monitoring.md', 'utf8');
  const alerts = readFileSync('compose/prometheus/alerts.yml', 'utf8').match(/(?<=alert: )\w+/g);
  expect([...Object.keys(GAUGES), ...alerts].filter((name) => !page.includes(`\`${name}\``))).toEqual([]);
});
