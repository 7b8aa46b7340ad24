// The guest is the host c of the guide, which cloud-init sets up.

import { expect, test } from 'vitest';
import { outputOf } from '../support/docs.ts';
import { guide, LOGIN } from '../support/guide.ts';
import { DOWNLOADS } from './downloads.ts';
import { eventually } from './guest.ts';
import { setting } from './setting.ts';

const { guest, machines } = await setting('10.0.0.3', { server: '10.0.0.5', a: '10.0.0.1', b: '10.0.0.2' });
const { server, a, b } = machines;

const operate = (...lines: string[]) => server.run(LOGIN, ...lines);
const view = async () => JSON.parse(await operate('quorate status prod --json'));
const blocked = () =>
  eventually('c misses its volume', async () => {
    const { reason } = (await view()).members[2];
    return reason?.code === 'volume-missing' && reason;
  });
const stages = async () =>
  (await operate('quorate events prod --json'))
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
    .filter(({ host, type }) => host === 'c' && type.startsWith('member.'))
    .map(({ type }) => type.slice('member.'.length));

/**
 * etcdctl, on the server's machine and against the guest's member alone. The cluster's health is nothing to wait for,
 * since on a busy machine an emulated member answers too few probes in time.
 */
const throughGuest = (args: string) =>
  eventually(`c answers ${args}`, () =>
    server.run(
      '. ./prod.env',
      `ETCDCTL_ENDPOINTS=https://10.0.0.3:2379 etcdctl --dial-timeout 1m --command-timeout 1m ${args}`,
    ),
  );

test('cloud-init makes a host, whose volume comes only after the boot has given up on it', async () => {
  await server.run(guide('server'));
  const token = await server.run(guide('token'));
  for (const host of [a, b]) await host.run(guide('host', token));
  // The guest downloads over plain HTTP, for which the installer wants a checksum. The archive's is the first.
  const checksum = (await server.read('/root/SHA256SUMS')).slice(0, 64);
  const userData = [
    `${guide('cloud-init', token)} QUORATE_HOST=c QUORATE_SHA256=${checksum}`,
    `  - ${guide('wait').replace('$(hostname -s)', 'c')}`,
  ];
  await guest.setUserData(`${userData.join('\n').replaceAll('https://files.example', DOWNLOADS)}\n`);
  await guest.powerOn({ dataDisk: false });
  await eventually('the installer has ended', () =>
    guest.succeeds('grep -E "installed and started|^error:" /var/log/cloud-init-output.log'),
  );
  expect(await guest.run('cat /var/log/cloud-init-output.log')).toContain(
    'The agent is installed and started',
  );

  // At the default timeouts, an emulated leader would be voted out before it could hand over.
  const slow = '--set election-timeout=20000 --set heartbeat-interval=2000 --timeout 0';
  const form = server.launch(['sh', '-ec', `${LOGIN}\n${guide('form').trim()} ${slow}`]);
  expect((await blocked()).message).toContain('expects LABEL=etcd, which does not exist');
  expect(await guest.run('systemctl is-active cloud-final || true')).toBe('activating\n');
  await guest.attachDataDisk();
  await outputOf(form);
  await eventually('cloud-init has ended', () => guest.succeeds('test -e /run/cloud-init/result.json'));
  expect(await guest.run('cat /run/cloud-init/result.json')).not.toContain('scripts_user');

  expect(
    await eventually('etcd answers', () => operate(guide('use'), 'quorate env prod >prod.env')),
  ).toContain('greeting\nhello\n');
  expect(await guest.run('findmnt -no LABEL -T /var/lib/quorate-data/prod.*')).toBe('etcd\n');
  // Debian's own is unsupported.
  expect(await guest.run('/proc/$(pgrep -x etcd)/exe --version', 'etcdutl version')).toMatch(
    /etcd Version: 3\.6\..*etcdutl version: 3\.6\./s,
  );
  expect(await guest.etcd()).toMatchObject({ unit: 'quorate-etcd.service', oomScore: -998 });
  // systemd-oomd spares only a control group that belongs to root.
  expect(await guest.run('stat -c %U /sys/fs/cgroup$(systemctl show -P ControlGroup quorate-etcd)')).toBe(
    'root\n',
  );
});

