import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { cachedPath } from '../../../shared/binaries/cache.ts';
import { splitLogin } from '../../../shared/binaries/download.ts';
import { locate, type Program, provide } from '../../../shared/binaries/index.ts';
import { getAsset, type Machine, releaseSource } from '../../../shared/binaries/release.ts';
import { run } from '../../../shared/binaries/run.ts';

// These tests run tar and apt, beside end-to-end tests that keep every core busy.
vi.setConfig({ testTimeout: 60_000 });

let dir: string;
let env: NodeJS.ProcessEnv;
let mirror: string;
let routes: Map<string, (response: ServerResponse) => void>;
let requests: string[];

// Each test has an empty cache, a PATH with no servers and no apt, and a mirror on loopback.
beforeEach(async () => {
  dir = fs.mkdtempSync(join(tmpdir(), 'quorate-binaries-'));
  routes = new Map();
  requests = [];
  const server = createServer(({ url = '' }, response) => {
    requests.push(url);
    (routes.get(url) ?? (() => response.writeHead(404).end()))(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  mirror = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  env = { PATH: join(dir, 'bin'), QUORATE_CACHE: join(dir, 'cache'), QUORATE_DOWNLOAD_MIRROR: mirror };
  fs.mkdirSync(join(dir, 'bin'));
  fs.mkdirSync(join(dir, 'cache'));
  allowTools('tar', 'gzip', 'unzip');
  return () => {
    server.close().closeAllConnections();
    fs.rmSync(dir, { recursive: true });
  };
});

const which = (tool: string) =>
  spawnSync('sh', ['-c', `command -v ${tool}`])
    .stdout.toString()
    .trim();
const sha256 = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex');
const output = (file: string) => execFileSync(file, { encoding: 'utf8' });
const cacheContents = () => fs.readdirSync(join(dir, 'cache'), { recursive: true }).sort();
const PLATFORM = `${process.platform}-${process.arch}`;

function allowTools(...tools: string[]): void {
  for (const tool of tools.filter(which)) fs.symlinkSync(which(tool), join(dir, 'bin', tool));
}

function write(file: string, text: string): string {
  fs.mkdirSync(dirname(file), { recursive: true });
  fs.writeFileSync(file, text, { mode: 0o755 });
  return file;
}

const fakeProgram = (file: string, version: string) => write(file, `#!/bin/sh\necho "Version: ${version}"\n`);

/** Puts a release on the mirror, laid out as its project lays it out. */
function publishRelease(
  programs: [Program, ...Program[]] = ['etcd', 'etcdctl'],
  machine: Machine = process,
  companions: string[] = [],
) {
  const { location, archive, folder } = getAsset(programs[0], machine);
  for (const program of [...programs, ...companions]) fakeProgram(join(dir, folder, program), '3.5.26');
  if (archive.endsWith('.zip')) execFileSync('zip', ['-qr', archive, folder], { cwd: dir });
  else execFileSync('tar', ['-czf', archive, folder], { cwd: dir });
  const bytes = fs.readFileSync(join(dir, archive));
  const urls = { archive: `/${location}/${archive}`, sums: `/${location}/SHA256SUMS` };
  const sums = `${'0'.repeat(64)}  ${archive}.sbom\n${sha256(bytes)}  ${archive}\n`;
  routes.set(urls.sums, (response) => response.end(sums));
  // GitHub redirects every asset to its storage.
  routes.set(urls.archive, (response) => response.writeHead(302, { location: `/blob/${archive}` }).end());
  routes.set(`/blob/${archive}`, (response) => response.end(bytes));
  return { urls, bytes };
}

describe('locate', () => {
  test('prefers PATH to the cache, and never fetches', async () => {
    expect(await locate('etcd', env)).toBeUndefined();
    const cached = fakeProgram(cachedPath('etcd', env), '3.5.0');
    expect(await locate('etcd', env)).toBe(cached);
    const installed = fakeProgram(join(dir, 'bin', 'etcd'), '3.5.0');
    expect(await locate('etcd', env)).toBe(installed);
    expect(requests).toEqual([]);
  });

  test('ignores a folder, and a file that is not executable', async () => {
    fs.mkdirSync(join(dir, 'bin', 'etcd'));
    fs.writeFileSync(join(dir, 'bin', 'etcdctl'), '');
    expect([await locate('etcd', env), await locate('etcdctl', env)]).toEqual([undefined, undefined]);
  });

  test.each([
    [{ QUORATE_CACHE: '/q', XDG_CACHE_HOME: '/x' }, '/q'],
    [{ XDG_CACHE_HOME: '/x', HOME: '/h' }, '/x/quorate'],
    [{ XDG_CACHE_HOME: 'relative', HOME: '/h' }, '/h/.cache/quorate'],
  ])('with %j the cache is %s', (variables, cache) => {
    expect(cachedPath('etcd', variables)).toBe(`${cache}/${PLATFORM}/etcd`);
  });
});

describe('release archives', () => {
  test.each([
    ['etcd', 'linux', 'x64', 'etcd-v3.6.18-linux-amd64.tar.gz'],
    ['etcdctl', 'darwin', 'arm64', 'etcd-v3.6.18-darwin-arm64.zip'],
    ['nats-server', 'linux', 'arm64', 'nats-server-v2.15.3-linux-arm64.tar.gz'],
    ['nats-server', 'darwin', 'x64', 'nats-server-v2.15.3-darwin-amd64.tar.gz'],
  ] as const)('%s for %s on %s is in %s', (program, platform, arch, archive) => {
    expect(getAsset(program, { platform, arch }).archive).toBe(archive);
  });

  test('another platform is refused by name', () => {
    expect(() => getAsset('etcd', { platform: 'freebsd', arch: 'x64' })).toThrow('freebsd on x64');
  });

  test('one download gives etcd and etcdctl, and the next call needs none', async () => {
    const { urls } = publishRelease();
    const paths = await provide(['etcd', 'etcdctl'], { env });
    expect(output(paths.etcdctl)).toContain('3.5.26');
    expect(await provide(['etcd', 'etcdctl'], { env })).toEqual(paths);
    expect(requests.filter((url) => url === urls.archive)).toHaveLength(1);
    expect(cacheContents()).toEqual([PLATFORM, `${PLATFORM}/etcd`, `${PLATFORM}/etcdctl`]);
  });

  test('etcdutl is kept beside the etcd that it came with', async () => {
    publishRelease(['etcd'], process, ['etcdutl']);
    const { etcd } = await provide(['etcd'], { env });
    expect(output(join(dirname(etcd), 'etcdutl'))).toContain('3.5.26');
  });

  test.skipIf(!which('zip') || !which('unzip')).each(['etcd', 'nats-server'] as const)(
    "macOS's %s archive is unpacked",
    async (program) => {
      const mac = { platform: 'darwin', arch: 'arm64' };
      publishRelease([program], mac);
      const unpack = releaseSource(`${mirror}/`, mac).open({ scratch: dir, env, onProgress: vi.fn() });
      expect(output(await unpack(program))).toContain('Version');
    },
  );

  type Release = ReturnType<typeof publishRelease>;
  test.each<[string, (release: Release) => unknown, RegExp]>([
    ['a bad checksum', ({ urls }) => routes.set(urls.archive, (r) => r.end('other')), /does not match/],
    ['a missing entry', ({ urls }) => routes.set(urls.sums, (r) => r.end('')), /does not list/],
    ['no SHA256SUMS', ({ urls }) => routes.delete(urls.sums), /SHA256SUMS: HTTP 404/],
    ['no archive', ({ urls }) => routes.delete(urls.archive), /(gz|zip): HTTP 404/],
    [
      'a truncated download',
      ({ urls, bytes }) =>
        routes.set(urls.archive, (response) => {
          response.writeHead(200, { 'content-length': bytes.length });
          response.write(bytes.subarray(0, 50), () => response.destroy());
        }),
      /(gz|zip): terminated/,
    ],
  ])('%s leaves nothing in the cache, and one line says what to install', async (_, spoil, reason) => {
    spoil(publishRelease());
    const attempt = provide(['etcd', 'etcdctl'], { env });
    await expect(attempt).rejects.toMatchObject({
      code: 'program-missing',
      message: expect.not.stringContaining('\n'),
      hint: expect.stringContaining('Install etcd 3.4+ and etcdctl 3.4+ on PATH'),
    });
    await expect(attempt).rejects.toThrow(reason);
    expect(cacheContents()).toEqual([]);
  });

  test('an abort ends a download and leaves nothing', async () => {
    const abort = new AbortController();
    const stop = () => abort.abort(new Error('stopped'));
    routes.set(publishRelease().urls.archive, (response) => response.write('a start', stop));
    await expect(provide(['etcd'], { env, signal: abort.signal })).rejects.toThrow(/^stopped$/);
    expect(cacheContents()).toEqual([]);
  });

  test('two processes may fetch at once', async () => {
    const { urls, bytes } = publishRelease();
    const waiting: ServerResponse[] = [];
    routes.set(urls.archive, (response) => {
      if (waiting.push(response) === 2) for (const each of waiting) each.end(bytes);
    });
    const contents = `import { provide } from './index.ts'; provide(['etcd']).then(({ etcd }) => console.log(etcd));`;
    const resolveDir = fileURLToPath(new URL('../../../shared/binaries', import.meta.url));
    const outfile = join(dir, 'fetch.cjs');
    await build({ stdin: { contents, resolveDir }, outfile, bundle: true, platform: 'node', format: 'cjs' });
    const printed = await Promise.all([1, 2].map(() => run(process.execPath, [outfile], { env })));
    for (const path of printed) expect(output(path.trim())).toContain('3.5.26');
    expect(cacheContents()).toEqual([PLATFORM, `${PLATFORM}/etcd`]);
  });
});

describe('provide', () => {
  test('passes over a copy that is too old, and says so', async () => {
    fakeProgram(join(dir, 'bin', 'etcd'), '3.3.25');
    publishRelease();
    const onProgress = vi.fn();
    expect(await provide(['etcd'], { env, onProgress })).toEqual({ etcd: cachedPath('etcd', env) });
    expect(onProgress).toHaveBeenCalledWith(expect.stringContaining('version 3.3.25'));
  });

  test('replaces a damaged copy in the cache', async () => {
    write(cachedPath('etcd', env), '');
    publishRelease();
    expect(output((await provide(['etcd'], { env })).etcd)).toContain('3.5.26');
  });

  test("removes a killed fetch's scratch folder, but not a running one's", async () => {
    for (const name of ['.fetch-killed', '.fetch-running']) fs.mkdirSync(join(dir, 'cache', name));
    fs.utimesSync(join(dir, 'cache', '.fetch-killed'), 0, 0);
    await expect(provide(['etcd'], { env })).rejects.toThrow('404');
    expect(cacheContents()).toEqual(['.fetch-running']);
  });

  test('says what to install when the cache cannot be made', async () => {
    env.QUORATE_CACHE = write(join(dir, 'a-file'), '');
    await expect(provide(['etcd'], { env })).rejects.toThrow(/^cannot find or fetch etcd .*cache: .*a-file/);
  });

  test('asks for no archive when they are off', async () => {
    await expect(provide(['etcd'], { env: { ...env, QUORATE_DOWNLOAD_MIRROR: 'off' } })).rejects.toThrow(
      'no source',
    );
    expect(requests).toEqual([]);
  });
});

describe.skipIf(!which('apt-get') || !which('dpkg-deb'))('apt', () => {
  /** Gives the real apt a root folder of its own, with empty lists and the mirror as its one source. */
  beforeEach(() => {
    allowTools('apt-get', 'dpkg', 'dpkg-deb');
    write(join(dir, 'apt/etc/apt/sources.list'), `deb [trusted=yes] ${mirror}/debian /\n`);
    write(join(dir, 'apt/var/lib/dpkg/status'), '');
    for (const folder of ['var/lib/apt/lists/partial', 'var/cache/apt', 'etc/apt/apt.conf.d']) {
      fs.mkdirSync(join(dir, 'apt', folder), { recursive: true });
    }
    const hook = `APT::Update::Post-Invoke { ": > ${dir}/hook-ran"; };`;
    env.APT_CONFIG = write(join(dir, 'apt.conf'), `Dir "${dir}/apt";\n${hook}\n`);
  });

  /** Makes this the only package on the mirror. */
  function publishPackage(version: string): void {
    const control = `Package: etcd-server\nVersion: ${version}\nArchitecture: all\nMaintainer: x\nDescription: x\n`;
    write(join(dir, version, 'DEBIAN/control'), control);
    fs.chmodSync(join(dir, version, 'DEBIAN'), 0o755);
    fakeProgram(join(dir, version, 'usr/bin/etcd'), version);
    execFileSync('dpkg-deb', ['--build', version, `${version}.deb`], { cwd: dir, stdio: 'pipe' });
    const bytes = fs.readFileSync(join(dir, `${version}.deb`));
    const entry = `${control}Filename: ${version}.deb\nSize: ${bytes.length}\nSHA256: ${sha256(bytes)}\n`;
    routes.clear();
    routes.set('/debian/Packages', (response) => response.end(entry));
    routes.set(`/debian/${version}.deb`, (response) => response.end(bytes));
  }

  test("works with empty lists, and leaves the system's lists and hooks alone", async () => {
    publishPackage('3.4.23');
    expect(output((await provide(['etcd'], { env })).etcd)).toContain('3.4.23');
    expect(fs.readdirSync(join(dir, 'apt/var/lib/apt/lists'))).toEqual(['partial']);
    expect(fs.existsSync(join(dir, 'hook-ran'))).toBe(false);
    expect(cacheContents()).toEqual([PLATFORM, `${PLATFORM}/etcd`]);
  });

  test('works with lists that name a version which the mirror has dropped', async () => {
    publishPackage('3.4.22');
    await run('apt-get', ['update'], { env });
    publishPackage('3.4.23');
    expect(output((await provide(['etcd'], { env })).etcd)).toContain('3.4.23');
    expect(requests).toContain('/debian/3.4.22.deb');
  });

  test('a package that is too old or missing gives way to the release archive', async () => {
    publishPackage('3.3.25');
    publishRelease();
    const paths = await provide(['etcd', 'etcdctl'], { env });
    expect(requests).toContain('/debian/3.3.25.deb');
    for (const path of Object.values(paths)) expect(output(path)).toContain('3.5.26');
  });
});

test("a mirror's login goes into a header, and is not shown", () => {
  expect(splitLogin('https://me:p%40ss@mirror.test/etcd')).toEqual({
    url: 'https://mirror.test/etcd',
    headers: { authorization: `Basic ${btoa('me:p@ss')}` },
  });
});
