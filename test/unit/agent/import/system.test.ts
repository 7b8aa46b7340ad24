import { expect, test } from 'vitest';
import { parseMountinfo } from '../../../../services/agent/host/mounts/mountinfo.ts';
import { parseSockets } from '../../../../services/agent/import/system/listeners.ts';
import { planAccess } from '../../../../services/agent/import/system/ownership.ts';
import { parseEnviron, parseStatus, splitItems } from '../../../../services/agent/import/system/proc.ts';
import { listHostPaths } from '../../../../services/agent/import/system/process-files.ts';
import { rootCommand } from '../../../../services/agent/import/system/reasons.ts';
import { parsePod, runsCommand } from '../../../../services/agent/import/system/static-pod.ts';
import { splitAncestors } from '../../../../services/agent/import/system/supervisor.ts';
import { findUnitObstacles, parseCgroup } from '../../../../services/agent/import/system/systemd.ts';

test('only listening sockets are read, of both families', () => {
  const table = `  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0100007F:094C 00000000:0000 0A 00000000:00000000 00:00000000 00000000   105        0 711 1 0000 100 0 0 10 0
   1: 0100007F:094C 0100007F:D000 01 00000000:00000000 00:00000000 00000000   105        0 712 1 0000 100 0 0 10 0
   0: ${'0'.repeat(32)}:094B ${'0'.repeat(32)}:0000 0A 00000000:00000000 00:00000000 00000000     0        0 713 1`;
  expect(parseSockets(table)).toEqual([
    { port: 2379, uid: 0, inode: 713 },
    { port: 2380, uid: 105, inode: 711 },
  ]);
});

test('empty arguments, repeated variables and several uids are read as the process has them', () => {
  expect(splitItems('etcd\0--name\0\0')).toEqual(['etcd', '--name', '']);
  expect(parseEnviron('A=1=2\0B=\0junk\0A=3\0')).toEqual({ A: '1=2', B: '' });
  expect(parseStatus('Name:\tetcd\nPPid:\t7\nUid:\t5\t0\t0\t0\nGid:\t6\t6\t6\t6\nGroups:\t8 9 \n')).toEqual({
    name: 'etcd',
    parent: 7,
    user: { uid: 5, gid: 6, groups: [8, 9] },
    isSetuid: true,
  });
});

test.for([
  ['0::/system.slice/etcd.service', { unit: 'etcd.service', isUserUnit: false }],
  [
    '1:name=systemd:/system.slice/system-etcd.slice/etcd@a.service\n0::/',
    { unit: 'etcd@a.service', isUserUnit: false },
  ],
  [
    '0::/user.slice/user-1000.slice/user@1000.service/app.slice/etcd.service',
    { unit: 'etcd.service', isUserUnit: true },
  ],
  ['0::/user.slice/user-1000.slice/user@1000.service/app.slice/terminal.scope', undefined],
  ['0::/kubepods.slice/cri-containerd-1f.scope', undefined],
  ['0::/', undefined],
] as const)('the unit in %j is %j', ([text, unit]) => expect(parseCgroup(text)).toEqual(unit));

test('shells and sudo are wrappers, but a login shell is not', () => {
  const split = (...programs: string[]) => splitAncestors(programs.map((it) => ({ argv: [it] })) as never);
  expect(split('/bin/sh', 'sudo', '/sbin/init').wrappers).toHaveLength(2);
  expect(split('sudo', '-bash', 'sh').starter.argv).toEqual(['-bash']);
});

test('a unit is an obstacle only if others would stop with it, or if it could not be put back', () => {
  const messages = (properties) =>
    findUnitObstacles('a', 'etcd.service', properties).map(({ message }) => message);
  expect(messages({ BoundBy: '', Transient: 'no', DynamicUser: 'no' })).toEqual([]);
  expect(messages({ RequisiteOf: 'a.service b.service' })).toEqual([
    expect.stringContaining('a.service and b.service'),
  ]);
  expect(messages({ Transient: 'yes', DynamicUser: 'yes' })).toHaveLength(2);
});

test("a container's path is found through its volume, and never in its own layer", () => {
  const inside = parseMountinfo(
    '1 0 0:50 / / rw - overlay overlay rw\n2 1 8:16 /restored /var/lib/etcd rw - ext4 /dev/sdb rw',
  );
  const outside = parseMountinfo(
    [
      '5 3 8:16 /restored /srv/bound rw - ext4 /dev/sdb rw',
      '4 3 8:16 / /mnt/big\\040disk rw - ext4 /dev/sdb rw',
      '7 3 8:16 /restored /var/lib/kubelet/pods/1f/volume-subpaths/data/etcd/0 rw - ext4 /dev/sdb rw',
      '6 3 0:50 / /run/containerd/rootfs rw - overlay overlay rw',
    ].join('\n'),
  );
  expect(listHostPaths('/var/lib/etcd/member', inside, outside)).toEqual([
    '/srv/bound/member',
    '/mnt/big disk/restored/member',
  ]);
  expect(listHostPaths('/var/lib/etcd2', inside, outside)).toEqual([]);
});

test.for([
  ['command: [etcd, --name=a]', true],
  ['command: [/usr/local/bin/etcd], args: ["--name=$(NAME)"]', true],
  ['args: [--name=a]', true],
  ['command: [sh, -c, "exec etcd --name=$NAME"]', true],
  ['command: [etcd, --name=b]', false],
  ['command: [kube-apiserver, --name=a]', false],
  ['image: pause', false],
] as const)('whether a container with %s runs the process is %s', ([container, expected]) => {
  const pod = parsePod(`metadata: {name: etcd}\nspec: {containers: [{${container}}]}`);
  expect(runsCommand(pod, { argv: ['etcd', '--name=a'], env: { NAME: 'a' } })).toBe(expected);
});

test('a file that is no pod is passed over', () => {
  for (const text of ['', 'a: [', 'kind: Service', 'a: *missing']) expect(parsePod(text)).toBeUndefined();
});

test.for([
  ['an open folder stays', { uid: 0, gid: 0, mode: 0o755 }, false, undefined],
  [
    "etcd's own closed folder changes its owner",
    { uid: 5, gid: 5, mode: 0o700 },
    true,
    { uid: 9, gid: 5, mode: 0o710 },
  ],
  [
    "root's closed folder opens to the agent's group",
    { uid: 0, gid: 0, mode: 0o700 },
    false,
    { uid: 0, gid: 9, mode: 0o710 },
  ],
  [
    'a group that has rights keeps them',
    { uid: 0, gid: 5, mode: 0o750 },
    false,
    { uid: 0, gid: 5, mode: 0o751 },
  ],
] as const)('above the data, %s', ([, before, isEtcds, after]) => {
  expect(planAccess(before, { uid: 9, gid: 9, groups: [] }, isEtcds)).toEqual(after);
});

test("root's command is quoted for a shell, and names ports that are not the default", () => {
  expect(rootCommand({ host: 'a', dir: '/srv/my agent', ports: { first: 3000, last: 3003 } }, 'read')).toBe(
    "quorate agent hand-over --dir '/srv/my agent' --ports 3000-3003 --read-only",
  );
});
