import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { examineNode, natsEndOfLifeNotes } from '../../../../services/cli/doctor/end-of-life.ts';
import { restoreToolNotes } from '../../../../services/cli/doctor/hosts.ts';
import { installRelease } from '../../../../shared/binaries/install.ts';
import { RELEASES } from '../../../../shared/binaries/release.ts';
import { whyUnsupported } from '../../../../shared/binaries/support.ts';
import { publishFakeEtcd } from '../../../support/mirror.ts';

const NOW = Date.parse('2026-12-31');

test.for([
  ['etcd', '3.3.25', 'is too old for Quorate'],
  ['etcd', '3.4.23', 'reached its end of life on 2026-06-01'],
  ['etcd', '3.5.16', expect.stringContaining('stale')],
  ['etcd', '3.5.37', undefined],
  ['etcd', RELEASES.etcd.version, undefined],
  ['nats-server', '2.9.10', 'acknowledges events before they are on disk'],
  ['nats-server', '2.10.27', 'is past its end of life'],
  ['nats-server', '2.14.0', undefined],
  ['nats-server', RELEASES['nats-server'].version, undefined],
  ['nats-server', '3.0.0', undefined],
])('whether to install %s %s', ([server, version, why]) => {
  expect(whyUnsupported(server, version, NOW)).toEqual(why);
});

test('doctor names only what is past its end of life', () => {
  expect(natsEndOfLifeNotes(['2.10.27', '2.15.1'])).toMatchObject([
    { message: expect.stringContaining('2.10.27') },
  ]);
  const hosts = ['20.19.2', '22.1.0', '20.19.2', null].map((nodeVersion, n) => ({
    name: `h${n}`,
    nodeVersion,
  }));
  expect(examineNode('30.0.0', hosts, NOW).notes).toMatchObject([
    { message: 'Node 20.19.2, on h0 and h2, reached its end of life on 2026-04-30' },
  ]);
  expect(examineNode('22.1.0', Array(12).fill(hosts[1]), Date.parse('2027-05-01')).notes).toMatchObject([
    { message: expect.stringMatching(/on this machine, h1, .* and 3 other hosts,/) },
  ]);
});

test('doctor names each etcd of a host for which it has no tool to restore with', () => {
  const notes = (restoreTools) =>
    restoreToolNotes({ name: 'a', etcdVersions: ['3.6.18', '3.5.37'], restoreTools });
  expect(notes([{ version: '3.4.23' }])).toMatchObject([{ message: expect.stringContaining('etcd 3.6.18') }]);
  expect([[], [{ version: '3.5.37' }], null].map((tools) => notes(tools).length)).toEqual([2, 0, 0]);
});

/** A mirror that has etcd 3.6.18, and a proxy that serves the same files and opens no tunnels. */
async function mocks() {
  const dir = fs.mkdtempSync(join(tmpdir(), 'quorate-programs-'));
  onTestFinished(() => fs.rmSync(dir, { recursive: true }));
  const archive = publishFakeEtcd(join(dir, 'mirror'), '3.6.18');
  const requests: string[] = [];
  async function serve(name: string) {
    const server = createServer(({ url, headers }, response) => {
      const login = atob(headers['proxy-authorization']?.slice('Basic '.length) ?? '');
      requests.push(`${name} ${login}`.trim());
      const file = join(dir, 'mirror', new URL(url, 'http://any').pathname);
      if (fs.existsSync(file)) response.end(fs.readFileSync(file));
      else response.writeHead(404).end();
    });
    server.on('connect', ({ url }, socket) => {
      requests.push(`${name} CONNECT ${url}`);
      socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    return `127.0.0.1:${server.address().port}`;
  }
  const [mirror, proxy, parent] = [await serve('mirror'), await serve('proxy'), join(dir, 'lib')];
  const install = (variables = {}, version = '3.6.18') =>
    installRelease('etcd', version, parent, {
      env: { PATH: process.env.PATH, QUORATE_DOWNLOAD_MIRROR: `http://${mirror}`, ...variables },
      onProgress: () => undefined,
    });
  return { archive, requests, mirror, proxy, parent, install };
}

test('a release gets a folder of its own, with its tools, which is never written again', async () => {
  const { install, parent, requests } = await mocks();
  const path = await install();
  expect(path).toBe(join(parent, 'etcd-3.6.18/etcd'));
  expect(execFileSync(path, { encoding: 'utf8' })).toContain('3.6.18');
  expect(fs.readdirSync(dirname(path))).toEqual(['etcd', 'etcdctl', 'etcdutl']);
  const { ino } = fs.statSync(path);
  expect(await install({ QUORATE_DOWNLOAD_MIRROR: 'off' })).toBe(path);
  expect([fs.statSync(path).ino, requests.length]).toEqual([ino, 2]);
});

test('a release that is damaged or unknown leaves nothing behind', async () => {
  const { install, parent, archive } = await mocks();
  fs.appendFileSync(archive, 'x');
  await expect(install()).rejects.toThrow('does not match its checksum');
  await expect(install({}, '3.6.99')).rejects.toThrow('v3.6.99/SHA256SUMS: HTTP 404');
  expect(fs.readdirSync(parent)).toEqual([]);
});

test.for([
  ['http_proxy', (proxy) => ({ http_proxy: `http://${proxy}` }), 'proxy'],
  ['HTTP_PROXY with no scheme', (proxy) => ({ HTTP_PROXY: proxy }), 'proxy'],
  ['a login', (proxy) => ({ http_proxy: `http://olga:p%40ss@${proxy}` }), 'proxy olga:p@ss'],
  ['no_proxy', (proxy) => ({ http_proxy: proxy, no_proxy: 'files.example, 127.0.0.1' }), 'mirror'],
  ['a proxy for https alone', (proxy) => ({ https_proxy: proxy }), 'mirror'],
])('a download honours %s', async ([, variables, asked]) => {
  const { install, proxy, requests } = await mocks();
  await install(variables(proxy));
  expect(requests).toEqual([asked, asked]);
});

test("https goes through a tunnel, and no error shows the proxy's password", async () => {
  const { install, mirror, proxy, requests } = await mocks();
  const through = (https_proxy) =>
    install({ QUORATE_DOWNLOAD_MIRROR: `https://${mirror}`, https_proxy }).catch(({ message }) => message);
  const messages = [await through(`http://olga:sesame@${proxy}`), await through('http://olga:sesame@[')];
  expect(requests).toEqual([`proxy CONNECT ${mirror}`]);
  expect(messages).toEqual([
    expect.stringContaining('403'),
    expect.stringContaining('https_proxy is no URL'),
  ]);
  expect(messages.join()).not.toContain('sesame');
});
