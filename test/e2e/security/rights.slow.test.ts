import { X509Certificate } from 'node:crypto';
import { copyFile, readFile } from 'node:fs/promises';
import { get } from 'node:https';
import { join } from 'node:path';
import { Etcd3 } from 'etcd3';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { derivePublicKey, newKey } from '../../../shared/pki/keys.ts';
import { example, outputOf, shellOn } from '../../support/docs.ts';
import { call, listen } from '../../support/http.ts';
import { plainNats } from '../../support/plain-nats.ts';
import { basicLogin, writeSelfSigned } from '../../support/rights.ts';
import { Site } from '../../support/site.ts';
import { until } from '../../support/until.ts';

// `prod` and `team-a-db` share the host a. The tests run in order, and the first one forms `team-a-db`.
const OWN = 'team-a-db';
const publicKey = derivePublicKey(newKey());

let site: Site;
beforeAll(async () => {
  site = await Site.create();
  await site.startServer();
  const clusters = ['team-a-*'];
  await Promise.all([
    site.startAgents(['a'], { pairs: 2 }),
    site.grant('tina', 'operator', { clusters }),
    site.grant('vic', 'viewer', { clusters }),
  ]);
  await site.form('prod', ['a']);
});
afterAll(() => site.close());

const as = (name: string, ...args: string[]) => site.cli(...args, '--credentials', site.credentials(name));
const http = (name: string, path: string) =>
  call(`${site.httpUrl}${path}`, { headers: basicLogin(site, name) });
const forbidden = { code: 'forbidden' };

