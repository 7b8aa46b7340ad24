import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { copyFile, mkdir, readFile, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { shellQuote } from '../../shared/terminal/print.ts';
import { outputOf } from './docs.ts';
import { Network, whyNoNetwork } from './network.ts';
import type { Child } from './process.ts';
import { programs, type Site } from './site.ts';
import { test as base } from './test.ts';

/** Each machine has its own version of these folders. With /run covered, nothing in it can reach the real systemd. */
const OWN = ['/etc', '/var/lib', '/var/log', '/run', '/usr/local'];
const PATH = '/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/**
 * Where a machine sees the tests' servers and the checkout's dependencies, whatever the permissions of their real
 * folders.
 */
export const DEPOT = '/usr/local/depot';

/** Maps a path on a machine, with `:ro` if it is read-only, to the test's folder or file that is mounted there. */
export type Binds = Record<string, string>;

/** A machine that installs Quorate has its own host name and its own /usr, in which these programs are missing. */
const NODE_PROGRAMS = ['node', 'nodejs', 'npm', 'npx'];

/** A nearly empty Linux system on one of a network's hosts, with its own users, folders and processes. */
export class Machine {
  readonly #site: Site;
  readonly #namespace: string;
  readonly #root: string;
  readonly #binds: Binds;
  readonly #bare: boolean;
  #init: Child;

  private constructor(site: Site, namespace: string, root: string, binds: Binds, bare: boolean) {
    this.#site = site;
    this.#namespace = namespace;
    this.#root = root;
    this.#bare = bare;
    this.#binds = {
      [`${bare ? DEPOT : '/usr/local/bin'}/node:ro`]: process.execPath,
      [`${DEPOT}/node_modules:ro`]: join(process.cwd(), 'node_modules'),
      [`${DEPOT}/etcd:ro`]: programs.etcd,
      [`${DEPOT}/nats-server:ro`]: programs.natsServer,
      '/usr/local/bin/etcdctl:ro': programs.etcdctl,
      ...binds,
    };
  }

  static async create(site: Site, network: Network, name: string, binds: Binds = {}, { bare = false } = {}) {
    const machine = new Machine(
      site,
      (await network.addHost(name)).namespace,
      join(site.dir, 'machines', name),
      binds,
      bare,
    );
    for (const folder of [...OWN, '/root']) await mkdir(machine.path(folder), { recursive: true });
    await machine.write('/etc/passwd', 'root:x:0:0::/root:/bin/sh\n');
    await machine.write('/etc/group', 'root:x:0:\n');
    await machine.write('/etc/hosts', '127.0.0.1 localhost\n');
    await machine.write('/etc/nsswitch.conf', 'passwd: files\ngroup: files\nhosts: files\n');
    if (existsSync('/etc/ld.so.cache')) await copyFile('/etc/ld.so.cache', machine.path('/etc/ld.so.cache'));
    if (bare) await machine.#hideNode();
    await machine.powerOn();
    return machine;
  }

  /** In the upper layer of an overlay, the device 0/0 hides the lower file of its name. */
  async #hideNode() {
    for (const folder of ['/usr-upper/bin', '/usr-work']) await mkdir(this.path(folder), { recursive: true });
    for (const name of NODE_PROGRAMS)
      execFileSync('mknod', [this.path(`/usr-upper/bin/${name}`), 'c', '0', '0']);
  }

  /** Returns the outside path of one of the machine's files. Commands start in the machine's /root. */
  path(path: string) {
    return join(this.#root, path);
  }

  read(path: string) {
    return readFile(this.path(path), 'utf8');
  }

  async write(path: string, content: string | Buffer, mode = 0o644) {
    await mkdir(dirname(this.path(path)), { recursive: true });
    await writeFile(this.path(path), content, { mode });
  }

  addProgram(name: string, script: string) {
    return this.write(`/usr/local/bin/${name}`, `#!/bin/sh -e\n${script}\n`, 0o755);
  }

  async powerOn() {
    const binds = Object.entries(this.#binds).map(([spec, source]) => {
      const [point, mode = 'rw'] = spec.split(':');
      return `bind ${shellQuote(source)} ${shellQuote(this.path(point))} ${mode}`;
    });
    const layers = `lowerdir=/usr,upperdir=${this.path('/usr-upper')},workdir=${this.path('/usr-work')}`;
    const ownSystem = [
      `mount -n -t overlay -o ${shellQuote(layers)} usr /usr`,
      `hostname ${shellQuote(basename(this.#root))}`,
    ];
    const script = [
      'bind() { if [ -d "$1" ]; then mkdir -p "$2"; else mkdir -p "$(dirname "$2")"; touch "$2"; fi; mount -n --bind -o "$3" "$1" "$2"; }',
      ...binds,
      ...(this.#bare ? ownSystem : []),
      ...OWN.map((folder) => `mount -n --rbind ${shellQuote(this.path(folder))} ${folder}`),
      'mount -n -t tmpfs run /run',
      // A package's scripts take this folder to mean that systemd runs.
      ...(this.#bare ? ['mkdir -p /run/systemd/system'] : []),
      'echo ready',
      // As the first process, this shell reaps the others.
      'while :; do sleep 600 & wait; done',
    ];
    const unshare = [
      'unshare',
      '--mount',
      '--propagation=private',
      '--uts',
      '--pid',
      '--kill-child',
      '--mount-proc',
    ];
    this.#init = this.#site.spawn([
      'ip',
      'netns',
      'exec',
      this.#namespace,
      ...unshare,
      'sh',
      '-ec',
      script.join('\n'),
    ]);
    await this.#init.printed(/^ready$/m);
  }

  /** Kills everything that runs on the machine. */
  cutPower() {
    return this.#init.stop();
  }

  /** Starts a command on the machine, as root and with only these variables. */
  launch(argv: string[], env: Record<string, string> = {}) {
    return this.#site.spawn([...this.wrapper(env), ...argv]);
  }

  /** Returns the prefix with which {@link launch} runs a command. */
  wrapper(env: Record<string, string> = {}) {
    const ns = `/proc/${this.#init.pid}/ns`;
    const enter = [
      'nsenter',
      `--net=${ns}/net`,
      `--mount=${ns}/mnt`,
      `--uts=${ns}/uts`,
      `--pid=${ns}/pid_for_children`,
    ];
    const variables = Object.entries({
      PATH,
      HOME: this.path('/root'),
      QUORATE_DOWNLOAD_MIRROR: 'off',
      ...env,
    });
    return [...enter, 'env', '-i', '-C', this.path('/root'), ...variables.map((it) => it.join('='))];
  }

  /** Runs shell lines on the machine, and returns their output. They must succeed. */
  run(...lines: string[]) {
    return outputOf(this.launch(['sh', '-ec', lines.join('\n')]));
  }

  /** Returns the machine's processes that match, as `USER PID COMMAND`. */
  async processes(pattern: RegExp) {
    const lines = (await this.run('ps -eww -o user:20=,pid=,args=')).split('\n');
    return lines.map((line) => line.replace(/ +/g, ' ')).filter((line) => pattern.test(line));
  }
}

const obstacle = whyNoNetwork();

/** `test` with a `network` and no server, for machines that install their own. */
export const test = base.extend<{ network: Network }>({
  network: async ({ site, skip }, use) => {
    if (obstacle) skip(obstacle);
    await use(await Network.create(site));
  },
});
