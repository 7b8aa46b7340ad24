import { expect } from 'vitest';
import { AGENT, asUser, ETCD, KEYS, test } from '../support/old-host.ts';
import { until } from '../support/until.ts';

const DATA = '/var/lib/etcd/default';
const DB = `${DATA}/member/snap/db`;
const COMMAND = 'Run this as root on a: quorate agent hand-over --dir /var/lib/quorate';
const UNDO = '/var/lib/quorate-import/2380';

test("an etcd of the agent's own user needs no root, and root's command says so", async ({ host }) => {
  expect(await host.handOver().exited).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no etcd listens'),
  });
  await host.background(`${asUser(AGENT)} etcd --data-dir=/var/lib/quorate/old`);
  await host.serving();
  expect(await host.call('find', [], 'take-over')).toMatchObject([
    { supervisor: { kind: 'none' }, obstacles: [] },
  ]);
  expect(await host.handOver().exited).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('nothing to do'),
  });

  expect(await host.call('checkControl', 2380)).toBeUndefined();
  await host.call('stop', 2380);
  expect(await host.etcds()).toEqual([]);
  await host.call('start', 2380);
  await host.serving();
});

test("another user's etcd is read, taken and handed back through root's command, which may be killed", async ({
  host,
}) => {
  const { machine } = host;
  await machine.write('/etc/etcd/ca.crt', 'a certificate', 0o640);
  await machine.run(`chgrp ${KEYS} /etc/etcd/ca.crt`, `install -m 600 /dev/null /etc/private`);
  await host.background(
    `env SECRET=kept ${asUser(ETCD, [KEYS])} etcd --data-dir=${DATA} --peer-trusted-ca-file=/etc/etcd/ca.crt`,
  );
  await host.serving();
  await machine.run(
    'etcdctl put before 1',
    `ln -s /etc/private ${DATA}/member/link`,
    `touch ${DATA}/of-root`,
  );
  const watched = ['/var/lib/etcd', DATA, DB, `${DATA}/of-root`, '/etc/private'];
  const before = await host.access(...watched);

  expect(await host.call('find', [], 'read')).toMatchObject([
    { code: 'root-needed', hint: `${COMMAND} --read-only` },
  ]);
  expect((await host.handOver('--read-only').exited).code).toBe(0);
  const [found] = await host.call('find', [], 'take-over');
  expect(found).toMatchObject({
    dataDir: DATA,
    tlsFiles: { 'peer-trusted-ca-file': { pem: 'a certificate' } },
    obstacles: [],
  });
  expect(await machine.run(`${asUser(AGENT)} ${found.program} --version`)).toContain('etcd Version');
  expect(await host.call('findListener', 2380)).toMatchObject({ pid: 0 });
  expect(await host.call('checkControl', 2380)).toMatchObject({ code: 'root-needed', hint: COMMAND });
  await expect(host.call('stop', 2380)).rejects.toMatchObject({ code: 'root-needed' });

  const first = await host.waitingHandOver();
  expect((await host.handOver().exited).stderr).toContain('running already');
  await host.call('stop', 2380);
  expect(await host.etcds()).toEqual([]);
  expect(await host.access(`${UNDO}/undo.json`, `${DATA}/of-root`, '/etc/private')).toEqual([
    '0:0 600',
    ...before.slice(3),
  ]);
  await host.killHandOver(first);
  expect(await host.call('checkControl', 2380)).toMatchObject({ code: 'root-needed' });

  const second = await host.waitingHandOver();
  await host.call('stop', 2380);
  const stopOwn = await host.runAsAgent(DATA);
  await machine.run('etcdctl put after 2', `${asUser(AGENT)} touch ${DATA}/member/new`);
  await host.call('dismiss', 2380, 'taken');
  expect((await second.exited).code).toBe(0);

  const third = host.handOver();
  await third.printed('hand it back');
  await stopOwn();
  await machine.run('rm /usr/local/bin/etcd');
  await host.call('start', 2380);
  await host.call('start', 2380);
  await host.serving();
  expect(await host.access(...watched)).toEqual(before);
  expect(await host.access(`${DATA}/member/new`)).toEqual([`${ETCD}:${ETCD} 644`]);
  expect(await machine.run('etcdctl get --prefix "" --print-value-only')).toBe('2\n1\n');
  const [{ pid }] = await host.call('find', [], 'read');
  expect(pid).not.toBe(found.pid);
  const process = await machine.run(`cd /proc/${pid}`, 'cat status environ', 'readlink fd/2');
  for (const part of [`Uid:\t${ETCD}\t${ETCD}`, `Groups:\t${KEYS}`, 'SECRET=kept', '/var/log/old.log'])
    expect(process).toContain(part);
  await host.call('dismiss', 2380, 'not-taken');
  expect((await third.exited).code).toBe(1);
});