async function collect<T>(items: AsyncIterable<T>) {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

test('a team forms a cluster and follows it from its first event, and hears nothing of its neighbour', async () => {
  const heard = await (await plainNats(site, 'vic')).collect('quorate.>');
  const follower = site.launch(['events', '--follow', '--credentials', site.credentials('vic')]);
  const streams = await Promise.all(
    ['events', 'views'].map((it) => listen(`${site.httpUrl}/v1/${it}/stream`, basicLogin(site, 'vic'))),
  );
  await site.quorate.send('prod', 'cert-issue', { name: 'x', publicKey });
  await expect(site.quorate.send('prod', 'add', { hosts: ['z'] })).rejects.toThrow();
  await expect(site.quorate.send('team-a-typo', 'pause', {})).rejects.toThrow('prod');

  const formed = await as('tina', 'form', OWN, '--hosts', 'a');
  expect(formed.code, formed.stderr).toBe(0);
  expect(formed.stdout + formed.stderr).toContain('a member of another cluster');
  await until('the follower has the voter', () => follower.stdout.includes('member.voter'));
  await until('the subscriber has it', () =>
    heard.some(({ subject }) => subject === subjects.memberEvent(OWN, 'a', 'voter')),
  );
  await streams[0].heard(({ type }) => type === 'member.voter');
  await streams[1].heard(({ hosts }) => hosts[0]?.clusters.includes(OWN));
  expect(heard.map(({ subject }) => subject)).toContain(subjects.refused('team-a-typo'));
  expect(JSON.stringify([formed, heard, follower.stdout, streams])).not.toContain('prod');
  await follower.stop();
});

test('no answer to a confined caller names another cluster', async () => {
  const { operation } = await site.quorate.send('prod', 'pause', {});
  await site.quorate.send('prod', 'resume', {});
  const drain = await site.quorate.sendToHost('a', 'drain', { allowDowntime: true });
  await drain.wait();
  await (await site.quorate.sendToHost('a', 'undrain', {})).wait();
  const tina = await site.connectAs('tina');
  const { ask } = await plainNats(site, 'tina');
  const view = await tina.wait(OWN, ['healthy', 'settled']);
  const own = await site.events(OWN);
  expect((await collect(tina.events())).slice(0, own.length)).toEqual(own);
  expect(await collect(tina.events({ fromSeq: 1e6 }))).toEqual([]);
  await expect(collect(tina.events({ cluster: 'prod' }))).rejects.toMatchObject(forbidden);
  await expect(tina.operation(operation)).rejects.toMatchObject({ code: 'unknown-operation' });
  expect((await tina.operation(drain.operation)).clusters).toEqual([OWN]);

  const getEntry = (which: object) => ask('$JS.API.STREAM.MSG.GET.QUORATE', which);
  expect((await getEntry({ seq: own[0].seq })).message.subject).toBe(subjects.decision(OWN));
  expect(await getEntry({ last_by_subj: subjects.decision('prod') })).toEqual(await getEntry({ seq: 1e6 }));
  const { name } = await (await plainNats(site)).ask('$JS.API.CONSUMER.CREATE.QUORATE', {
    stream_name: 'QUORATE',
    config: {},
  });
  expect(await ask(`$JS.API.CONSUMER.MSG.NEXT.QUORATE.${name}`, '1')).toMatchObject({ error: { code: 403 } });

  const paths = [
    '/v1/clusters',
    '/v1/hosts',
    '/v1/events?order=desc',
    `/v1/operations/${drain.operation}`,
    '/metrics',
  ];
  const telling = [
    await tina.clusters(),
    await tina.hosts(),
    await tina.clusterAt(OWN, view.seq),
    await as('tina', 'doctor'),
    ...(await Promise.all(paths.map(async (path) => (await http('tina', path)).body))),
  ];
  for (const answer of telling) expect(JSON.stringify(answer)).toContain(OWN);
  const unknown = [
    await ask(subjects.queryCluster('team-a-x')),
    await ask(subjects.queryCluster('team-a-x'), { at: 1 }),
    await ask(subjects.command('team-a-x', 'pause')),
    (await http('tina', '/v1/clusters/team-a-x/events')).body,
  ];
  for (const answer of unknown) expect(answer.error.code).toBe('unknown-cluster');
  const info = await ask('$JS.API.STREAM.INFO.QUORATE', { subjects_filter: '>' });
  expect(Object.keys(info.state)).toEqual(['first_seq', 'last_seq']);
  expect(JSON.stringify([telling, unknown, info])).not.toContain('prod');
});

test('a confined operator cannot reach outside its member, or grant more than it has', async () => {
  const tina = await site.connectAs('tina');
  const restart = (body: object) => tina.send(OWN, 'restart', { ...body, dryRun: true, allowDowntime: true });
  for (const body of [{ metricsPort: 9000 }, { set: { 'listen-metrics-urls': 'http://127.0.0.1:1' } }])
    await expect(restart(body)).rejects.toMatchObject(forbidden);
  expect((await restart({ set: { 'snapshot-count': 500 } })).steps).not.toEqual([]);
  await expect(tina.snapshots.schedule(OWN, { everyMs: 1000 })).rejects.toMatchObject(forbidden);

  for (const [name, role, clusters] of [
    ['x', 'viewer'],
    ['x', 'viewer', ['team-*']],
    ['x', 'host'],
    ['a', 'host'],
  ])
    await expect(tina.access.grant(name, role, { clusters })).rejects.toMatchObject(forbidden);
  await expect(tina.access.revoke('operator')).rejects.toMatchObject({ code: 'unknown-grant' });
  await tina.access.grant('web', 'app', { clusters: [OWN] });
  expect((await tina.access.list()).map(({ name }) => name)).toEqual(['tina', 'vic', 'web']);
});

test('an app gets its own certificate and the endpoints, and nothing else', async () => {
  await site.quorate.wait('prod', ['healthy']);
  const { endpoints } = await site.quorate.cluster('prod');
  const sh = await shellOn(site);
  expect(await outputOf(sh(`set -e; cd\n${example('docs/access.md', 'app')}`))).toContain(`\n${endpoints}\n`);
  await copyFile(join(site.dir, 'billing.json'), site.credentials('billing'));
  const again = await as(
    'billing',
    'cert',
    'issue',
    'prod',
    'billing',
    '--out',
    join(site.dir, 'billing'),
    '--json',
  );
  expect(JSON.parse(again.stdout).changed).toBe(false);

  const app = await site.connectAs('billing');
  const etcd = new Etcd3(await app.etcdOptions('prod'));
  site.onClose(() => etcd.close());
  await etcd.put('key').value('value');
  expect(await etcd.get('key')).toBe('value');
  const view = await app.cluster('prod');
  expect([view.members, view.certificates.map(({ name }) => name)]).toEqual([[], ['billing', 'billing']]);
  for (const name of ['root', 'x', 'Billing'])
    await expect(app.etcdOptions('prod', { name })).rejects.toMatchObject(forbidden);
  await expect(app.clusterAt('prod', 1)).rejects.toMatchObject(forbidden);
  await expect(collect(app.events())).rejects.toMatchObject(forbidden);
  await expect(site.grant('root', 'app', { clusters: ['prod'] })).rejects.toMatchObject({
    code: 'name-taken',
  });
});

test('each download is in the log once', async () => {
  const tina = await site.connectAs('tina');
  const etcd = new Etcd3(await tina.etcdOptions(OWN));
  site.onClose(() => etcd.close());
  await etcd.put('large').value('x'.repeat(1024 ** 2));
  const { id } = await tina.snapshots.save(OWN);
  const file = join(site.dir, 'own.db');
  for (const _ of [1, 2]) await tina.snapshots.get(OWN, file, { id, overwrite: true });
  // One reader skips the first chunk, and another reads under a name that no cluster has.
  await (await plainNats(site)).nats.request(
    subjects.snapshotRequest(OWN, 'read'),
    JSON.stringify({ id, chunk: 1 }),
    { timeout: 30_000 },
  );
  await tina.snapshots.upload('team-a-new', file);
  await tina.snapshots.get('team-a-new', file, { overwrite: true });
  await site.grant('web', 'app');

  const events = await site.events();
  const downloads = events
    .filter(({ type }) => type === 'snapshot.downloaded')
    .map(({ cluster, name, by }) => `${by} ${cluster ?? name}`);
  expect(downloads).toEqual([`tina ${OWN}`, `tina ${OWN}`, `operator ${OWN}`, 'tina team-a-new']);
  expect(
    events.filter(({ type, name }) => type === 'credentials.downloaded' && name === 'web'),
  ).toMatchObject([
    { role: 'app', by: 'tina' },
    { role: 'app', by: 'operator' },
  ]);
});

test('nothing that an expiring operator takes outlives its grant', async () => {
  await site.grant('eve', 'operator', { ttlMs: 3_600_000 });
  const eve = await site.connectAs('eve');
  const { expiresAt } = (await eve.access.list()).find(({ name }) => name === 'eve');
  const { issued } = await eve.send('prod', 'cert-issue', { name: 'root', publicKey });
  const shortBy = Date.parse(expiresAt) - Date.parse(new X509Certificate(issued.certificate).validTo);
  expect(shortBy).toBeGreaterThanOrEqual(0);
  expect(shortBy).toBeLessThan(5000);
  expect((await eve.access.grant('eve2', 'operator')).grant.expiresAt).toBe(expiresAt);
  await expect(eve.send('prod', 'export', {})).rejects.toMatchObject(forbidden);
});

test.for([
  ['expiry', 5000, () => undefined],
  ['revocation', undefined, (name: string) => site.quorate.access.revoke(name)],
])('%s ends connections, sessions and streams', async ([name, ttlMs, end]) => {
  await site.grant(name, 'viewer', { clusters: [OWN], ttlMs });
  const { nats } = await plainNats(site, name);
  const cookie = (await http(name, '/v1/session')).headers['set-cookie'][0].split(';')[0];
  const look = () => call(`${site.httpUrl}/v1/clusters`, { headers: { cookie } });
  expect((await look()).body.map((it) => it.name)).toEqual([OWN]);
  const stream = await listen(`${site.httpUrl}/v1/views/stream`, { cookie });

  await end(name);
  await until('the stream and the connection have ended', () => stream.ended && nats.isClosed());
  expect(stream.messages.at(-1)).toMatchObject({
    event: 'failed',
    data: { error: { code: 'credentials-refused' } },
  });
  expect([(await look()).status, (await http(name, '/v1/clusters')).status]).toEqual([401, 401]);
  expect((await as(name, 'status')).stderr).toContain(ttlMs ? 'expired at' : 'revoked');
});

test('a password is taken only over TLS, whose certificate is renewed in place', async () => {
  const proxied = { ...basicLogin(site, 'vic'), 'x-forwarded-for': '192.0.2.1' };
  expect((await call(`${site.httpUrl}/v1/clusters`, { headers: proxied })).body.error.code).toBe(
    'tls-required',
  );

  const files = writeSelfSigned(site.dir, 'http');
  const address = `127.0.0.1:${site.ports.take()}`;
  await site.startPart(
    'projector',
    'second',
    '--http',
    address,
    '--http-cert',
    files.cert,
    '--http-key',
    files.key,
  );
  async function signIn() {
    const options = { ca: await readFile(files.cert), agent: false, headers: proxied };
    return new Promise((resolve, reject) =>
      get(`https://${address}/v1/session`, options, (it) => resolve(it.resume().headers)).on('error', reject),
    );
  }
  expect(await signIn()).toMatchObject({
    'quorate-person': 'vic',
    'set-cookie': [expect.stringContaining('; Secure')],
  });
  writeSelfSigned(site.dir, 'http');
  expect(await until('the new certificate is served', signIn)).toHaveProperty('set-cookie');
});
