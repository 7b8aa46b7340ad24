import { expect } from 'vitest';
import { parse } from 'yaml';
import { example, outputOf } from '../support/docs.ts';
import { ARCHIVE, ETCD, guide, LOGIN, machinesAt, machineWithNpm, NPM_PACKAGE } from '../support/guide.ts';
import { type Machine, test } from '../support/machine.ts';
import { natsOf } from '../support/replicated.ts';
import { until } from '../support/until.ts';

/** What cloud-init does with the keys that the guide uses, except that the volume fails to mount. */
async function bootWith(machine: Machine, userData: string, ...more: string[]) {
  const { mounts, runcmd, ...others } = parse(userData);
  expect(others).toEqual({});
  await machine.write('/etc/fstab', mounts.map((fields) => `${fields.join(' ')}\n`).join(''));
  await machine.run(...mounts.map(([, point]) => `mkdir -p ${point}`));
  return machine.launch(['sh', '-c', [...runcmd, ...more].join('\n')]);
}

test('the guide leads from empty hosts to a cluster, which outlasts an upgrade and a reboot', {
  timeout: 400_000,
}, async ({ site, network }) => {
  const addresses = { server: '10.0.0.5', a: '10.0.0.1', b: '10.0.0.2', c: '10.0.0.3' };
  const machines = await machinesAt(site, network, addresses);
  const { server, a, b, c } = machines;
  const operate = (...lines: string[]) => server.run(LOGIN, ...lines);
  const view = async () => JSON.parse(await operate('quorate status prod --json'));
  const healthy = () => operate('quorate wait prod --for healthy --timeout 60s');

  await server.run('if command -v node || command -v npm; then exit 1; fi', guide('server'));
  const token = await server.run(guide('token'));
  const installs = [a, b].map((host) => host.run(guide('host', token)));
  const groupToken = await operate(guide('group-token').replace('etcd-*', 'c*'));
  const cloudInit = await bootWith(c, guide('cloud-init', groupToken), guide('wait'));
  for (const output of await Promise.all(installs)) expect(output).toContain('its bus lets it in');
  await cloudInit.printed('installed and started');
  for (const host of [a, b, c])
    expect(await host.run('grep -r QUORATE_ /etc/quorate')).not.toContain('QUORATE_JOIN');

  // In the middle of an upgrade none of the package's files is there, and this agent has yet to do anything.
  await a.run('rm -r /usr/local/lib/quorate/quorate-*');
  const form = server.launch(['sh', '-ec', `${LOGIN}\n${guide('form')}`]);
  await operate('quorate wait prod --for available --for member/c=blocked --timeout 60s');
  expect((await view()).members[2].reason.code).toBe('volume-missing');
  expect(cloudInit.running).toBe(true);
  await c.run('mkdir /var/lib/volume', 'mount --bind /var/lib/volume /var/lib/quorate-data');
  await until(
    'c finds the volume closed',
    async () => (await view()).members[2].reason?.code === 'folder-unwritable',
  );
  await c.run(guide('late-volume'));
  await Promise.all([outputOf(form), outputOf(cloudInit)]);

  expect((await view()).endpoints).toEqual([1, 2, 3].map((n) => `https://10.0.0.${n}:2379`));
  expect(await operate(guide('use'))).toContain('greeting\nhello\n');
  expect((await b.launch(['quorate', 'hosts', '--nats', '10.0.0.5:4222']).exited).stderr).toContain(
    'credentials',
  );
  const usersOn = async (machine) =>
    (await machine.processes(/quorate (agent|server)$|nats-server --config| --data-dir=/)).map(
      (it) => it.split(' ')[0],
    );
  expect(await usersOn(server)).toEqual(['quorate-server', 'quorate-server']);
  for (const host of [a, b, c]) expect(await usersOn(host)).toEqual(['quorate', 'quorate']);

  const [etcd, agent] = [await c.processes(ETCD), await c.processes(/quorate agent$/)];
  const settings = await c.read('/etc/quorate/agent.env');
  await c.run(guide('upgrade'));
  await healthy();
  expect(await c.processes(ETCD)).toEqual(etcd);
  expect(await c.processes(/quorate agent$/)).not.toEqual(agent);
  expect(await c.read('/etc/quorate/agent.env')).toBe(settings);

  // b becomes the leader, so that its shutdown needs the network.
  const { id } = (await view()).members[1];
  await operate(
    'eval "$(quorate env prod)"',
    'endpoints=$ETCDCTL_ENDPOINTS',
    'unset ETCDCTL_ENDPOINTS',
    `etcdctl --endpoints $endpoints move-leader ${id}`,
  );
  await b.run(': > /var/log/journal', 'systemctl poweroff');
  expect((await b.read('/var/log/journal')).split('\n').filter((line) => /^\w/.test(line))).toEqual([
    'Stopped quorate-agent.service',
    expect.stringMatching(/^prod: etcd \(pid \d+\) has stopped, after handing leadership to [ac]$/),
    'Stopped quorate-members.service',
    ...['remote-fs', 'network', 'local-fs'].map((it) => `Stopped ${it}.target`),
  ]);
  expect(await b.processes(ETCD)).toEqual([]);
  await b.cutPower();
  await b.powerOn();
  await b.run('systemctl default');
  const stagesOf = async (host: string) =>
    (await operate('quorate events prod --json'))
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line))
      .filter((it) => it.host === host && it.type.startsWith('member.'))
      .map(({ type }) => type.slice(7));
  await healthy();
  await until('b votes again', async () => (await stagesOf('b')).length >= 6);
  expect(await stagesOf('b')).toEqual(['accepted', 'started', 'voter', 'stopped', 'started', 'voter']);
  expect((await stagesOf('c')).slice(-2)).toEqual(['started', 'voter']);
  expect(await stagesOf('c')).not.toContain('stopped');
});

