// Which etcd and nats-server the installer and the Dockerfile take. The mirror runs on the test's own machine.

import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { RELEASES } from '../../shared/binaries/release.ts';
import { machineWithNpm, NPM_PACKAGE } from '../support/guide.ts';
import { DEPOT, test } from '../support/machine.ts';
import { fakeOf, publish, publishFakeEtcd } from '../support/mirror.ts';

const ETCD = RELEASES.etcd.version;
const fetched = (version: string) => `/usr/local/lib/quorate/etcd-${version}/etcd`;
const MIRROR = 'QUORATE_DOWNLOAD_MIRROR=http://127.0.0.1:8000';
/** It serves as a proxy too, for any host. */
const SERVE = `require('http').createServer(({ url }, response) => {
  console.log(url);
  fs.createReadStream('mirror' + new URL(url, 'http://any').pathname)
    .on('error', () => response.writeHead(404).end()).pipe(response);
}).listen(8000, '127.0.0.1', () => console.error('listening'))`;

/** A machine whose distribution offers this version. */
async function machineOffering(site, network, candidate: string) {
  const machine = await machineWithNpm(site, network);
  await machine.write('/etc/candidate', `  Candidate: ${candidate}\n`);
  for (const version of [ETCD, '3.5.37']) publishFakeEtcd(machine.path('/root/mirror'), version);
  const mirror = machine.launch(['node', '-e', SERVE]);
  await mirror.printed('listening');
  const install = (role: string, settings: string[], env = {}) => {
    const own = role === 'agent' ? ['QUORATE_HOST=a', 'QUORATE_NATS=nats://127.0.0.1:4222'] : [];
    return machine.launch(['sh', 'install.sh', role, NPM_PACKAGE, ...own, ...settings], env).exited;
  };
  const offered = async () =>
    /^QUORATE_ETCD_BIN='(.*)'/m.exec(await machine.read('/etc/quorate/agent.env'))?.[1];
  return { machine, mirror, install, offered };
}

test("the makers' etcd takes the place of an unsupported one, through a proxy, and another can be added", async ({
  site,
  network,
}) => {
  const { machine, mirror, install, offered } = await machineOffering(site, network, '3.4.23-4+b4');
  const proxy = { http_proxy: '127.0.0.1:8000' };
  expect(await install('agent', ['QUORATE_DOWNLOAD_MIRROR=http://mirror.example'], proxy)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('since etcd 3.4.23 reached its end of life'),
  });
  expect(mirror.stdout).toContain(`http://mirror.example/etcd-io/etcd/releases/download/v${ETCD}/SHA256SUMS`);
  expect(await offered()).toBe(fetched(ETCD));
  expect(await machine.run('etcdutl', 'test ! -e /usr/local/bin/etcd')).toContain(ETCD);

  // The mirror has been kept.
  expect(await install('agent', ['QUORATE_ETCD_RELEASE=3.5.37'], proxy)).toMatchObject({ code: 0 });
  expect(await offered()).toBe(`${fetched('3.5.37')},${fetched(ETCD)}`);
});

test("a supported etcd is taken from the distribution, and the user's own stays", async ({
  site,
  network,
}) => {
  const { machine, mirror, install, offered } = await machineOffering(site, network, '1:3.6.18-1');
  expect(await install('agent', [MIRROR])).toMatchObject({ code: 0 });
  await machine.run('rm /usr/local/bin/etcd', 'test -e /etc/systemd/system/etcd.service.d/quorate.conf');
  await machine.addProgram('etcd', fakeOf('3.5.37'));
  expect(await install('agent', [])).toMatchObject({ code: 0 });
  expect([mirror.stdout, await offered()]).toEqual(['', undefined]);

  // One that is unsupported stays too, for the members that run it.
  await machine.addProgram('etcd', fakeOf('3.5.16'));
  expect(await install('agent', [])).toMatchObject({ code: 0 });
  expect(await offered()).toBe(`${fetched(ETCD)},/usr/local/bin/etcd`);
  expect(await machine.run('etcd')).toContain('3.5.16');
});

test('with nothing to be fetched, a first run fails and a machine that worked goes on', async ({
  site,
  network,
}) => {
  const { machine, install } = await machineOffering(site, network, '2.9.10-1');
  const nowhere = `${MIRROR}/nowhere`;
  const first = await install('server', [nowhere]);
  expect(first).toMatchObject({ code: 1, stderr: expect.stringMatching(/HTTP 404.*has no nats-server/s) });
  await machine.addProgram('nats-server', fakeOf('2.9.10', `${DEPOT}/nats-server`));
  expect(await install('server', [nowhere])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('warning: nats-server 2.9.10 acknowledges events before'),
  });
  expect(await machine.read('/etc/quorate/server.env')).not.toContain('QUORATE_NATS_BIN');
});

test("the Dockerfile's step that fetches programs leaves the makers' releases", async ({ site, network }) => {
  const { machine } = await machineOffering(site, network, '3.5.16-4');
  const nats = RELEASES['nats-server'].version;
  await machine.run('mkdir -p built image/bin', `npm install --global ${NPM_PACKAGE}`);
  await machine.write('/root/built/nats-server', `#!/bin/sh\necho nats-server: v${nats}\n`, 0o755);
  publish(machine.path('/root/mirror'), 'nats-server', nats, machine.path('/root/built'));
  await machine.run('ln -s $(command -v quorate) image/bin');

  const [, step] = /^RUN (etcd=.*?[^\\])$/ms.exec(readFileSync('compose/Dockerfile', 'utf8'));
  const versions = (args: string) =>
    machine.run(
      `export ${args}`,
      step.replaceAll('/opt/quorate', 'image'),
      'cd image/bin',
      './etcd; ./etcdctl; ./etcdutl; ./nats-server',
    );
  expect((await versions(MIRROR)).match(/[\d.]{5,}/g)).toEqual([ETCD, ETCD, ETCD, nats]);
  expect(await versions(`${MIRROR} ETCD_RELEASE=3.5.37`)).toContain('3.5.37');
});
