import { expect } from 'vitest';
import { testOnSharedSite } from '../../support/shared-site.ts';
import { CLI, programs, type Site } from '../../support/site.ts';

let gate: Awaited<ReturnType<Site['gatedEtcd']>>;

const test = testOnSharedSite(async (site) => {
  gate = await site.gatedEtcd('slow');
  await site.startServer();
  await Promise.all([site.startAgents(['a']), site.startAgents(['slow'], { etcdBin: gate.path })]);
});

const jsonOf = ({ code, stdout }) => ({ exitCode: code, ...JSON.parse(stdout) });
const linesOf = (text: string) => text.trimEnd().split('\n');

test('form and status print one JSON result, with progress on stderr', async ({ site }) => {
  const formed = await site.cli('form', 'prod', '--hosts', 'a', '--json');
  const endpoints = [`https://127.0.0.1:${site.firstPort('a')}`];
  expect(jsonOf(formed)).toMatchObject({ exitCode: 0, ok: true, changed: true, endpoints });
  expect(formed.stderr).toContain('a: voter\n');

  await site.viewWhere('prod', ({ leader }) => leader);
  const [{ id, peerUrl }] = await site.memberList(endpoints);
  expect(jsonOf(await site.cli('--json', 'status', 'prod'))).toMatchObject({
    exitCode: 0,
    name: 'prod',
    incarnation: expect.any(String),
    clusterId: expect.stringMatching(/^[0-9a-f]+$/),
    seq: expect.any(Number),
    health: 'healthy',
    available: true,
    failureTolerance: 0,
    settled: true,
    leader: 'a',
    endpoints,
    members: [
      {
        host: 'a',
        id,
        stage: 'voter',
        health: 'up',
        witness: false,
        clientUrl: endpoints[0],
        peerUrl,
        version: expect.stringMatching(/^3\.\d+\.\d+$/),
      },
    ],
    operation: null,
    warnings: [],
  });
});

test('status, hosts and env show a cluster to people and to etcdctl', async ({ site }) => {
  await site.form('prod', ['a']);
  const [{ id, clientUrl }] = (await site.viewWhere('prod', ({ leader }) => leader)).members;
  const [one, all, hosts, hostsJson] = await Promise.all([
    site.cli('status', 'prod'),
    site.cli('status'),
    site.cli('hosts'),
    site.cli('hosts', '--json'),
  ]);
  expect(one.stdout).toMatch(/^prod is healthy/);
  expect(one.stdout).toMatch(new RegExp(`^a +up +voter +${id} +3\\S+ +${clientUrl} +leader$`, 'm'));
  expect(all.stdout).toMatch(/^prod +healthy +1\/1/m);
  expect(hosts.stdout).toMatch(/^a +online +127\.0\.0\.1 .* prod$/m);
  expect(JSON.parse(hostsJson.stdout)).toMatchObject([
    { name: 'a', online: true, clusters: ['prod'] },
    { name: 'slow', online: true, clusters: [] },
  ]);

  // Should env print nothing, etcdctl must not fall back on its default port.
  const script = 'eval "$("$1" "$2" env prod)" && [ -n "$ETCDCTL_ENDPOINTS" ] && "$3" member list';
  const shell = await site.spawn(['sh', '-c', script, 'sh', process.execPath, CLI, programs.etcdctl]).exited;
  expect(shell).toMatchObject({ code: 0, stdout: expect.stringContaining(id) });
});

test('events prints one flat event a line, and follows until Ctrl-C', async ({ site }) => {
  const follower = site.launch(['events', 'logged', '--follow']);
  await site.form('logged', ['a']);
  await follower.printed(/logged\/a +member\.voter/);
  expect(await follower.stop('SIGINT')).toMatchObject({ code: 0, stderr: '' });
  expect(follower.stdout).not.toContain('host.registered');

  const logged = await site.events('logged');
  const printed = linesOf((await site.cli('events', 'logged', '--json')).stdout).map((line) =>
    JSON.parse(line),
  );
  expect(printed.slice(0, logged.length)).toEqual(logged);
  expect(printed[0]).toMatchObject({ type: 'cluster.requested', cluster: 'logged', by: expect.any(String) });
  expect(printed.filter((event) => 'events' in event)).toEqual([]);
});

test('a timeout and Ctrl-C end only the waiting, and the cluster forms anyway', async ({ site }) => {
  await gate.shut();
  const timedOut = jsonOf(await site.cli('form', 'prod', '--hosts', 'slow', '--timeout', '100ms', '--json'));
  expect(timedOut).toMatchObject({ exitCode: 3, ok: false, error: { code: 'timeout' } });

  const interrupted = site.launch(['form', 'prod', '--hosts', 'slow']);
  await interrupted.printed('slow: accepted');
  expect(await interrupted.stop('SIGINT')).toMatchObject({ code: 130 });
  expect(await site.cli('env', 'prod')).toMatchObject({ code: 1, stdout: '' });

  await gate.open();
  await site.quorate.wait('prod', ['healthy', 'settled']);
  expect(await site.quorate.operation(timedOut.operation)).toMatchObject({ state: 'done' });
});

test('--dry-run records nothing, --no-wait returns at once, and --id makes a repeat harmless', async ({
  site,
}) => {
  await gate.shut();
  const form = async (...args) => jsonOf(await site.cli('form', 'keyed', '--json', '--hosts', ...args));
  const dryRun = await form('slow', '--dry-run');
  expect(dryRun).toMatchObject({ exitCode: 0, changed: false });
  expect(dryRun.steps).not.toEqual([]);
  expect(await site.events('keyed')).toEqual([]);

  const recorded = await form('slow', '--no-wait', '--id', 'deploy-1');
  expect(recorded).toMatchObject({ exitCode: 0, changed: true, done: false });
  const [repeated, reused] = await Promise.all(
    ['slow', 'a'].map((host) => form(host, '--no-wait', '--id', 'deploy-1')),
  );
  expect(repeated).toMatchObject({ exitCode: 0, changed: false, operation: recorded.operation });
  expect(reused).toMatchObject({ exitCode: 1, error: { code: 'id-reused' } });
});

test.for([
  { args: 'status nothing', exitCode: 1, code: 'unknown-cluster', says: 'no cluster named nothing' },
  { args: 'explode', exitCode: 2, code: 'usage', says: 'explode' },
  { args: 'form prod', exitCode: 2, code: 'usage', says: '--hosts' },
  { args: 'form prod --hosts a --timeout 90', exitCode: 2, code: 'usage', says: 'with its unit' },
])(
  'quorate $args exits $exitCode, and says why on both streams',
  async ({ args, exitCode, code, says }, { site }) => {
    const result = await site.cli(...args.split(' '), '--json');
    expect(jsonOf(result)).toMatchObject({ exitCode, ok: false, error: { code } });
    expect(result.stderr).toContain(says);
  },
);

test('with no bus named it finds the local server, and exits 4 where none answers', async ({ site }) => {
  const nobody = `127.0.0.1:${site.ports.take()}`;
  const [found, refused] = await Promise.all([
    site.launch(['hosts', '--json'], { QUORATE_NATS: undefined }).exited,
    site.cli('hosts', '--json', '--nats', `nats://user:secret@${nobody}`),
  ]);
  expect(JSON.parse(found.stdout)).toHaveLength(2);
  expect(jsonOf(refused)).toMatchObject({ exitCode: 4, error: { code: 'unreachable' } });
  expect(refused.stderr).toContain(nobody);
  expect(refused.stdout + refused.stderr).not.toContain('secret');
});
