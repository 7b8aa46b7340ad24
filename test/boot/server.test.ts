// The guest is the guide's server, and its one host too.

import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { outputOf } from '../support/docs.ts';
import { guide, LOGIN, NPM_PACKAGE } from '../support/guide.ts';
import { DEPOT } from '../support/machine.ts';
import { eventually } from './guest.ts';
import { fromFiles, setting } from './setting.ts';

const { site, guest } = await setting('10.0.0.5');

const operate = (...lines: string[]) => guest.run(LOGIN, ...lines);
const clusterId = () =>
  eventually(
    'the server answers',
    async () => JSON.parse(await operate('quorate status prod --json')).clusterId,
  );

/** As unattended upgrades do, until the file `release` is there. */
const HOLD_APT = `
import fcntl, os, time
files = [open(path, "w") for path in ["/var/lib/apt/lists/lock", "/var/lib/dpkg/lock-frontend"]]
for file in files: fcntl.lockf(file, fcntl.LOCK_EX)
print("held", flush=True)
while not os.path.exists("release"): time.sleep(1)`;

test("the installer waits for apt's locks and for a slow start, with the server's folder on a volume", async () => {
  await guest.powerOn();
  await guest.uploadRelease();
  await guest.run(
    'echo "LABEL=etcd /var/lib/quorate-server auto nofail,x-systemd.device-timeout=10s" >>/etc/fstab',
    'systemctl daemon-reload',
    'systemctl start /var/lib/quorate-server',
    // The server starts only when the file /run/go is there.
    'mkdir -p /run/systemd/system/quorate-server.service.d',
    `cat >/run/systemd/system/quorate-server.service.d/slow.conf <<END
[Service]
ExecStart=
ExecStart=sh -c 'until [ -e /run/go ]; do sleep 1; done; exec quorate server'
END`,
  );
  const holder = guest.launch(`python3 -c '${HOLD_APT}'`);
  await eventually('the locks are held', () => holder.stdout.includes('held'));
  const installer = guest.launch(fromFiles('server'));
  const says = (pattern: RegExp) =>
    eventually(`the installer says ${pattern}`, () => !installer.running || pattern.test(installer.stderr));
  await says(/Waiting for apt/);
  await guest.run('touch release');
  await says(/still starting after ([7-9]\d|\d{3,}) s/);
  await guest.run('touch /run/go');
  expect(await outputOf(installer)).toContain('The server is installed and started');
  // Debian's own is past its end of life.
  expect(await guest.run('/proc/$(pgrep -x nats-server)/exe --version')).toMatch(/v2\.15\./);
});

test('the guide leads to a cluster', async () => {
  await guest.run(
    `${fromFiles('host', await eventually('there is a token', () => guest.run(guide('token'))))} QUORATE_HOST=a`,
  );
  // An emulated server may answer too late. Under the same id, a repeat changes nothing.
  await eventually('prod has formed', () => operate(guide('form').replace('a,b,c', 'a --id once')));
  expect(await eventually('etcd answers', () => operate(guide('use')))).toContain('greeting\nhello\n');
});

test('the units are confined, and a snapshot hook and the dashboard work all the same', async () => {
  const exposure = async (unit: string) =>
    Number(/level for \S+ ([\d.]+)/.exec(await guest.run(`systemd-analyze security ${unit}`))[1]);
  expect(await exposure('quorate-server')).toBeLessThan(3);
  expect(await exposure('quorate-agent')).toBeLessThan(5);

  await guest.run(
    'install -d -o quorate-server /srv/copies',
    `printf '#!/bin/sh\\nexec nice cp -p "$1" /srv/copies\\n' >/usr/local/bin/hook`,
    'chmod +x /usr/local/bin/hook',
    'echo QUORATE_SNAPSHOT_HOOK=/usr/local/bin/hook >>/etc/quorate/server.env',
    'systemctl restart quorate-server',
  );
  await eventually('a snapshot is saved', () => operate('quorate snapshot save prod'));
  await eventually('the hook has copied it', () => guest.succeeds('ls /srv/copies/*.db'));

  const status = (prefix = '') =>
    guest.run(`${prefix} curl -s -o /dev/null -w '%{http_code}' http://127.0.0.1:8379/v1/clusters`);
  expect([await status(), await status('setpriv --reuid nobody')]).toEqual(['200', '401']);
});

test('after a power cut the server waits for its volume, and has its log', async () => {
  const id = await clusterId();
  await guest.cutPower();
  await guest.powerOn({ dataDisk: false });
  await guest.booted();
  expect(await guest.run('ls -A /var/lib/quorate-server', 'systemctl is-active quorate-server || true')).toBe(
    'inactive\n',
  );
  await guest.attachDataDisk();
  expect(await clusterId()).toBe(id);
});

test("with downloads off the installer takes Debian's nats-server, whose own service does not start", async () => {
  await guest.run('rm /usr/local/bin/nats-server', 'sed -i /QUORATE_NATS_BIN/d /etc/quorate/server.env');
  const output = await guest.run(`${fromFiles('server')} QUORATE_DOWNLOAD_MIRROR=off 2>&1`);
  expect(output).toContain('warning: nats-server 2.10');
  expect(output).not.toMatch(/error|fail|masked/i);
  expect(await guest.run('systemctl is-active nats-server || true')).toBe('inactive\n');
});

test('a node of the replicated layout starts under its unit', async () => {
  await guest.run(
    'systemctl stop quorate-members quorate-server',
    'rm /etc/quorate/server.env',
    `${fromFiles('first-server')} QUORATE_NODE=n1 QUORATE_DIR=/var/lib/replica`,
  );
  await eventually('the node is ready', () =>
    guest.succeeds('journalctl -u quorate-nats | grep "Server is ready"'),
  );
  expect(await guest.run('systemctl show --property NRestarts,ActiveState --value quorate-nats')).toBe(
    '0\nactive\n',
  );
});

test('the installer gets npm from apt, and that installs the package', async () => {
  execFileSync('npm', ['pack', '--silent', '--ignore-scripts', '--pack-destination', site.dir]);
  await guest.upload(`${site.dir}/${NPM_PACKAGE}`);
  await guest.run('systemctl stop quorate-nats quorate-server', `rm -r /usr/local/bin/npm ${DEPOT}`);
  expect(await guest.run(`sh install.sh agent ${NPM_PACKAGE}`)).toMatch(
    /Setting up npm.*added \d+ packages.*installed and started/s,
  );
});
