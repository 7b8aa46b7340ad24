// `quorate import` from end to end. The agents are unprivileged, and a unit runs each old etcd as another user.

import { existsSync, readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { opensslCertificate } from '../support/certificates.ts';
import { outputOf } from '../support/docs.ts';
import { machineWithNpm, NPM_PACKAGE } from '../support/guide.ts';
import { DEPOT, Machine, test } from '../support/machine.ts';
import type { Network } from '../support/network.ts';
import { AGENT, asUser, ETCD } from '../support/old-host.ts';
import { CLI, type Site } from '../support/site.ts';
import { until } from '../support/until.ts';

const HOSTS = ['a', 'b', 'c'];
const IMPORT = ['import', 'prod', '--hosts', HOSTS.join(), '--yes'];
const HAND_OVER = 'quorate agent hand-over --dir /var/lib/quorate';
/** A host's turn may come only after a snapshot and two other takeovers. */
const TURN_MS = 150_000;
const SSL = '/etc/ssl/etcd/ssl';
const MOUNT = 'mount -n --bind /run/volume /var/lib/etcd';

/** The unit and its environment file follow those of kubespray. */
const UNIT = `[Service]
Type=notify
User=etcd
EnvironmentFile=/etc/etcd.env
ExecStart=/usr/local/bin/etcd
Restart=always
`;

const renderEnvironment = (name: string, address: string, peers: string) => `ETCD_DATA_DIR=/var/lib/etcd
ETCD_NAME=${name}
ETCD_ADVERTISE_CLIENT_URLS=https://${address}:2379
ETCD_INITIAL_ADVERTISE_PEER_URLS=https://${address}:2380
ETCD_LISTEN_CLIENT_URLS=https://${address}:2379,https://127.0.0.1:2379
ETCD_LISTEN_PEER_URLS=https://${address}:2380
ETCD_INITIAL_CLUSTER=${peers}
ETCD_INITIAL_CLUSTER_STATE=new
ETCD_INITIAL_CLUSTER_TOKEN=k8s_etcd
ETCD_METRICS=basic
ETCD_PROXY=off
ETCD_AUTO_COMPACTION_RETENTION=8
${['ETCD', 'ETCD_PEER']
  .map(
    (prefix) => `${prefix}_TRUSTED_CA_FILE=${SSL}/ca.pem
${prefix}_CERT_FILE=${SSL}/member.pem
${prefix}_KEY_FILE=${SSL}/member-key.pem
${prefix}_CLIENT_CERT_AUTH=true`,
  )
  .join('\n')}
ETCDCTL_ENDPOINTS=https://127.0.0.1:2379
ETCDCTL_CACERT=${SSL}/ca.pem
ETCDCTL_CERT=${SSL}/member.pem
ETCDCTL_KEY=${SSL}/member-key.pem
`;

/** A stop of a unit waits for as long as /run/hold exists, and leaves /var/log/held to show that it does. */
const SYSTEMCTL = `while [ "$1" = stop ] && [ -e /run/hold ]; do touch /var/log/held; sleep 0.05; done
exec node /usr/local/bin/systemctl.mjs "$@"`;

const etcdctl = (machine: Machine, args: string) =>
  until(`etcdctl ${args} succeeds`, () => machine.run('set -a', '. /etc/etcd.env', `etcdctl ${args}`));
const etcdUsers = async (machine: Machine) =>
  (await machine.run('ps -C etcd -o uid= || true')).match(/\d+/g) ?? [];
const handOver = (machine: Machine) => machine.launch(HAND_OVER.split(' '));

async function startAgent(site: Site, network: Network, host: string, machine: Machine) {
  const { address, env } = network.setup(host);
  const line = `${asUser(AGENT)} quorate agent --host ${host} --dir /var/lib/quorate --address ${address}`;
  const agent = machine.launch(['env', '-C', '/', ...line.split(' ')], {
    ...env,
    QUORATE_CREDENTIALS: '/etc/credentials.json',
  });
  site.services.set(host, agent);
  await agent.printed(`agent of ${host} started`);
}

/** Starts a server, and three machines that each have an agent, and an old member with its data on a mount of its own. */
async function startOldCluster(site: Site, network: Network) {
  await site.startServer();
  const machines: Machine[] = [];
  for (const host of HOSTS)
    machines.push(await Machine.create(site, network, host, { [`${DEPOT}/quorate.cjs:ro`]: CLI }));
  const peers = HOSTS.map((host) => `etcd-${host}=https://${network.host(host).address}:2380`).join();
  const issuer = opensslCertificate(site.dir, 'old-ca');

  async function setUp(host: string, machine: Machine) {
    const { address } = network.host(host);
    const extensions = [
      'extendedKeyUsage=serverAuth,clientAuth',
      `subjectAltName=IP:${address},IP:127.0.0.1`,
    ];
    const { cert, key } = opensslCertificate(site.dir, `old-${host}`, { issuer, extensions });
    for (const [path, content] of Object.entries({
      [`${SSL}/ca.pem`]: readFileSync(issuer.cert),
      [`${SSL}/member.pem`]: readFileSync(cert),
      [`${SSL}/member-key.pem`]: readFileSync(key),
      '/etc/etcd.env': renderEnvironment(`etcd-${host}`, address, peers),
      '/etc/systemd/system/etcd.service': UNIT,
      '/etc/credentials.json': readFileSync(await site.grant(host, 'host')),
      '/usr/local/bin/systemctl.mjs': readFileSync('test/support/systemctl.mjs'),
    }))
      await machine.write(path, content);
    await machine.addProgram('systemctl', SYSTEMCTL);
    await machine.addProgram('quorate', `exec node ${DEPOT}/quorate.cjs "$@"`);
    await machine.run(
      `printf '%s\\n' etcd:x:${ETCD}:${ETCD}::/: quorate:x:${AGENT}:${AGENT}::/: >>/etc/passwd`,
      `install ${DEPOT}/etcd /usr/local/bin/etcd`,
      `install -d -m 700 -o ${AGENT} -g ${AGENT} /var/lib/quorate`,
      `chown -R ${ETCD} ${SSL}; chmod 700 ${SSL}; chmod 600 /etc/etcd.env`,
      'mkdir /run/volume /var/lib/etcd',
      `mount -n -t tmpfs -o size=1g,mode=700,uid=${ETCD},gid=${ETCD} volume /run/volume`,
      MOUNT,
      'systemctl start etcd',
    );
    await startAgent(site, network, host, machine);
  }
  await Promise.all(HOSTS.map((host, index) => setUp(host, machines[index])));
  await etcdctl(machines[0], 'put before Quorate');
  return { machines, members: await etcdctl(machines[0], 'member list') };
}

async function expectTakenOver(machine: Machine, members: string) {
  expect(await etcdctl(machine, 'get before')).toBe('before\nQuorate\n');
  await machine.run('systemctl start etcd', 'test ! -e /run/etcd.service');
  expect(await etcdUsers(machine)).toEqual([`${AGENT}`]);
  expect(await etcdctl(machine, 'member list')).toBe(members);
  expect(await outputOf(handOver(machine))).toBe(
    'There is nothing to do: the import of the etcd on port 2380 has finished.\n',
  );
}

test("root's command may wait on all hosts before the import, and a member then waits for its old mount", async ({
  site,
  network,
}) => {
  const { machines, members } = await startOldCluster(site, network);
  const roots = machines.map(handOver);
  await Promise.all(roots.map((root) => root.printed('Waiting for the turn')));
  await outputOf(site.launch(IMPORT));
  await Promise.all(roots.map(outputOf));
  await Promise.all(machines.map((machine) => expectTakenOver(machine, members)));
  expect((await site.quorate.cluster('prod')).settings).toMatchObject({ 'auto-compaction-retention': '8' });

  const [, , c] = machines;
  await c.run(
    `kill -9 $(cut -d ' ' -f 1 /var/lib/quorate/lock) $(ps -C etcd -o pid=)`,
    'umount -n --lazy /var/lib/etcd',
  );
  await site.services.get('c').exited;
  await startAgent(site, network, 'c', c);
  const blocked = await site.viewWhere('prod', (view) => view.members[2].reason?.code === 'volume-missing');
  expect(blocked.members[2].reason.message).toContain('/var/lib/etcd is not mounted on c');
  expect([await etcdUsers(c), await c.run('ls -A /var/lib/etcd')]).toEqual([[], '']);
  await c.run(MOUNT);
  await expectTakenOver(c, members);
});

test("an import waits for root's command, and goes on when that is killed in a stop and run again", async ({
  site,
  network,
}) => {
  const { machines, members } = await startOldCluster(site, network);
  const [, b] = machines;
  await b.run('touch /run/hold');
  const importing = site.launch(IMPORT);
  for (const host of HOSTS) await importing.printed(`Run this as root on ${host}: ${HAND_OVER}\n`);
  const roots = machines.map(handOver);

  await until('root is stopping the unit on b', () => existsSync(b.path('/var/log/held')), TURN_MS);
  await b.run(`kill -9 $(cut -d ' ' -f 1 /var/lib/quorate-import/lock-2379-2380/lock)`, 'rm /run/hold');
  await roots[1].exited;
  await until('the old etcd on b has exited', async () => (await etcdUsers(b)).length === 0);
  await site.viewWhere('prod', (view) => JSON.stringify(view).includes('may not stop or start the old etcd'));
  roots[1] = handOver(b);

  await Promise.all([importing, ...roots].map(outputOf));
  await Promise.all(machines.map((machine) => expectTakenOver(machine, members)));
});

test.for([
  ['has a unit', 'mkdir -p /etc/systemd/system; touch /etc/systemd/system/etcd.service'],
  ['runs', `setsid --fork ${DEPOT}/etcd --data-dir /var/lib/etcd </dev/null >/dev/null 2>&1`],
])(
  'the installer takes no etcd package where an etcd that is not on PATH %s',
  async ([, line], { site, network }) => {
    const a = await machineWithNpm(site, network);
    await a.run(line);
    const install = [
      'sh',
      'install.sh',
      'agent',
      NPM_PACKAGE,
      'QUORATE_HOST=a',
      'QUORATE_NATS=nats://127.0.0.1:4222',
    ];
    expect(await a.launch(install).exited).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('pass QUORATE_ETCD_BIN'),
    });
    await a.run('test ! -e /usr/local/bin/etcd', 'test ! -e /etc/systemd/system/etcd.service.d');
  },
);
