import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { parse } from 'yaml';
import manifest from '../../package.json' with { type: 'json' };
import { example, outputOf } from '../support/docs.ts';
import { DEPOT, Machine, test } from '../support/machine.ts';
import { until } from '../support/until.ts';

const guide = (name: string) => example('docs/deployment.md', name);
const PACKAGE = `quorate-${manifest.version}.tgz`;
const INSTALLED = '/usr/local/lib/node_modules/quorate';
const ETCD = / --data-dir=/;

/** These would reach beyond the namespaces. test/install has the real npm install the package. */
const STAND_INS = {
  'apt-get': `case "$*" in
    *etcd-server*) ln -s ${DEPOT}/etcd /usr/local/bin ;;
    *nats-server*) ln -s ${DEPOT}/nats-server /usr/local/bin ;;
  esac`,
  npm: `[ "$1" != root ] || exec dirname ${INSTALLED}
    rm -rf ${INSTALLED}; mkdir -p ${INSTALLED}
    tar -xzf "$3" -C ${INSTALLED} --strip-components=1
    ln -s ${DEPOT}/node_modules ${INSTALLED}
    chmod +x ${INSTALLED}/${manifest.bin.quorate}
    ln -sf ${INSTALLED}/${manifest.bin.quorate} /usr/local/bin/quorate`,
  curl: `for url; do :; done; cp "${DEPOT}/\${url##*/}" .`,
};

/** Empty machines at these addresses, with the two files that the guide starts from. */
async function machinesAt(site, network, addresses: Record<string, string>) {
  execFileSync('npm', ['pack', '--silent', '--ignore-scripts', '--pack-destination', site.dir]);
  const machines: Record<string, Machine> = {};
  for (const [name, address] of Object.entries(addresses)) {
    const machine = await Machine.create(site, network, name);
    await network.changeAddress(name, address);
    for (const [program, script] of Object.entries(STAND_INS)) await machine.addProgram(program, script);
    await machine.write('/usr/local/bin/systemctl.mjs', readFileSync('test/support/systemctl.mjs'));
    await machine.addProgram('systemctl', 'exec node /usr/local/bin/systemctl.mjs "$@"');
    for (const folder of ['/root', DEPOT]) {
      await copyFile(join(site.dir, PACKAGE), machine.path(`${folder}/${PACKAGE}`));
      await copyFile('compose/install.sh', machine.path(`${folder}/install.sh`));
    }
    machines[name] = machine;
  }
  return machines;
}

/** What cloud-init does with the keys that the guide uses, except that the volume fails to mount. */
async function bootWith(machine: Machine, userData: string) {
  const { write_files: files, mounts, runcmd, ...others } = parse(userData);
  expect(others).toEqual({});
  for (const { path, content, permissions } of files)
    await machine.write(path, content, Number.parseInt(permissions, 8));
  await machine.write('/etc/fstab', mounts.map((fields) => `${fields.join(' ')}\n`).join(''));
  await machine.run(...mounts.map(([, point]) => `mkdir -p ${point}`));
  return machine.launch(['sh', '-c', runcmd.join('\n')]);
}