const install = (machine: Machine, role: string, ...settings: string[]) =>
  machine.launch(['sh', 'install.sh', role, ARCHIVE, ...settings]).exited;
const failure = (complaint: string) => ({ code: 1, stderr: expect.stringContaining(complaint) });

/** The guide's server, and a machine that has the credentials of a and b. */
async function serverAndHost(site, network) {
  const { server, a } = await machinesAt(site, network, { server: '10.0.0.5', a: '10.0.0.1' });
  await server.run(guide('server'), guide('grant'));
  for (const file of ['/root/a.json', '/root/b.json']) await a.write(file, await server.read(file), 0o600);
  const online = () =>
    until('a is online', async () => JSON.parse(await server.run(LOGIN, 'quorate hosts --json'))[0]?.online);
  return { server, a, online };
}

test('a run that breaks a service fails, and puts back what worked', { timeout: 400_000 }, async ({
  site,
  network,
}) => {
  const { server, a, online } = await serverAndHost(site, network);
  expect(await a.run(`${guide('host-from-files')} QUORATE_DIR=/var/lib/new/agent`)).toContain(
    'its bus lets it in',
  );
  await a.write(
    '/root/wrong.json',
    JSON.stringify({ ...JSON.parse(await a.read('/root/a.json')), password: 'x' }),
  );
  const state = () => a.run('cd /etc/quorate', 'stat -c "%n %U %G %a" *', 'cat *');
  const working = await state();
  for (const [setting, complaint] of [
    ['QUORATE_PORTS=abc', 'the agent has exited'],
    ['QUORATE_CREDENTIALS=b.json', 'the agent has exited'],
    ['QUORATE_CREDENTIALS=wrong.json', 'refuses the credentials'],
  ]) {
    const result = await install(a, 'agent', setting);
    expect(result, setting).toMatchObject(failure(complaint));
    expect(result.stderr).toContain('was restarted on them');
    expect(await state()).toBe(working);
    expect(await a.processes(/quorate agent$/)).toHaveLength(1);
  }
  expect(await install(server, 'server', 'QUORATE_LISTEN=10.0.0.9:4222')).toMatchObject(
    failure('the server has exited'),
  );
  await online();
});

test('a host waits for its server to join, and one that is refused keeps no token', async ({
  site,
  network,
}) => {
  const { server, a } = await machinesAt(site, network, { server: '10.0.0.5', a: '10.0.0.1' });
  await server.run(guide('server'));
  const token = await server.run(LOGIN, 'quorate access token --names b');
  expect(await a.launch(['sh', '-c', guide('host', token)]).exited).toMatchObject(failure('has not joined'));
  expect([await a.run('ls -A /etc/quorate'), await a.processes(/quorate agent$/)]).toEqual(['', []]);

  await server.run('systemctl stop quorate-server');
  const joining = a.launch(['quorate-setup', 'agent', 'QUORATE_HOST=b'], { QUORATE_JOIN: `${token}\r\n` });
  await until('the agent runs', async () => (await a.processes(/quorate agent$/)).length > 0);
  expect(await a.run('stat -c %a /etc/quorate/agent.env')).toBe('600\n');
  expect(await a.processes(new RegExp(token.trim()))).toEqual([]);
  await server.run('systemctl start quorate-server');
  expect(await outputOf(joining)).toContain('its bus lets it in');
  expect(await a.read('/etc/quorate/agent.env')).not.toContain('QUORATE_JOIN');
});

