import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { buildContext } from '../support/compose.ts';
import { call } from '../support/http.ts';
import { reservePorts } from '../support/ports.ts';
import { programs } from '../support/site.ts';
import { until } from '../support/until.ts';

const NOBODY = 65534;
const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
const home = mkdtempSync(join(tmpdir(), 'quorate-install-'));
const outputOf = (...argv: string[]) => execFileSync(argv[0], argv.slice(1), { encoding: 'utf8' });

/** Proxies and CAs stay. What `npm run` has set would lead back to the checkout. */
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(npm|QUORATE|XDG|GIT)_/.test(name)),
  ),
  HOME: home,
  PATH: [
    join(home, 'servers'),
    ...process.env.PATH.split(delimiter).filter((it) => !it.includes('node_modules/.bin')),
  ].join(delimiter),
  npm_config_registry: outputOf('npm', 'config', 'get', 'registry').trim(),
  npm_config_audit: 'false',
  npm_config_prefer_offline: 'true',
  QUORATE_DOWNLOAD_MIRROR: 'off',
};

/** Runs shell lines in a folder under the user's home. */
async function sh(folder: string, ...lines: string[]) {
  const script = [`mkdir -p ${folder}`, `cd ${folder}`, ...lines].join('\n');
  const run = promisify(execFile)('sh', ['-ec', script], { ...user, env, cwd: home });
  return (await run.catch((error) => expect.fail(`${error.message}\n${error.stdout}`))).stdout;
}

/** Runs the `quorate server` that is installed in a folder until the test ends, and gives its HTTP address. */
async function serve(folder: string) {
  const ports = await reservePorts();
  const [bus, http] = [0, 1].map(() => `127.0.0.1:${ports.take()}`);
  const args = ['server', '--dir', 'server', '--listen', bus, '--http', http];
  const cwd = join(home, folder);
  const server = spawn(join(cwd, 'bin/quorate'), args, {
    ...user,
    env,
    cwd,
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const exited = once(server, 'exit');
  onTestFinished(async () => {
    server.kill();
    await exited;
    ports.release();
  });
  let log = '';
  server.stderr.on('data', (text) => {
    log += text;
  });
  await until('the server is ready', () => log.includes('the dashboard is on') || expect.fail(log));
  return `http://${http}`;
}

const PROGRAM = `import { type ClusterView, connect, QuorateError } from 'quorate';

export async function endpoints(): Promise<string[]> {
  const quorate = await connect();
  const view: ClusterView = await quorate.cluster('demo');
  // @ts-expect-error This would pass if the view had no type.
  view.health = 'splendid';
  // @ts-expect-error And this if commands had none.
  await quorate.send('demo', 'form', { hosts: 3 });
  return view.endpoints;
}

await endpoints().catch((error: unknown) => console.log(error instanceof QuorateError ? error.code : error));
`;

beforeAll(async () => {
  const files = outputOf('git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard').split('\0');
  for (const file of files.filter(existsSync)) cpSync(file, join(home, 'repository', file));
  // The tarball is made as the Dockerfile makes it.
  for (const path of buildContext()) cpSync(path, join(home, 'context', path), { recursive: true });
  mkdirSync(join(home, 'servers'));
  for (const [name, path] of Object.entries({
    etcd: programs.etcd,
    etcdctl: programs.etcdctl,
    'nats-server': programs.natsServer,
  }))
    copyFileSync(path, join(home, 'servers', name));
  writeFileSync(join(home, 'main.ts'), PROGRAM);
  if (user.uid) outputOf('chown', '-R', `${NOBODY}:${NOBODY}`, home);

  expect(Number(await sh('.', 'id -u'))).not.toBe(0);
  await sh(
    'repository',
    'git init -q',
    'git add -A',
    'git -c user.name=test -c user.email=test@localhost commit -qm test',
  );
  await sh('context', 'npm pack --pack-destination ..');
  rmSync(join(home, 'context'), { recursive: true });
});

afterAll(() => rmSync(home, { recursive: true, force: true }));

describe.each([
  { name: 'tarball', source: join(home, `quorate-${manifest.version}.tgz`), flags: '' },
  // To build a clone, npm runs `npm install` in it, which inherits --global and links the clone over the package.
  { name: 'git', source: `git+file://${home}/repository`, flags: '--install-links' },
])('installed from $name', ({ name, source, flags }) => {
  test('quorate dev --once runs, and quorate server serves the dashboard', async () => {
    await sh(`${name}-global`, `npm install --global --prefix . --engine-strict ${flags} ${source}`);
    const output = await sh(`${name}-global`, 'bin/quorate dev --once --dir dev --json');
    expect(JSON.parse(output)).toMatchObject({ value: expect.any(String), cluster: { available: true } });
    for (const file of [
      'compose/install.sh',
      'compose/installer/setup.sh',
      'compose/systemd/quorate-agent.service',
      'docs/deployment.md',
    ])
      expect(existsSync(join(home, `${name}-global/lib/node_modules/quorate`, file)), file).toBe(true);

    const url = await serve(`${name}-global`);
    const files = [...(await call(url)).body.matchAll(/(?:src|href)="(.+?)"/g)].map(([, file]) => file);
    expect(files).toEqual(['icon.svg', 'app.css', 'app.js']);
    for (const file of files)
      expect(await call(`${url}/${file}`), file).toMatchObject({
        status: 200,
        body: expect.stringMatching(/\S/),
      });
  });

  test('a strict TypeScript program imports the SDK, with its types checked too', async () => {
    const tools = ['typescript', '@types/node'].map((it) => `'${it}@${manifest.devDependencies[it]}'`);
    const output = await sh(
      `${name}-project`,
      `echo '{"type":"module"}' > package.json`,
      `npm install ${source} ${tools.join(' ')} >&2`,
      'cp ../main.ts .',
      'node_modules/.bin/tsc --strict --skipLibCheck false --module nodenext --target es2022 --types node main.ts',
      'node main.js',
    );
    expect(output).toBe('unreachable\n');
  });
});
