// The guest is the host c, where Debian's own etcd.service runs a member before Quorate comes.

import { readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { outputOf } from '../support/docs.ts';
import { etcdRelease } from '../support/etcd-versions.ts';
import { guide, LOGIN } from '../support/guide.ts';
import { eventually } from './guest.ts';
import { setting } from './setting.ts';

const { guest, machines } = await setting('10.0.0.3', {
  server: '10.0.0.5',
  a: '10.0.0.1',
  b: '10.0.0.2',
});
const { server, a } = machines;

const IMPORT = 'quorate import prod --hosts a,b,c --timeout 30m';
const HAND_OVER = 'quorate agent hand-over --dir /var/lib/quorate';
const PEERS = 'old1=http://10.0.0.1:2380,old2=http://10.0.0.2:2380,old3=http://10.0.0.3:2380';

const flagsOf = (n: number) =>
  [
    `--initial-cluster ${PEERS}`,
    `--listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://10.0.0.${n}:2379`,
    `--listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls http://10.0.0.${n}:2380`,
    // At the default timeouts, an emulated member would call elections.
    '--election-timeout 20000 --heartbeat-interval 2000',
  ].join(' ');

const launch = (line: string) => server.launch(['sh', '-ec', `${LOGIN}\n${line} 2>&1`]);
const operate = (line: string) => outputOf(launch(line));
/** On a busy machine an emulated agent may miss the deadline of a survey, so a command that begins with one is repeated. */
const persist = (line: string) => eventually(`${line} succeeds`, () => operate(line));
const etcdctl = (n: number, args: string) =>
  eventually(`10.0.0.${n} answers ${args}`, () =>
    server.run(`etcdctl --endpoints 10.0.0.${n}:2379 --dial-timeout 1m --command-timeout 1m ${args}`),
  );
const memberList = () => etcdctl(3, 'member list');
const rootCommandIn = (output: string) => /Run this as root on c: (.*)/.exec(output)?.[1];

/** All that shows whether etcd.service has been stopped, restarted, disabled, reconfigured or upgraded. */
const describeService = () =>
  guest.run(
    'systemctl show -p ActiveState,InvocationID,MainPID,UnitFileState etcd',
    'systemctl cat etcd',
    'stat -c "%n %i %Z" /etc/default/etcd /usr/bin/etcd',
  );
const describeOwners = () =>
  guest.run('stat -c "%U:%G %a" /var/lib/etcd', 'find /var/lib/etcd -printf "%u:%g\\n" | sort -u');
const unitsWithEtcd = async () => (await guest.run('ps -C etcd -o unit:80= || true')).match(/\S+/g) ?? [];

/** Starts a takeover, and then the command for root that it prints for the guest. */
async function beginTakeover() {
  let running = launch(`${IMPORT} --yes`);
  async function finish() {
    while ((await running.exited).stdout.includes('it is not known what runs there'))
      running = launch(`${IMPORT} --yes`);
    return running.exited;
  }
  const importing = { exited: finish() };
  const command = await eventually('the import asks for root on c', () => rootCommandIn(running.stdout));
  expect(command).toBe(HAND_OVER);
  return { importing, root: guest.launch(command) };
}

async function releaseAndSwitch(folder: string) {
  await persist(`quorate release prod --out ${folder} --timeout 0`);
  await guest.upload(server.path(`/root/${folder}/members/c`));
  await guest.run('sh c/switch.sh');
  expect(await unitsWithEtcd()).toEqual(['etcd-prod.service']);
  expect(await etcdctl(3, 'get before')).toBe('before\nQuorate\n');
}

let service: string;
let owners: string;
let members: string;

test('installing the agent leaves a running etcd.service as it is', async () => {
  const booting = guest.powerOn();
  await server.run(guide('server'), guide('grant'));
  // The members must be of Debian's minor version. That of a needs root, and that of b does not.
  const program = await readFile((await etcdRelease('3.5.37')).etcd);
  for (const [n, host, user] of [
    [1, 'a', 'root'],
    [2, 'b', 'quorate'],
  ] as const) {
    await machines[host].write('/usr/local/bin/etcd', program, 0o755);
    await machines[host].write(`/root/${host}.json`, await server.read(`/root/${host}.json`), 0o600);
    await machines[host].run(
      guide('host-from-files').replace('a.json', `${host}.json`),
      `install -d -m 700 -o ${user} /var/lib/etcd; cd /`,
      `setsid --fork setpriv --reuid ${user} --regid ${user} --clear-groups \
        etcd --name old${n} --data-dir /var/lib/etcd ${flagsOf(n)} </dev/null >/var/log/old.log 2>&1`,
    );
  }
  await etcdctl(1, 'put before Quorate');

  await booting;
  await guest.uploadRelease();
  await guest.upload(server.path('/root/c.json'));
  await guest.run(
    // The unit sets ETCD_NAME, and etcd refuses a flag beside its variable.
    `printf '%s\\n' ETCD_NAME=old3 'DAEMON_ARGS="${flagsOf(3)}"' >/etc/default/etcd`,
    'dpkg --force-confold --install /srv/apt/etcd-server_*.deb',
    'systemctl is-active etcd',
  );
  members = await memberList();
  [service, owners] = [await describeService(), await describeOwners()];
  expect(service).toContain('ActiveState=active');

  expect(await guest.run(`${guide('host-from-files').trim().replace('a.json', 'c.json')} 2>&1`)).not.toMatch(
    /disable/,
  );
  expect(await describeService()).toBe(service);
});

test('the dry run and --observe need only the command that reads, and change nothing', async () => {
  const command = await eventually('the dry run asks for root on c', async () =>
    rootCommandIn((await launch(`${IMPORT} --observe --dry-run`).exited).stdout),
  );
  expect(command).toBe(`${HAND_OVER} --read-only`);
  expect(await guest.run(command)).toContain('etcd.service');
  await a.run(command);

  const plan = await persist(`${IMPORT} --dry-run`);
  expect(plan).toMatch(
    /c: old3 .*etcd 3\.5\..*\n +run by .*etcd\.service\n +data +\/var\/lib\/etcd\/default\n/,
  );
  expect(plan).toContain('election-timeout=20000');
  expect(await persist(`${IMPORT} --observe`)).toContain('Quorate observes the members');
  expect([await describeService(), await describeOwners()]).toEqual([service, owners]);
});

test('cancel hands a member that was taken back to etcd.service, with its owners', async () => {
  // The leader is last, and nobody runs the command for root there, so the takeover cannot finish.
  const [id] = /^\w+(?=, started, old1,)/m.exec(members);
  await eventually('a leads', () =>
    server.run(`etcdctl --endpoints 10.0.0.1:2379,10.0.0.2:2379 --command-timeout 1m move-leader ${id}`),
  );
  const { importing, root } = await beginTakeover();
  await eventually('c is taken', async () => {
    const events = (await operate('quorate events prod --json')).split('\n');
    return events.some((line) => line.includes('import.member-taken') && JSON.parse(line).host === 'c');
  });
  expect(await unitsWithEtcd()).toEqual(['quorate-etcd.service']);
  await etcdctl(3, 'put under agent');

  await operate('quorate cancel prod --timeout 0');
  expect((await importing.exited).code).not.toBe(0);
  expect(await root.exited).toMatchObject({ code: 1, stdout: expect.stringContaining('handed back') });
  expect(await etcdctl(3, 'get under')).toBe('under\nagent\n');
  expect(await unitsWithEtcd()).toEqual(['etcd.service']);
  const withoutProcess = (text: string) => text.replace(/^(InvocationID|MainPID)=.*/gm, '');
  expect(withoutProcess(await describeService())).toBe(withoutProcess(service));
  expect(await describeOwners()).toBe(owners);
});

test('after a takeover, no start, reinstall or reboot brings the old etcd back', async () => {
  const { importing, root } = await beginTakeover();
  await Promise.all([a.run(HAND_OVER), outputOf(root), outputOf(importing)]);
  expect(await guest.run(HAND_OVER)).toContain('There is nothing to do');

  const etcd = await guest.etcd();
  for (const line of [
    'systemctl start etcd',
    'systemctl start etcd2',
    'dpkg -i /srv/apt/etcd-server_*.deb',
  ]) {
    await guest.run(line);
    expect(await guest.run('systemctl show -P ActiveState etcd'), line).toBe('inactive\n');
  }
  expect(await guest.etcd()).toEqual(etcd);

  await guest.shutDown();
  await guest.powerOn();
  expect(await guest.booted()).toEqual([]);
  expect(await etcdctl(3, 'get before')).toBe('before\nQuorate\n');
  expect(await unitsWithEtcd()).toEqual(['quorate-etcd.service']);
  expect(await guest.run('systemctl show -P ExecMainPID etcd')).toBe('0\n');
  expect(await memberList()).toBe(members);
});

test("root can run `agent stop`, although Debian's Node cannot change its user", async () => {
  await guest.run('install -d -o quorate /srv/idle', 'cp -p /var/lib/quorate/agent.json /srv/idle');
  expect(await guest.run('quorate agent stop --dir /srv/idle')).toBe('No member was running.\n');
});

test('a released member is imported from its own unit, and released to it again', async () => {
  await releaseAndSwitch('first');
  const { importing, root } = await beginTakeover();
  expect(await outputOf(root)).toContain('etcd-prod.service');
  await outputOf(importing);
  await guest.run('systemctl start etcd-prod');
  expect(await unitsWithEtcd()).toEqual(['quorate-etcd.service']);

  await releaseAndSwitch('second');
  expect(await memberList()).toBe(members);
});