test("the guide's backup brings a server back, for a host that was installed while it was gone", async ({
  site,
  network,
}) => {
  const { server, a, online } = await serverAndHost(site, network);
  await server.run('echo open sesame > passphrase', example('docs/recovery.md', 'save'));
  const [file] = (await server.run('ls')).match(/^quorate-\d{4}-\d\d-\d\d.*/m);
  await server.run('systemctl stop quorate-server', 'rm -r /var/lib/quorate-server /etc/quorate');
  expect(await install(a, 'agent', 'QUORATE_CREDENTIALS=a.json')).toMatchObject({
    code: 0,
    stdout: expect.not.stringContaining('lets it in'),
    stderr: expect.stringContaining('warning: the control plane did not answer'),
  });
  const restore = example('docs/recovery.md', 'restore').replace(/quorate-\S+\.backup/, file);
  await server.run(restore.replaceAll(/quorate-\S+\.(tgz|tar\.gz)/g, ARCHIVE));
  await online();
  expect(await server.run('find /var/lib/quorate-server ! -user quorate-server')).toBe('');
});

test('the installer names what the units could not run', async ({ site, network }) => {
  const { a } = await machinesAt(site, network, { a: '10.0.0.1' });
  await a.write('/var/lib/closed.json', '{"v":1,"token":"x"}', 0o600);
  await a.write('/root/own.json', '{"v":1,"token":"x"}');
  await a.write('/etc/fstab', 'LABEL=gone /var/lib/gone auto nofail\n');
  for (const [setting, complaint] of [
    ['QUORATE_CREDENTIALS=own.json', `is ${a.path('/root/own.json')}, `],
    ['QUORATE_HTTP_CERT=own.json', `is ${a.path('/root/own.json')}, `],
    ['QUORATE_CREDENTIALS=/var/lib/closed.json', 'the user quorate-server cannot read'],
    ['QUORATE_SECRET_FILE=/etc/quorate/secret', 'read-only'],
    ['QUORATE_SECRET_FILE=/var/lib/secret', 'the user quorate-server cannot create'],
    ['QUORATE_DIR=/var/lib/gone/server', '/var/lib/gone is not mounted'],
  ])
    expect(await install(a, 'server', setting), setting).toMatchObject(failure(complaint));
  expect(await a.run('ls -A /etc/quorate')).toBe('');

  // On another's bus there is nothing of its own to ask.
  expect(await install(a, 'server', 'QUORATE_NATS=nats://10.0.0.1:4222', 'QUORATE_REPLICAS=7')).toMatchObject(
    failure('the server has exited'),
  );
});

test('the installer refuses the npm package with a Node that systemd would not find', async ({
  site,
  network,
}) => {
  const a = await machineWithNpm(site, network);
  // As nvm leaves it.
  await a.run('mkdir /var/lib/nvm', 'mv /usr/local/bin/node /var/lib/nvm');
  const withNvm = a.launch(['sh', 'install.sh', 'agent', NPM_PACKAGE], {
    PATH: '/var/lib/nvm:/usr/local/bin:/usr/bin:/bin',
  });
  expect(await withNvm.exited).toMatchObject(failure('Node is at /var/lib/nvm/node'));
});