test("root reads no file for the agent that etcd's user cannot read", async ({ host }) => {
  await host.machine.write('/etc/private', 'a secret');
  await host.background(`${asUser(ETCD)} etcd --data-dir=${DATA} --peer-trusted-ca-file=/etc/private`);
  await host.serving();
  await host.machine.run('chmod 600 /etc/private');
  expect((await host.handOver('--read-only').exited).code).toBe(1);
  expect(await host.call('find', [], 'read')).toMatchObject([
    {
      code: 'etcd-unreadable',
      message: expect.stringContaining('Permission denied'),
      hint: expect.stringMatching(/again: quorate .* --read-only$/),
    },
  ]);
});

test("root follows no link in the agent's folder to a place that the agent cannot write", async ({
  host,
}) => {
  await host.background(`${asUser(ETCD)} etcd --data-dir=${DATA}`);
  await host.serving();
  await host.machine.run('mkdir /etc/of-root', 'ln -s /etc/of-root /var/lib/quorate/import');
  expect(await host.handOver().exited).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Permission denied'),
  });
  expect(await host.machine.run('ls -A /etc/of-root')).toBe('');
});

test('k3s is refused without asking for root', async ({ host }) => {
  await host.background(`bash -c 'ETCD_DATA_DIR=${DATA} exec -a "/usr/local/bin/k3s server" etcd'`);
  await host.serving();
  expect(await host.call('find', [], 'read')).toMatchObject([{ code: 'etcd-embedded' }]);
});

test('an etcd under runit can be observed, but is not stopped', async ({ host }) => {
  await host.machine.run('cp /usr/bin/timeout /usr/local/bin/runsv');
  await host.background(`runsv 600 ${asUser(ETCD)} etcd --data-dir=${DATA}`);
  await host.serving();
  await host.waitingHandOver();
  const obstacle = { code: 'supervisor-unknown', message: expect.stringContaining('runit') };
  expect(await host.call('find', [], 'read')).toMatchObject([
    { supervisor: { kind: 'none' }, obstacles: [obstacle] },
  ]);
  await expect(host.call('stop', 2380)).rejects.toMatchObject(obstacle);
  expect(await host.etcds()).toHaveLength(1);
});

const DROP_IN = '/etc/systemd/system/etcd.service.d/zz-quorate-import.conf';

/** It notes its calls, waits in a stop for as long as /run/hold exists, and shows its etcd in a unit's control group. */
const SYSTEMCTL = `
echo "$*" >>/var/log/systemctl 2>/dev/null || true
case $1 in
show) echo "MainPID=$(cat /run/main)"; cat /run/properties ;;
stop) while [ -e /run/hold ]; do sleep 0.05; done; kill "$(cat /run/main)" 2>/dev/null || true ;;
start)
  [ ! -e ${DROP_IN} ] || exit 0
  ${asUser(ETCD)} etcd --data-dir=${DATA} >/dev/null 2>&1 &
  echo $! >/run/main
  echo 0::/system.slice/etcd.service >/run/cgroup
  mount -n --bind /run/cgroup /proc/$!/cgroup ;;
esac`;

test('a unit lets go for good, also if root is killed in the middle, and starts again', async ({ host }) => {
  const { machine } = host;
  await machine.addProgram('systemctl', SYSTEMCTL);
  await machine.run('echo BoundBy=patroni.service >/run/properties', 'systemctl start etcd');
  await host.serving();
  const first = await host.waitingHandOver();
  expect(await host.call('find', [], 'take-over')).toMatchObject([
    {
      supervisor: { kind: 'systemd', unit: 'etcd.service' },
      obstacles: [{ code: 'supervisor-unknown', message: expect.stringContaining('patroni.service') }],
    },
  ]);

  await machine.run(': >/run/properties', 'touch /run/hold');
  const stopping = expect(host.call('stop', 2380)).rejects.toMatchObject({ code: 'root-needed' });
  await until('the unit is being stopped', async () =>
    (await machine.read('/var/log/systemctl')).includes('stop'),
  );
  await host.killHandOver(first);
  await stopping;
  await machine.run('rm /run/hold');
  await until('etcd has exited', async () => (await host.etcds()).length === 0);

  await host.waitingHandOver();
  await host.call('stop', 2380);
  expect(await machine.read(DROP_IN)).toContain(`ConditionPathExists=!${DROP_IN}`);
  expect(await machine.read('/var/log/systemctl')).toMatch(
    /daemon-reload\nstop --job-mode=ignore-dependencies /,
  );
  await machine.run('chmod 700 /var/lib/etcd');
  await (await host.runAsAgent(DATA))();

  await host.call('start', 2380);
  await host.serving();
  expect(await machine.run('ls /etc/systemd/system')).toBe('');
  expect(await host.access('/var/lib/etcd', DB)).toEqual([`${ETCD}:${ETCD} 700`, `${ETCD}:${ETCD} 600`]);
});

