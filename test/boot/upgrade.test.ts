// The guest is a server and its one host, as the first release's installer left them.

import { execFileSync } from 'node:child_process';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { firstRelease } from '../support/first-release.ts';
import { ARCHIVE, guide, LOGIN } from '../support/guide.ts';
import { eventually } from './guest.ts';
import { fromFiles, setting } from './setting.ts';

const FIRST = 'quorate-0.1.0.tgz';
const { site, guest } = await setting('10.0.0.5');

const operate = (...lines: string[]) => guest.run(LOGIN, ...lines);
const versionOf = async (program: string) =>
  /\d+\.\d+/.exec(await guest.run(`/proc/$(pgrep -x ${program})/exe --version`))[0];

test("the first release runs a cluster on Debian's programs", async () => {
  const cwd = join(dirname(await firstRelease()), '../..');
  execFileSync('npm', ['pack', '--silent', '--ignore-scripts', '--pack-destination', site.dir], { cwd });
  await guest.powerOn();
  await guest.upload(join(cwd, 'compose/install.sh'), join(site.dir, FIRST));
  // That installer gives up on a slow start.
  await guest.run("sed -i 's/ + 60))/ + 3600))/' install.sh");
  await guest.run(
    ...['server', 'grant', 'host-from-files'].map((name) => fromFiles(name).replace(ARCHIVE, FIRST)),
  );
  // An emulated server may answer too late. Under the same id, a repeat changes nothing.
  await eventually('prod has formed', () => operate(guide('form').replace('a,b,c', 'a --id once')));
  await eventually('etcd answers', () => operate(guide('use')));
  expect([await versionOf('etcd'), await versionOf('nats-server')]).toEqual(['3.5', '2.10']);
  expect(await guest.etcd()).toMatchObject({ unit: 'quorate-agent.service', oomScore: 0 });
});

test('an upgrade restarts no etcd, moves it out of reach of the agent, and brings supported programs', async () => {
  const { pid } = await guest.etcd();
  await guest.uploadRelease();
  await guest.run(fromFiles('upgrade').replace('agent', 'server'), fromFiles('upgrade'));
  expect(await guest.etcd()).toEqual({ pid, unit: 'quorate-etcd.service', oomScore: -998 });
  expect(await guest.run('systemctl show --property ControlGroup quorate-agent')).toContain('system-quorate');
  expect(await versionOf('nats-server')).toBe('2.15');
  const { etcdVersions } = await eventually('the new agent reports', async () =>
    JSON.parse(await operate('quorate hosts --json')).find(
      ({ agentVersion }) => agentVersion === manifest.version,
    ),
  );
  expect(etcdVersions.map((version) => version.slice(0, 3))).toEqual(['3.6', '3.5']);
});

test('the member keeps its version when it is next started', async () => {
  const { pid } = await guest.etcd();
  await guest.run('systemctl stop quorate-members');
  expect(await guest.run('journalctl --unit quorate-members --output cat')).toContain(
    `(pid ${pid}) has stopped`,
  );
  await guest.run('systemctl start quorate-agent');
  const read = () => operate('eval "$(quorate env prod)"', 'etcdctl get greeting');
  expect(await eventually('etcd answers', read)).toBe('greeting\nhello\n');
  expect(await versionOf('etcd')).toBe('3.5');
  expect(await guest.etcd()).toMatchObject({ unit: 'quorate-etcd.service', oomScore: -998 });
});
