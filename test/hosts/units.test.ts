import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { beforeEach, expect } from 'vitest';
import { Machine, test } from '../support/machine.ts';

beforeEach(({ skip }) => {
  if (spawnSync('systemd-analyze', ['--version']).error) skip('systemd-analyze is missing: install systemd');
});

test('systemd finds no fault in the units, and ties the agent to no mount', async ({ site, network }) => {
  const machine = await Machine.create(site, network, 'a');
  for (const program of ['quorate', 'nats-server']) await machine.addProgram(program, 'false');
  const units = ['agent', 'members', 'etcd', 'server', 'nats', 'proxy@'].map((it) => `quorate-${it}.service`);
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
    /-> Unit quorate-agent.service:.*?-> Unit quorate-(server|nats)/s.exec(
      (await verify(change, { SYSTEMD_LOG_LEVEL: 'debug' })).stdout,
    )[0];
  const TIED =
    /RequiresMountsFor: .*|(Private(Tmp|Devices|Mounts)|Protect(Home|System|Kernel\w+|ControlGroups)): (?!no).*|(ReadWrite|ReadOnly|Inaccessible)Paths:.*/g;
  expect((await asSystemdSeesIt()).match(TIED)).toBeNull();
  for (const line of ['StateDirectory=quorate', 'ProtectSystem=full'])
    expect(await asSystemdSeesIt((text) => text.replace('User=quorate\n', `$&${line}\n`))).toMatch(TIED);
});

test.for([
  ['server', 3],
  ['nats', 3],
  ['proxy@', 3],
  ['agent', 5],
])('the exposure of quorate-%s is under %d', ([name, limit]) => {
  const args = ['security', '--offline=true', `compose/systemd/quorate-${name}.service`];
  const [, exposure] = /level for \S+ ([\d.]+)/.exec(spawnSync('systemd-analyze', args).stdout.toString());
  expect(Number(exposure)).toBeLessThan(limit);
});

test('the generator ties the units to the volumes of their folders', async ({ site, network }) => {
  const machine = await Machine.create(site, network, 'a');
  await machine.write('/usr/local/bin/generator', readFileSync('compose/systemd/quorate-volumes'), 0o755);
  const generate = async () =>
    (await machine.run('cd "$(mktemp -d -p /run)"', 'generator "$PWD" 2>&1', 'find * -type l', 'grep -r = .'))
      .trim()
      .split('\n');

  await machine.write(
    '/etc/quorate/agent.env',
    "QUORATE_DIR='/opt/own'\nQUORATE_ETCD_DIR='/srv/old'\nQUORATE_ETCD_DIR='/srv/etcd data/members'\n",
  );
  await machine.write('/etc/quorate/server.env', 'QUORATE_DIR=/mnt/100%\n');
  await machine.write(
    '/etc/fstab',
    'LABEL=etcd\\040data /srv/etcd\\040data auto nofail\n/dev/vdc /opt auto nofail,noauto\n/dev/vdd /srv/old auto nofail\n',
  );
  const mount = 'mnt-100\\x25.mount';
  await machine.write(`/etc/systemd/system/${mount}`, '[Mount]\nWhat=UUID=12-34\n');
  await machine.run(
    'mkdir /etc/systemd/system/multi-user.target.wants',
    `ln -s '../${mount}' ../quorate-server.service /etc/systemd/system/multi-user.target.wants`,
  );
  const lines = await generate();
  expect(lines.filter((line) => line.includes('.device.wants/')).sort()).toEqual([
    'dev-disk-by\\x2dlabel-etcd\\x5cx20data.device.wants/srv-etcd\\x20data.mount',
    `dev-disk-by\\x2duuid-12\\x2d34.device.wants/${mount}`,
    'dev-disk-by\\x2duuid-12\\x2d34.device.wants/quorate-server.service',
  ]);
  expect(lines).toEqual(
    expect.arrayContaining([
      './quorate-members.service.d/quorate-volumes.conf:After=srv-etcd\\x20data.mount',
      './quorate-members.service.d/quorate-volumes.conf:After=opt.mount',
      './quorate-server.service.d/quorate-volumes.conf:RequiresMountsFor="/mnt/100%%"',
      'srv-etcd\\x20data.mount.wants/quorate-volume@srv-etcd\\x20data.service',
    ]),
  );
  expect(lines.filter((line) => /^\.\/quorate-(members|etcd).*Requires/.test(line))).toEqual([]);

  await machine.run('rm /etc/systemd/system/multi-user.target.wants/quorate-server.service');
  expect((await generate()).join()).not.toContain('.wants/quorate-server');
});
