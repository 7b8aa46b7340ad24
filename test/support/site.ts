import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { chmod, mkdir, mkdtemp, readdir, realpath, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { writeJson } from '../../shared/runtime/files.ts';
import { processesWith } from '../../shared/runtime/processes.ts';
import {
  type ClusterView,
  connect,
  type LoggedEvent,
  type Quorate,
  type Role,
} from '../../shared/sdk/index.ts';
import { agentRoots, etcdctlFlags } from './etcd-credentials.ts';
import { parseMemberList } from './member-list.ts';
import { reservePorts } from './ports.ts';
import { Child, kill } from './process.ts';
import { until } from './until.ts';

export const CLI = join(process.cwd(), 'dist/cli/quorate.cjs');

export const programs = {
  get etcd() {
    return process.env.QUORATE_TEST_ETCD;
  },
  get etcdctl() {
    return process.env.QUORATE_TEST_ETCDCTL;
  },
  get natsServer() {
    return process.env.QUORATE_TEST_NATS_SERVER;
  },
};

export interface AgentSetup {
  /** The agent gets its credentials with a token, so none are granted for it. */
  joins?: boolean;
  address?: string;
  /** The number of members that the agent has ports for. */
  pairs?: number;
  etcdBin?: string;
  /** A build of Quorate to run in place of this checkout's. */
  cli?: string;
  /** The name of the agent's folder within the site. The default is the host's name. */
  folder?: string;
  args?: string[];
  env?: NodeJS.ProcessEnv;
  /** A prefix for the agent's command line, for example to enter a namespace. */
  wrapper?: string[];
}

/** A control plane and its hosts as real processes on loopback, in a folder and a block of ports of their own. */
export class Site {
  readonly dir: string;
  readonly ports: Awaited<ReturnType<typeof reservePorts>>;
  readonly natsUrl: string;
  /** Where `server` serves HTTP, or else the part named `projector`. */
  readonly httpUrl: string;
  /** The latest process under each name: `server`, `nats`, `controller`, `projector`, or a host's folder. */
  readonly services = new Map<string, Child>();
  /** An SDK client, once the bus has been started. */
  quorate: Quorate;
  /** Whether the bus is `server`'s own, which asks for credentials. */
  secured = false;
  /** A prefix for the command line of `server`, for example to enter a namespace. */
  serverWrapper: string[] = [];
  /** The build of Quorate that `server` is started from. */
  serverCli = CLI;
  /** The program that `server` runs as its own bus. */
  natsServer = programs.natsServer;
  /** More variables for every process of the site. */
  moreEnv: NodeJS.ProcessEnv = {};
  readonly #children: Child[] = [];
  readonly #agents = new Map<string, AgentSetup & { firstPort: number }>();
  readonly #cleanUps: (() => unknown)[] = [];

  private constructor(dir: string, ports: Site['ports']) {
    this.dir = dir;
    this.ports = ports;
    agentRoots.add(this.agentDir(''));
    this.natsUrl = `nats://127.0.0.1:${ports.take()}`;
    this.httpUrl = `http://127.0.0.1:${ports.take()}`;
  }

  static async create() {
    return new Site(await realpath(await mkdtemp(join(tmpdir(), 'quorate-'))), await reservePorts());
  }

  /** The environment has none of the developer's own settings, so a process can find only this site's server. */
  get env(): NodeJS.ProcessEnv {
    return {
      PATH: process.env.PATH,
      HOME: this.dir,
      QUORATE_NATS: this.natsUrl,
      ...(this.secured && { QUORATE_CREDENTIALS: this.credentials('operator') }),
      QUORATE_DOWNLOAD_MIRROR: 'off',
      // With no credentials, the client of S3 would otherwise ask the address of a cloud's metadata service.
      AWS_EC2_METADATA_DISABLED: 'true',
      ...this.moreEnv,
    };
  }

  /** The secret that the parts of a control plane share. */
  get secretFile() {
    return join(this.dir, 'secret');
  }

  /** The snapshot folder that the site's controllers share. It is the default of `server`. */
  get snapshotDir() {
    return join(this.dir, 'server', 'snapshots');
  }

  /** Returns the path of a credentials file. The server writes those of `operator` and `control-plane` by itself. */
  credentials(name: string) {
    const own = name === 'operator' || name === 'control-plane';
    return join(this.dir, own ? 'server' : '', `${name}${own ? '' : '.credentials'}.json`);
  }

  /** Grants access through the SDK, and returns the path of the file. */
  async grant(name: string, role: Role, options = {}) {
    await writeJson(
      this.credentials(name),
      (await this.quorate.access.grant(name, role, options)).credentials,
    );
    return this.credentials(name);
  }

  /** Connects another SDK client, which is closed with the site. */
  async connectAs(name: string) {
    const quorate = await connect({ nats: this.natsUrl, credentials: this.credentials(name) });
    this.onClose(() => quorate.close());
    return quorate;
  }

  spawn(argv: string[], env: NodeJS.ProcessEnv = {}) {
    const child = new Child(argv, { ...this.env, ...env });
    this.#children.push(child);
    return child;
  }

  /** Starts the CLI without waiting for it. */
  launch(args: string[], env?: NodeJS.ProcessEnv) {
    return this.spawn([process.execPath, CLI, ...args], env);
  }

  /** Runs the CLI to its end. */
  cli(...args: string[]) {
    return this.launch(args).exited;
  }

  onClose(cleanUp: () => unknown) {
    this.#cleanUps.push(cleanUp);
  }

  get #http() {
    return ['--http', new URL(this.httpUrl).host];
  }

  async #started(name: string, child: Child, ready: string) {
    this.services.set(name, child);
    await child.printed(ready);
    this.quorate ??= await connect({ nats: this.natsUrl, credentials: this.env.QUORATE_CREDENTIALS });
    return child;
  }

  /** Starts `quorate server` with its own nats-server. Clients log in as its operator, and each agent as its host. */
  startServer(...more: string[]) {
    this.secured = true;
    const listen = this.natsUrl.replace('nats://', '');
    const args = [
      'server',
      '--dir',
      join(this.dir, 'server'),
      '--listen',
      listen,
      '--nats-bin',
      this.natsServer,
      '--secret-file',
      this.secretFile,
      ...this.#http,
      ...more,
    ];
    const server = this.spawn([...this.serverWrapper, process.execPath, this.serverCli, ...args]);
    return this.#started('server', server, 'ready on');
  }

  /** Starts a bare, open nats-server, for tests that kill the parts one by one. Its store is `<dir>/nats`. */
  startNats() {
    const { port } = new URL(this.natsUrl);
    const argv = [programs.natsServer, '-js', '-sd', join(this.dir, 'nats'), '-a', '127.0.0.1', '-p', port];
    return this.#started('nats', this.spawn(argv), 'Server is ready');
  }

  startPart(part: 'controller' | 'projector', name: string = part, ...more: string[]) {
    const args = ['server', '--dir', join(this.dir, name), '--only', part, '--secret-file', this.secretFile];
    const env = this.secured ? { QUORATE_CREDENTIALS: this.credentials('control-plane') } : {};
    const http = name === 'projector' && !this.services.has('server') ? this.#http : ['--http', 'off'];
    return this.#started(
      name,
      this.launch([...args, ...http, '--snapshot-dir', this.snapshotDir, ...more], env),
      'ready on',
    );
  }

  /**
   * Starts `quorate server` on a bare nats-server, where anyone may publish anything. A later call reuses the
   * nats-server.
   */
  async startOpenServer(...more: string[]) {
    if (!this.services.has('nats')) await this.startNats();
    const args = ['server', '--dir', join(this.dir, 'server'), '--secret-file', this.secretFile];
    return this.#started('server', this.launch([...args, ...this.#http, ...more]), 'ready on');
  }

  /** Starts nats-server, a controller and a projector as three processes. */
  async startParts() {
    await this.startNats();
    await Promise.all([this.startPart('controller'), this.startPart('projector')]);
  }

  /** Starts an agent without waiting for it. Started again, it keeps its folder, its ports and its set-up. */
  launchAgent(host: string, changes: AgentSetup = {}) {
    const folder = changes.folder ?? host;
    const known = this.#agents.get(folder) ?? { firstPort: this.ports.take(2 * (changes.pairs ?? 1)) };
    const setup = { address: '127.0.0.1', pairs: 1, etcdBin: programs.etcd, args: [], ...known, ...changes };
    this.#agents.set(folder, setup);
    const ports = `${setup.firstPort}-${setup.firstPort + 2 * setup.pairs - 1}`;
    const args = [
      '--host',
      host,
      '--dir',
      this.agentDir(folder),
      '--address',
      setup.address,
      '--ports',
      ports,
    ];
    const agent = [
      process.execPath,
      setup.cli ?? CLI,
      'agent',
      ...args,
      '--etcd-bin',
      setup.etcdBin,
      ...setup.args,
    ];
    const child = this.spawn([...(setup.wrapper ?? []), ...agent], {
      ...(!setup.joins && this.#loginOf(host)),
      ...setup.env,
    });
    this.services.set(folder, child);
    return child;
  }

  #needsGrant(host: string) {
    return this.secured && !existsSync(this.credentials(host));
  }

  /**
   * Returns the variables that log a host in. It grants access through the CLI if needed, since {@link launchAgent}
   * cannot wait.
   */
  #loginOf(host: string) {
    const grant = [CLI, 'access', 'grant', host, '--role', 'host', '--out', this.credentials(host)];
    if (this.#needsGrant(host)) execFileSync(process.execPath, grant, { env: this.env });
    return this.secured ? { QUORATE_CREDENTIALS: this.credentials(host) } : {};
  }

  /** Starts agents, and waits until they are on the bus and listed as online. */
  async startAgents(hosts: string[], setup?: AgentSetup) {
    await Promise.all(hosts.filter((host) => this.#needsGrant(host)).map((host) => this.grant(host, 'host')));
    await Promise.all(hosts.map((host) => this.launchAgent(host, setup).printed(`agent of ${host} started`)));
    await until(`${hosts} are online`, async () => {
      const online = (await this.quorate.hosts()).filter((host) => host.online).map(({ name }) => name);
      return hosts.every((host) => online.includes(host));
    });
  }

  agentDir(folder: string) {
    return join(this.dir, 'hosts', folder);
  }

  /** Returns the client port of a host's first member. The peer port is the next one. */
  firstPort(folder: string) {
    return this.#agents.get(folder).firstPort;
  }

  /** Forms a cluster through the SDK, and returns its view. */
  async form(cluster: string, hosts: string[], more: object = {}) {
    await (await this.quorate.send(cluster, 'form', { hosts, ...more })).wait();
    return this.quorate.cluster(cluster);
  }

  /** Waits for a view of a cluster that satisfies `holds`, and returns it. On timeout the error shows the last view. */
  viewWhere(cluster: string, holds: (view: ClusterView) => unknown, timeoutMs?: number) {
    const probe = async () => {
      const view = await this.quorate.cluster(cluster);
      if (holds(view)) return view;
      throw new Error(JSON.stringify(view, (key, value) => (key === 'history' ? undefined : value), 1));
    };
    return until(`the view of ${cluster} has ${holds}`, probe, timeoutMs);
  }

  async events(cluster?: string) {
    const events: LoggedEvent[] = [];
    for await (const event of this.quorate.events({ cluster })) events.push(event);
    return events;
  }

  /** Returns the stages that a host's members have reported, in order. */
  async stages(cluster: string, host: string) {
    const own = (await this.events(cluster)).filter(
      (event) => event.type.startsWith('member.') && event.host === host,
    );
    return own.map(({ type }) => type.slice('member.'.length));
  }

  /** Returns the pids of this site's etcd processes, or of those whose data lies in one agent's folder. */
  async etcdPids(folder?: string) {
    const under = folder === undefined ? this.dir : this.agentDir(folder);
    return (await processesWith(` --data-dir=${under}/`)).map(({ pid }) => pid);
  }

  async signalEtcd(folder: string, signal: NodeJS.Signals) {
    for (const pid of await this.etcdPids(folder)) kill(pid, signal);
  }

  /** Kills a host as a power cut would. The agent goes first, so that it reports nothing. */
  async killHost(folder: string) {
    await this.services.get(folder).stop();
    await this.signalEtcd(folder, 'SIGKILL');
  }

  async dataFolder(folder: string, cluster: string) {
    const root = join(this.agentDir(folder), 'etcd');
    return join(
      root,
      (await readdir(root)).find((name) => name.startsWith(`${cluster}.`)),
    );
  }

  /** Writes an etcd wrapper that starts only once its gate is open, to imitate a slow machine. The gate starts shut. */
  async gatedEtcd(name: string) {
    const folder = join(this.dir, 'gates', name);
    const [path, gate] = [join(folder, 'etcd'), join(folder, 'open')];
    await mkdir(folder, { recursive: true });
    const script = `[ "$1" = --version ] || until [ -e '${gate}' ]; do sleep 0.05; done\nexec '${programs.etcd}' "$@"`;
    await writeFile(path, `#!/bin/sh\n${script}\n`);
    await chmod(path, 0o755);
    // An agent looks for its restore tool beside its etcd.
    await rm(join(folder, 'etcdctl'), { force: true });
    await symlink(programs.etcdctl, join(folder, 'etcdctl'));
    return { path, open: () => writeFile(gate, ''), shut: () => rm(gate, { force: true }) };
  }

  etcdctl(endpoints: string[], ...args: string[]) {
    return this.spawn([programs.etcdctl, ...etcdctlFlags(endpoints), ...args]).exited;
  }

  /** Returns the members from `etcdctl member list`, sorted by name. */
  async memberList(endpoints: string[]) {
    return parseMemberList(await this.etcdctl(endpoints, 'member', 'list')).sort((a, b) =>
      a.host.localeCompare(b.host),
    );
  }

  /** Returns the end of each service's log, for a test that has failed. */
  transcript() {
    return [...this.services]
      .map(([name, { stderr }]) => `--- ${name}\n${stderr.split('\n').slice(-25).join('\n')}`)
      .join('\n');
  }

  /** Ends every process of this site: its children, and the etcds and buses that those started in its folder. */
  async close() {
    for (const cleanUp of this.#cleanUps.reverse()) await cleanUp();
    await this.quorate?.close();
    for (const child of this.#children) child.signal('SIGKILL');
    await until('no process of this site is left', async () => {
      const left = await processesWith(`${this.dir}/`);
      for (const { pid } of left) kill(pid, 'SIGKILL');
      return left.length === 0;
    });
    await rm(this.dir, { recursive: true, force: true, maxRetries: 3 });
    this.ports.release();
    agentRoots.delete(this.agentDir(''));
  }
}