test('the guide leads from empty hosts to a cluster, which outlasts an upgrade and a reboot', async ({
  site,
  network,
}) => {
  const addresses = { server: '10.0.0.5', a: '10.0.0.1', b: '10.0.0.2', c: '10.0.0.3' };
  const machines = await machinesAt(site, network, addresses);
  const { server, a, b, c } = machines;
  const [login] = guide('grant').split('\n');
  const operate = (...lines: string[]) => server.run(login, ...lines);
  const view = async () => JSON.parse(await operate('quorate status prod --json'));
  const healthy = () => operate('quorate wait prod --for healthy --timeout 60s');

  await server.run(guide('server'), guide('grant'));
  const installs = ['a', 'b'].map(async (host) => {
    await machines[host].write(`/root/${host}.json`, await server.read(`/root/${host}.json`), 0o600);
    await machines[host].run(guide('host').replace('a.json', `${host}.json`));
  });
  const credentials = JSON.stringify(JSON.parse(await server.read('/root/c.json')));
  const cloudInit = await bootWith(
    c,
    guide('cloud-init').replace(/\{"v": 1.*/, () => credentials),
  );
  await Promise.all([...installs, cloudInit.printed('installed and started')]);

  // In the middle of an upgrade none of the package's files is there, and this agent has yet to do anything.
  await a.run(`rm -r ${INSTALLED}`, `umount -l ${DEPOT}/node_modules`);
  const form = server.launch(['sh', '-ec', `${login}\n${guide('form')}`]);
  await operate('quorate wait prod --for available --for member/c=blocked --timeout 60s');
  expect((await view()).members[2].reason.code).toBe('volume-missing');
  expect(cloudInit.running).toBe(true);
  const mountVolume = () =>
    c.run('install -d -o quorate /var/lib/volume', 'mount --bind /var/lib/volume /var/lib/quorate-data');
  await mountVolume();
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

test('the installer refuses what it could not keep, and sets nothing up', async ({ site, network }) => {
  const { a } = await machinesAt(site, network, { a: '10.0.0.1' });
  for (const [args, complaint] of [
    [['witness', PACKAGE], 'witness is no role'],
    [['agent', 'other.tgz'], 'there is no file other.tgz'],
    [['agent', PACKAGE, '--address'], '--address is no QUORATE_NAME=VALUE'],
    [['agent', PACKAGE, 'QUORATE_CREDENTIALS=a.json'], 'there is no file a.json'],
    [['agent', PACKAGE, 'QUORATE_HOST=a\nPATH=/tmp'], 'QUORATE_HOST cannot hold'],
    [['agent', PACKAGE, 'QUORATE_ADRESS=10.0.0.1'], 'lists no QUORATE_ADRESS'],
  ] as const) {
    const result = await a.launch(['sh', 'install.sh', ...args]).exited;
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(complaint) });
  }
  await a.run('test ! -e /etc/quorate', 'test ! -e /etc/systemd');
});

test('systemd finds no fault in the units, and ties the agent to no mount', async ({
  site,
  network,
  skip,
}) => {
  if (spawnSync('systemd-analyze', ['--version']).error) skip('systemd-analyze is missing: install systemd');
  const machine = await Machine.create(site, network, 'a');
  await machine.addProgram('quorate', 'false');
  const units = ['agent', 'members', 'server'].map((it) => `quorate-${it}.service`);
  const verify = async (change = (text: string) => text, env = {}) => {
    for (const unit of units)
      await machine.write(
        `/etc/systemd/system/${unit}`,
        change(readFileSync(`compose/systemd/${unit}`, 'utf8')),
      );
    return machine.launch(['systemd-analyze', 'verify', ...units], env).exited;
  };
  // For most faults it only warns.
  expect(await verify()).toMatchObject({ code: 0, stdout: '', stderr: '' });
  expect((await verify((text) => text.replace('KillMode=process', 'KillMode=proces'))).stderr).toContain(
    'proces',
  );

  const asSystemdSeesIt = async (change?) =>
    /-> Unit quorate-agent.service:.*?-> Unit quorate-server/s.exec(
      (await verify(change, { SYSTEMD_LOG_LEVEL: 'debug' })).stdout,
    )[0];
  const TIED =
    /RequiresMountsFor: .*|(Private(Tmp|Devices|Mounts)|Protect(Home|System|Kernel\w+|ControlGroups)): (?!no).*|(ReadWrite|ReadOnly|Inaccessible)Paths:.*/g;
  expect((await asSystemdSeesIt()).match(TIED)).toBeNull();
  for (const line of ['StateDirectory=quorate', 'ProtectSystem=full'])
    expect(await asSystemdSeesIt((text) => text.replace('User=quorate\n', `$&${line}\n`))).toMatch(TIED);
});
