import { execFile } from 'node:child_process';
import { mkdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { HTTP_LIMITS, HTTP_TIMING } from '../../../services/projector/http/limits.ts';
import { parseUid } from '../../../services/projector/http/local-user.ts';
import { Sessions } from '../../../services/projector/http/sessions.ts';
import { Token } from '../../../services/projector/http/token.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { newFolder } from '../../support/folder.ts';
import { call, listen } from '../../support/http.ts';
import { Scene } from '../../support/scene.ts';
import { serveScene } from '../../support/served-scene.ts';
import { until } from '../../support/until.ts';

const TOKEN = 'a-token-of-enough-length';
const DAY_MS = 86_400_000;

async function setCookie(url: string, more = {}) {
  const headers = { authorization: `Bearer ${TOKEN}`, ...more };
  return (await call(`${url}/v1/session`, { headers })).headers['set-cookie'][0];
}
const signIn = async (url: string, more = {}) => ({ cookie: (await setCookie(url, more)).split(';')[0] });
const signOut = (url: string, headers) => call(`${url}/v1/session`, { method: 'DELETE', headers });
const statusFor = async (url: string, headers) => (await call(`${url}/v1/hosts`, { headers })).status;

/** Carries messages between servers while it is `up`. */
function sharedBus() {
  const [handlers, listeners] = [new Set<(message) => void>(), new Set<() => void>()];
  const keptIn = (set) => (item) => set.add(item) && (() => set.delete(item));
  const bus = {
    up: true,
    subscribe: (_, handler) => keptIn(handlers)(handler),
    onConnect: keptIn(listeners),
    publish(_, value) {
      for (const handler of bus.up ? handlers : []) handler({ body: JSON.stringify(value) });
    },
    reconnect() {
      bus.up = true;
      for (const listener of listeners) listener();
    },
  };
  return bus;
}

describe('a session', () => {
  test('that expires ends its streams, and no stream that has the token', async () => {
    const scene = Scene.formed('abc');
    const { url, state, sync } = await serveScene(scene, TOKEN);
    const session = await signIn(url);
    const streams = await Promise.all(
      ['views', 'events'].map((it) => listen(`${url}/v1/${it}/stream`, session)),
    );
    const program = await listen(`${url}/v1/events/stream`, { authorization: `Bearer ${TOKEN}` });
    state.skewMs = HTTP_TIMING.sessionMs;
    scene.send('pause');
    await sync();
    for (const stream of streams) {
      await until('the stream has ended', () => stream.ended);
      expect(stream.messages.at(-1)).toMatchObject({
        event: 'failed',
        data: { error: { code: 'token-required' } },
      });
      expect(JSON.stringify(stream.messages)).not.toMatch(/"paused":true|cluster\.paused/);
    }
    await program.heard(({ type }) => type === 'cluster.paused');
    expect(program.ended).toBe(false);
  });

  test('that is signed out ends with its streams and its earlier cookies, and stays so through a restart', async () => {
    const dir = await newFolder();
    const first = await serveScene(new Scene(), TOKEN, { dir });
    const [earlier, another] = [await signIn(first.url), await signIn(first.url)];
    const stream = await listen(`${first.url}/v1/events/stream`, earlier);
    const renewed = await signIn(first.url, earlier);
    expect(await signOut(first.url, renewed)).toMatchObject({
      status: 204,
      headers: { 'set-cookie': [expect.stringContaining('=; Max-Age=0;')] },
    });
    await until('its stream has ended', () => stream.ended);
    const statuses = (url: string) =>
      Promise.all([earlier, renewed, another].map((it) => statusFor(url, it)));
    expect(await statuses(first.url)).toEqual([401, 401, 200]);
    await first.close();
    expect(await statuses((await serveScene(new Scene(), TOKEN, { dir })).url)).toEqual([401, 401, 200]);
  });

  test.for(['lost', 'damaged', 'unwritable'])(
    'does not come back when the list of sign-outs is %s',
    async (fault) => {
      const dir = await newFolder();
      const file = join(dir, 'http-sessions.json');
      const first = await serveScene(new Scene(), TOKEN, { dir });
      const session = await signIn(first.url);
      if (fault === 'unwritable') await mkdir(`${file}.draft`);
      expect((await signOut(first.url, session)).status).toBe(204);
      await first.close();
      if (fault === 'lost') await rm(file);
      if (fault === 'damaged') await writeFile(file, '{');
      const { url } = await serveScene(new Scene(), TOKEN, { dir });
      expect([await statusFor(url, session), await statusFor(url, await signIn(url))]).toEqual([401, 200]);
    },
  );

  test('does not come back when later sign-outs push it off the list', async () => {
    let now = Date.now();
    const clock = { ...systemClock, wall: () => new Date(now++) };
    const sessions = await Sessions.open(new Token(TOKEN), undefined, {
      clock,
      random: systemRandom,
    } as never);
    const first = await sessions.begin();
    await sessions.end(first);
    for (let n = 0; n < HTTP_LIMITS.signOuts; n++) await sessions.end(await sessions.begin());
    expect(sessions.verify(first)).toBeUndefined();
    expect(sessions.verify(await sessions.begin())).toBeDefined();
  });

  test('is neither prolonged nor brought back by a clock that was ahead', async () => {
    const { url, state } = await serveScene(new Scene(), TOKEN);
    const ended = await signIn(url);
    await signOut(url, ended);
    state.skewMs = 200 * DAY_MS;
    const fromAhead = await signIn(url);
    await signOut(url, await signIn(url));
    state.skewMs = 0;
    const sessions = [ended, fromAhead, await signIn(url)];
    expect(await Promise.all(sessions.map((it) => statusFor(url, it)))).toEqual([401, 401, 200]);
  });

  test('holds, and ends, at every server with the same token, also one that was cut off', async () => {
    const bus = sharedBus();
    const start = async (token = TOKEN) => (await serveScene(new Scene(), token, { bus })).url;
    const [a, b] = [await start(), await start()];
    const [one, two] = [await signIn(a), await signIn(a)];
    const [late, otherToken] = [await start(), await start(`${TOKEN}2`)];
    const statuses = (session) => Promise.all([a, b, late, otherToken].map((url) => statusFor(url, session)));
    expect(await statuses(one)).toEqual([200, 200, 200, 401]);

    const stream = await listen(`${a}/v1/views/stream`, one);
    await signOut(b, one);
    expect(await statuses(one)).toEqual([401, 401, 401, 401]);
    await until('the stream at the other server has ended', () => stream.ended);

    bus.up = false;
    await signOut(b, two);
    bus.reconnect();
    expect(await statuses(two)).toEqual([401, 401, 401, 401]);
  });

  test.for([
    [{}, false],
    [{ 'x-forwarded-proto': 'http, https' }, false],
    [{ 'x-forwarded-proto': 'https, http' }, true],
    [{ forwarded: 'for=10.0.0.9;proto=https' }, true],
    [{ 'quorate-scheme': 'https', 'x-forwarded-proto': 'http' }, true],
  ] as const)('that begins with %j has a Secure cookie: %s', async ([headers, secure]) => {
    const { url } = await serveScene(new Scene(), TOKEN);
    expect((await setCookie(url, headers)).endsWith('; Secure')).toBe(secure);
  });
});

describe('a server that was given no token', () => {
  /** Root can become another user. Anyone else has the server take itself for one. */
  async function statusesForOtherUser(urls: string[], headers = {}) {
    const isRoot = process.getuid() === 0;
    if (!isRoot) vi.spyOn(process, 'geteuid').mockReturnValue(process.getuid() + 1);
    onTestFinished(() => void vi.restoreAllMocks());
    const script = `${isRoot ? 'process.setuid(65534);' : ''}
      const [urls, headers] = JSON.parse(process.argv[1]);
      Promise.all(urls.map((url) => fetch(url, { headers })))
        .then((answers) => process.stdout.write(answers.map(({ status }) => status).join(), () => process.exit()));`;
    const args = ['-e', script, JSON.stringify([urls, headers])];
    return (await promisify(execFile)(process.execPath, args)).stdout.split(',').map(Number);
  }

  test.runIf(process.platform === 'linux')(
    'lets other users monitor, and asks them for its own token to read',
    async () => {
      const dir = await newFolder();
      const first = await serveScene(Scene.formed('abc'), undefined, { dir });
      const reads = ['v1/clusters', 'v1/hosts', 'v1/events', 'v1/views/stream'];
      const checks = ['healthz', 'readyz', 'metrics', 'v1/clusters/prod/health'];
      const at = (url: string, paths: string[]) => paths.map((path) => `${url}/${path}`);
      expect(await statusFor(first.url, {})).toBe(200);
      expect(await statusesForOtherUser(at(first.url, reads))).toEqual([401, 401, 401, 401]);
      expect(await statusesForOtherUser(at(first.url, checks))).toEqual([200, 200, 200, 200]);

      const file = join(dir, 'http-token');
      expect((await stat(file)).mode & 0o777).toBe(0o600);
      const authorization = `Bearer ${(await readFile(file, 'utf8')).trim()}`;
      await first.close();
      const { url } = await serveScene(Scene.formed('abc'), undefined, { dir });
      expect(await statusesForOtherUser(at(url, reads), { authorization })).toEqual([200, 200, 200, 200]);
    },
  );

  test.runIf(process.platform === 'linux')('knows its own user through an IPv6 socket', async ({ skip }) => {
    if (
      !Object.values(networkInterfaces())
        .flat()
        .some(({ address }) => address === '::1')
    )
      skip('no IPv6');
    for (const [address, dialled] of [
      ['::1', '::1'],
      ['127.0.0.1', '::ffff:127.0.0.1'],
    ]) {
      const { url } = await serveScene(new Scene(), undefined, { address });
      const options = { hostname: dialled, headers: { host: 'localhost' } };
      expect((await call(`${url}/v1/hosts`, options)).status, dialled).toBe(200);
    }
  });

  test('does not take those who come through a proxy for its own user', async () => {
    const { url } = await serveScene(Scene.formed('abc'));
    for (const headers of [
      { 'x-forwarded-for': '10.0.0.9' },
      { forwarded: 'for=10.0.0.9' },
      { via: '1.1 edge' },
    ])
      for (const path of ['v1/hosts', 'metrics'])
        expect((await call(`${url}/${path}`, { headers })).status).toBe(401);
  });

  test('does not take a closed socket, which the kernel lists as root’s, for root', () => {
    const table = `  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0100007F:A001 0100007F:20BB 01 00000000:00000000 00:00000000 00000000  1000        0 20830 1
   1: 0100007F:A002 0100007F:20BB 05 00000000:00000000 03:00001700 00000000     0        0 0 3`;
    expect(['A001', 'A002'].map((port) => parseUid(table, `0100007F:${port} 0100007F:20BB`))).toEqual([
      1000,
      undefined,
    ]);
  });
});