test('three servers take one command each, and a machine can be replaced', {
  timeout: 400_000,
}, async ({ site, network, skip }) => {
  const { path, obstacle } = await natsOf('2.15');
  if (obstacle) skip(obstacle);
  const addresses = { n1: '10.0.0.1', n2: '10.0.0.2', n3: '10.0.0.3' };
  const machines = await machinesAt(site, network, addresses, { '/usr/local/bin/nats-server:ro': path });
  const { n1, n2, n3 } = machines;
  const whole = () =>
    until('there are three current replicas', async () => {
      // It exits 1, since there are no hosts.
      const { findings } = JSON.parse(await n1.run(LOGIN, 'quorate doctor --json || true'));
      expect(findings.find(({ name }) => name === 'replicas')).toMatchObject({
        summary: expect.stringMatching(/^3 replicas: n1 \w+, n2 \w+, n3 \w+$/),
        problems: [],
      });
      return true;
    });
  const admitted = (name: string) => n1.run(`quorate hosts --credentials ${name}.json --nats tls://n3:4222`);
  const grant = (name: string) =>
    n1.run(LOGIN, `quorate access grant ${name} --role viewer --out ${name}.json`);

  expect(await install(n2, 'server', 'QUORATE_NODES=n1,n2,n3')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('n2 needs QUORATE_JOIN: install n1 first'),
  });
  // A file that the user has prepared is no sign of an earlier installation.
  await n1.run('mkdir -p /etc/quorate', 'echo QUORATE_LOG_LEVEL=info >/etc/quorate/server.env');
  const printed = await n1.run(guide('first-server'));
  const [line, token] = /^curl .* QUORATE_JOIN=(\S+) .*/m.exec(printed);
  expect(printed).toContain('run this as root on n2 and n3');
  expect(line).toBe(guide('next-server', token).replace('\n ', ''));
  await Promise.all([n2, n3].map((machine) => machine.run(line)));
  expect(await n2.run('cat /etc/quorate/*')).not.toContain(token);
  await whole();
  await grant('olga');
  await admitted('olga');

  // A run that changes nothing leaves the node running, and a node keeps its name.
  const node = await n2.processes(/nats-server --config/);
  expect(await n2.run('quorate-setup server')).not.toContain('QUORATE_JOIN');
  expect(await n2.run('quorate-setup server QUORATE_NODE=n3 2>&1 || true')).toContain('cannot be renamed');
  expect(await n2.processes(/nats-server --config/)).toEqual(node);

  await n3.cutPower();
  await n3.powerOn();
  await n3.run(
    'sed -i /^quorate/d /etc/passwd /etc/group',
    'rm -r /var/lib/quorate-* /etc/quorate /etc/systemd',
  );
  await n3.run(guide('next-server', await n2.run(guide('server-token'))));
  await whole();
  await admitted('olga');
  await grant('piet');
  await admitted('piet');
});

test('the installer refuses what it could not keep, and sets nothing up', async ({ site, network }) => {
  const { a } = await machinesAt(site, network, { a: '10.0.0.1' });
  for (const [args, complaint] of [
    [['witness', ARCHIVE], 'witness is no role'],
    [['agent', 'other.tgz'], 'there is no file other.tgz'],
    [['agent', ARCHIVE, '--address'], '--address is no QUORATE_NAME=VALUE'],
    [['agent', ARCHIVE, 'QUORATE_CREDENTIALS=a.json'], 'there is no file a.json'],
    [['agent', ARCHIVE, 'QUORATE_HOST=a\nPATH=/tmp'], 'QUORATE_HOST cannot hold'],
    [['agent', ARCHIVE, 'QUORATE_JOIN=a.b'], 'QUORATE_JOIN is no token'],
    [['agent', ARCHIVE, 'QUORATE_JOIN=a', 'QUORATE_CREDENTIALS=SHA256SUMS'], 'pass either'],
    [['agent', `http://files.example/${ARCHIVE}`], 'use https, or pass QUORATE_SHA256'],
    [['agent', ARCHIVE, 'QUORATE_ADRESS=10.0.0.1'], 'lists no QUORATE_ADRESS'],
  ] as const) {
    const result = await a.launch(['sh', 'install.sh', ...args]).exited;
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(complaint) });
  }
  await a.run('test ! -e /etc/quorate', 'test ! -e /etc/systemd');

  for (const [settings, complaint] of [
    ['QUORATE_NODES=a,b', 'three or five different machines'],
    ['QUORATE_NODES=a,b,b', 'three or five different machines'],
    ['QUORATE_NODES=a:4222,b:4222,c:4222', 'with no ports'],
    ['QUORATE_NODES=n1,n2,n3', 'pass QUORATE_NODE'],
    ['QUORATE_NODES=10.0.0.2,10.0.0.1,10.0.0.3', '10.0.0.1 needs QUORATE_JOIN'],
    ['QUORATE_NODES=a,b,c QUORATE_LISTEN=10.0.0.1:4222', 'are for a single server'],
    ['QUORATE_JOIN=a', 'only with QUORATE_NODES'],
  ]) {
    const result = await a.launch(['quorate-setup', 'server', ...settings.split(' ')]).exited;
    expect(result, settings).toMatchObject({ code: 2, stderr: expect.stringContaining(complaint) });
  }
  expect(await a.launch(['env', 'QUORATE_ZONE=rack-4', 'quorate-setup', 'agent']).exited).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('QUORATE_ZONE is set in the environment'),
  });
  expect(await a.run('ls -A /etc/quorate')).toBe('');
});
