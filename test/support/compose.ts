import { readdirSync, readFileSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { parse } from 'yaml';
import { outputOf } from './docs.ts';
import { type Binds, DEPOT, Machine } from './machine.ts';
import type { Network } from './network.ts';
import type { Child } from './process.ts';
import type { Site } from './site.ts';
import { until } from './until.ts';

/** Returns the paths that .dockerignore lets into an image's build. */
export const buildContext = () =>
  [...readFileSync('.dockerignore', 'utf8').matchAll(/^!(.+)/gm)].flatMap(([, path]) =>
    readdirSync(dirname(path))
      .filter((name) =>
        new RegExp(`^${basename(path).replaceAll('.', '\\.').replaceAll('*', '.*')}$`).test(name),
      )
      .map((name) => join(dirname(path), name)),
  );

/** Reads the user, the variables and the set-up command from the Dockerfile's last stage. */
function readImage() {
  const stage = readFileSync('compose/Dockerfile', 'utf8')
    .split(/^FROM /m)
    .at(-1);
  const [, uid, gid] = /^USER (\d+):(\d+)$/m.exec(stage);
  return {
    asUser: ['setpriv', `--reuid=${uid}`, `--regid=${gid}`, '--clear-groups'],
    env: Object.fromEntries([...stage.matchAll(/^ENV (\w+)=(.*)/gm)].map(([, name, value]) => [name, value])),
    setUp: /^RUN (useradd .*?[^\\])$/ms.exec(stage)[1],
  };
}

/**
 * Imitates `docker compose up` with a `Machine` for each container. It follows the file's commands, variables, volumes,
 * names and order, and runs as the Dockerfile's user. No image is built: the programs come from the checkout and the
 * tests.
 */
export async function composeUp(site: Site, network: Network, file: string, more: Binds = {}) {
  const { services } = parse(
    readFileSync(file, 'utf8').replaceAll('$$', () => '$'),
    { merge: true },
  );
  const image = readImage();
  const machines: Record<string, Machine> = {};
  for (const [name, { volumes }] of Object.entries<{ volumes: string[] }>(services)) {
    const binds = { '/usr/local/quorate:ro': process.cwd(), ...more };
    for (const [volume, ...point] of volumes.map((it) => it.split(':'))) {
      binds[point.join(':')] = join(site.dir, 'volumes', volume);
      await mkdir(join(site.dir, 'volumes', volume), { recursive: true });
    }
    machines[name] = await Machine.create(site, network, name, binds);
  }
  const hosts = Object.keys(machines).map((name) => `${network.host(name).address} ${name}\n`);
  for (const machine of Object.values(machines)) {
    await machine.write('/etc/hosts', `127.0.0.1 localhost\n${hosts.join('')}`);
    await machine.addProgram('quorate', 'exec node /usr/local/quorate/dist/cli/quorate.cjs "$@"');
    // The volumes are already mounted over the folders, and another service sets up the read-only ones.
    await machine.run(
      `ln -s ${DEPOT}/etcd ${DEPOT}/nats-server /usr/local/bin`,
      `${image.setUp.replace('--create-home', '--no-create-home --no-log-init')} || true`,
      'install -d -o quorate /var/lib/home',
    );
  }

  const exec = (name: string, ...argv: string[]) =>
    machines[name].launch([...image.asUser, 'env', '-C', '/', ...argv], {
      HOME: '/var/lib/home',
      ...image.env,
      ...services[name].environment,
    });
  const started = new Map<string, Promise<Child>>();
  const CONDITIONS = {
    service_started: () => undefined,
    service_completed_successfully: (_: string, child: Child) => outputOf(child),
    service_healthy: (name: string) =>
      until(`${name} is healthy`, () =>
        outputOf(exec(name, ...services[name].healthcheck.test.slice(1))).then(() => true),
      ),
  };
  async function start(name: string) {
    for (const [other, { condition }] of Object.entries<{ condition: string }>(
      services[name].depends_on ?? {},
    ))
      await CONDITIONS[condition](other, await up(other));
    site.services.set(name, exec(name, ...services[name].command));
    return site.services.get(name);
  }
  const up = (name: string) => started.get(name) ?? started.set(name, start(name)).get(name);
  await Promise.all(Object.keys(services).map(up));

  return {
    exec: (name: string, ...argv: string[]) => outputOf(exec(name, ...argv)),
    /** Runs a finished service again, as the next `up` does. It must succeed. */
    repeat: (name: string) => outputOf(exec(name, ...services[name].command)),
    /** Sends SIGTERM to the command, kills whatever is left, and starts it again. Returns how the command ended. */
    async restart(name: string) {
      const [command] = await machines[name].processes(/^quorate \d+ node /);
      await machines[name].run(`kill -TERM ${command.split(' ')[1]}`);
      const result = await site.services.get(name).exited;
      await machines[name].cutPower();
      await machines[name].powerOn();
      site.services.set(name, exec(name, ...services[name].command));
      return result;
    },
  };
}