const POD_ARGS = ['--data-dir=/var/lib/etcd', '--peer-trusted-ca-file=/pki/ca.crt'];
const MANIFEST = JSON.stringify({
  metadata: { name: 'etcd' },
  spec: { containers: [{ command: ['etcd', ...POD_ARGS] }] },
});

/** Runs etcd with a root of its own. The arguments are further shell lines, which run in that root before it is entered. */
const CONTAINER = `
[ "$INSIDE" ] || INSIDE=1 exec unshare --mount "$0" "$@"
mkdir -p /run/container && mount -n -t tmpfs layer /run/container && cd /run/container
mkdir -p usr proc dev etc old pki var/lib/etcd
cp /etc/hosts /etc/nsswitch.conf etc
for name in usr proc dev; do mount -n --rbind /$name $name; done
for name in bin lib lib64; do ln -s usr/$name $name; done
mount -n --bind /etc/kubernetes/pki pki
for line; do eval "$line"; done
pivot_root . old && umount -n --lazy /old
exec etcd ${POD_ARGS.join(' ')}`;

const KUBELET = `
while sleep 0.05; do
  if [ ! -e /etc/pods/etcd.yaml ]; then [ -z "$pid" ] || kill $pid; pid=
  elif [ -z "$pid" ] || [ ! -e /proc/$pid ]; then container 'mount -n --bind /var/lib/closed/restored var/lib/etcd' & pid=$!
  fi
done`;

async function addContainer(machine) {
  await machine.addProgram('container', CONTAINER);
  await machine.write('/etc/kubernetes/pki/real.crt', 'a certificate', 0o600);
  await machine.run(
    'ln -s /pki/real.crt /etc/kubernetes/pki/ca.crt',
    'install -d -m 700 /var/lib/closed /var/lib/closed/restored',
  );
}

test("a static pod's paths are mapped to the host's, and its manifest is taken away and put back", async ({
  host,
}) => {
  const { machine } = host;
  await addContainer(machine);
  await machine.write('/etc/pods/etcd.yaml', MANIFEST, 0o640);
  await machine.write('/etc/pods/etcd.yaml.bak', MANIFEST);
  await machine.write('/etc/kubelet.yaml', 'staticPodPath: /etc/pods\n');
  await machine.write('/etc/kubelet.sh', KUBELET);
  await host.background(`bash -c 'exec -a kubelet bash /etc/kubelet.sh --config=/etc/kubelet.yaml'`);
  await host.serving();
  await host.waitingHandOver();
  expect(await host.call('find', [], 'take-over')).toMatchObject([
    {
      supervisor: { kind: 'static-pod', manifest: '/etc/pods/etcd.yaml' },
      isInContainer: true,
      dataDir: '/var/lib/closed/restored',
      walDir: '/var/lib/closed/restored/member/wal',
      tlsFiles: { 'peer-trusted-ca-file': { path: '/etc/kubernetes/pki/real.crt', pem: 'a certificate' } },
      obstacles: [{ message: expect.stringContaining('etcd.yaml.bak') }],
    },
  ]);

  await machine.run('rm /etc/pods/etcd.yaml.bak');
  await host.call('stop', 2380);
  expect(await machine.run('ls -A /etc/pods')).toBe('');
  expect(await host.access('/var/lib/closed')).toEqual([`0:${AGENT} 710`]);
  await (await host.runAsAgent('/var/lib/closed/restored'))();

  await host.call('start', 2380);
  await host.serving();
  expect(await machine.read('/etc/pods/etcd.yaml')).toBe(MANIFEST);
  expect(await host.access('/etc/pods/etcd.yaml', '/var/lib/closed')).toEqual(['0:0 640', '0:0 700']);
  expect(await machine.run('find /var/lib/closed ! -uid 0 -o ! -gid 0')).toBe('');
});

test('a container with no manifest, and with its data in its own layer, has two obstacles', async ({
  host,
}) => {
  await addContainer(host.machine);
  await host.background('container');
  await host.serving();
  await host.handOver('--read-only').exited;
  expect(await host.call('find', [], 'read')).toMatchObject([
    { obstacles: [{ code: 'etcd-unreadable' }, { code: 'supervisor-unknown' }] },
  ]);
});