test('etcd serves on while its agent is restarted, killed, out of memory and stopped', async () => {
  const etcd = await guest.etcd();
  const agent = () => guest.run('systemctl show --property MainPID --value quorate-agent');
  for (const blow of [
    'systemctl restart quorate-agent',
    'systemctl kill --signal KILL quorate-agent',
    // All in the agent's control group are then killed, as by systemd-oomd.
    'cd /sys/fs/cgroup$(systemctl show -P ControlGroup quorate-agent); echo 1 >memory.oom.group; echo 1M >memory.max',
  ]) {
    const before = await agent();
    await guest.run(blow);
    await eventually('there is a new agent', async () => ![before, '0\n'].includes(await agent()));
    expect(await guest.etcd(), blow).toEqual(etcd);
  }
  await guest.run('systemctl stop quorate-agent');
  expect(await throughGuest('put unwatched yes')).toBe('OK\n');
  await guest.run('systemctl start quorate-agent');
  await eventually('the agent has started', () =>
    guest.succeeds('journalctl --unit quorate-agent --invocation 0 | grep "agent of c started"'),
  );
  expect(await guest.etcd()).toEqual(etcd);
});

test('a shutdown hands leadership over, and stops etcd before its volume and the network go', async () => {
  const { id } = (await view()).members[2];
  await eventually('c leads', () =>
    server.run(
      '. ./prod.env',
      'to=$ETCDCTL_ENDPOINTS',
      'unset ETCDCTL_ENDPOINTS',
      `etcdctl --endpoints $to --dial-timeout 1m --command-timeout 1m move-leader ${id}`,
    ),
  );
  const earlier = (await stages()).length;
  await guest.shutDown();
  await guest.powerOn();
  expect(await guest.booted()).toEqual([]);
  const journal = await guest.run('journalctl --boot -1 --output cat');
  expect(journal.slice(journal.lastIndexOf('Stopping quorate-agent'))).toMatch(
    /Stopped quorate-agent.*has stopped, after handing leadership to [ab].*Stopped quorate-members.*Unmounting var-lib-quorate/s,
  );
  expect(journal).toMatch(/Stopped quorate-members.*Stopping systemd-networkd\.service/s);
  await eventually('c votes again', async () => (await stages()).length >= earlier + 3);
  expect((await stages()).slice(earlier)).toEqual(['stopped', 'started', 'voter']);
  expect(await guest.etcd()).toMatchObject({ unit: 'quorate-etcd.service', oomScore: -998 });
});

test('after a power cut the boot finishes with no volume, and the member comes back with it', async () => {
  const { id } = (await view()).members[2];
  await throughGuest('put last word');
  await guest.cutPower();
  await guest.powerOn({ dataDisk: false });
  await guest.booted();
  await blocked();
  expect(await guest.run('ls -A /var/lib/quorate-data')).toBe('');
  await guest.attachDataDisk();
  expect(await throughGuest('get last')).toBe('last\nword\n');
  expect((await view()).members[2].id).toBe(id);
});

test('a released member runs under its own unit, and holds up no boot for want of a quorum or a disk', async () => {
  await eventually('prod is released', () => operate('quorate release prod --out files --timeout 0'));
  await guest.upload(server.path('/root/files/members/c'));
  await guest.run('sh c/switch.sh');
  // It has returned only once the member has rejoined.
  expect(await guest.run('journalctl --unit etcd-prod --output cat')).toContain(
    'ready to serve client requests',
  );
  expect(await guest.etcd()).toMatchObject({ unit: 'etcd-prod.service', oomScore: -998 });
  expect(await throughGuest('get greeting')).toBe('greeting\nhello\n');
  await guest.run('systemctl disable quorate-agent', 'rm /etc/systemd/system-generators/quorate-volumes');

  const signalOthers = (signal) =>
    Promise.all([a, b].map((it) => it.run(`kill -${signal} $(pgrep -x etcd)`)));
  await guest.shutDown();
  await signalOthers('STOP');
  await guest.powerOn();
  expect(await guest.booted()).toEqual([]);
  expect(await guest.etcd()).toMatchObject({ unit: 'etcd-prod.service' });
  await signalOthers('CONT');

  await guest.cutPower();
  await guest.powerOn({ dataDisk: false });
  await guest.booted();
  expect(await guest.etcd()).toBeUndefined();
  await guest.attachDataDisk();
  expect(await throughGuest('get last')).toBe('last\nword\n');
});
