import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { abortable } from '../../../shared/runtime/abort.ts';
import { connect, type EtcdOptions } from '../../../shared/sdk/index.ts';
import { Network } from '../../support/network.ts';
import { type ObjectStore, startObjectStore } from '../../support/object-store.ts';
import { type Child, kill } from '../../support/process.ts';
import { programs, type Site } from '../../support/site.ts';
import { Clocks } from './clocks.ts';
import { Disks } from './disks.ts';
import type { Leftovers } from './history.ts';
import type { Versions } from './versions.ts';

export const CLUSTER = 'chaos';
export const HOSTS = ['a', 'b', 'c', 'd', 'e'];
/** `quorate server` with its own secured bus, and a second controller beside it. */
export const PARTS = ['server', 'controller'];

/** A script that relays a Unix socket to each host's client port. Its argument lists each path, address and port. */
const RELAY = `const net = require('net');
for (const [path, address, port] of JSON.parse(process.argv[1])) {
  net.createServer((client) => {
    const etcd = net.connect({ host: address, port, noDelay: true });
    for (const [from, to] of [[client, etcd], [etcd, client]]) from.on('error', () => to.destroy()).pipe(to);
  }).listen(path);
}
console.log('relaying');`;

/**
 * Lists all processes without the agent's own search, which is under test. It is synchronous, since on a busy machine a
 * fault would otherwise come seconds late.
 */
const processes = () =>
  readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      try {
        return {
          pid: Number(pid),
          commandLine: readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' '),
        };
      } catch (error) {
        if (error.code === 'ENOENT' || error.code === 'ESRCH') return [];
        throw error;
      }
    });

/** Runs the control plane and five hosts with an agent each, and records which of them it has killed. */
export class Testbed {
  readonly site: Site;
  readonly versions: Versions;
  readonly clocks: Clocks;
  readonly disks = new Disks();
  network: Network;
  /** The bucket that both parts of the control plane use. They share no folder. */
  store: ObjectStore;
  /** The TLS credentials of etcd's clients, once the cluster is formed. */
  credentials: EtcdOptions['credentials'];
  /** Every run of every service, oldest first. */
  readonly runs: { name: string; child: Child; killed: boolean }[] = [];
  readonly #signal: AbortSignal;

  constructor(site: Site, versions: Versions, signal: AbortSignal) {
    this.site = site;
    this.versions = versions;
    this.clocks = new Clocks(join(site.dir, 'clocks'), [...PARTS, ...HOSTS]);
    this.#signal = signal;
  }

  async open() {
    // The signal does not abort this, since a namespace that appeared after the clean-up would stay.
    this.network = await Network.create(this.site);
    for (const host of HOSTS) await this.network.addHost(host);
    const { site } = this;
    site.onClose(() => this.disks.close());
    for (const point of [
      this.serverDisk,
      ...HOSTS.flatMap((host) => [site.agentDir(host), this.dataDisk(host)]),
    ])
      await this.disks.add(point);
    this.store = await abortable(startObjectStore(site), this.#signal);
    site.secured = true;
    await this.start('server');
    site.quorate = await connect({ nats: site.natsUrl, credentials: site.credentials('operator') });
    await abortable(Promise.all(HOSTS.map((host) => site.grant(host, 'host'))), this.#signal);
    await Promise.all(['controller', ...HOSTS].map((name) => this.start(name)));
    await abortable(this.#relayClients(), this.#signal);
  }

  /** This disk holds the log, the snapshots and the checkpoints of both parts of the control plane. */
  get serverDisk() {
    return join(this.site.dir, 'server');
  }

  dataDisk(host: string) {
    return join(this.site.agentDir(host), 'etcd');
  }

  /** Deletes the data of former members, as a person eventually would, because here it takes up memory. */
  async clearSetAside() {
    for (const host of HOSTS)
      await rm(join(this.dataDisk(host), 'set-aside'), { recursive: true, force: true });
  }

  /** Gets a new client certificate, which shows that a newly signed one works. */
  async renewCredentials() {
    ({ credentials: this.credentials } = await this.site.quorate.etcdOptions(CLUSTER, {
      signal: this.#signal,
    }));
  }

  /** Starts a part of the control plane or a host's agent, and waits until it says that it runs. */
  async start(name: string) {
    this.#signal.throwIfAborted();
    const ready = this.#launch(name);
    this.runs.push({ name, child: this.site.services.get(name), killed: false });
    await abortable(ready, this.#signal);
  }

  #launch(name: string): Promise<unknown> {
    const { site, versions } = this;
    const env = this.clocks.env(name);
    if (HOSTS.includes(name)) {
      const setup = { env, etcdBin: versions.first.etcd, args: ['--etcd-bin', versions.next.etcd] };
      return site.launchAgent(name, this.network.setup(name, setup)).printed(`agent of ${name} started`);
    }
    const shared = ['--secret-file', site.secretFile, ...this.store.flags, '--http', 'off'];
    const own = [
      '--dir',
      this.serverDisk,
      '--listen',
      new URL(site.natsUrl).host,
      '--nats-bin',
      programs.natsServer,
    ];
    const joining = ['--dir', join(this.serverDisk, name), '--only', 'controller'];
    const child =
      name === 'server'
        ? site.launch(['server', ...own, ...shared], env)
        : site.launch(['server', ...joining, ...shared], {
            ...env,
            QUORATE_CREDENTIALS: site.credentials('control-plane'),
          });
    site.services.set(name, child);
    return child.printed('ready on');
  }

  async kill(name: string) {
    const run = this.runs.findLast((it) => it.name === name);
    run.killed = run.child.running;
    await run.child.stop();
  }

  async powerOff(host: string) {
    await this.kill(host);
    // The agent may have started another etcd just before it died.
    for (const pid of this.pidsOfEtcd(host)) kill(pid, 'SIGKILL');
  }

  /** Returns the pids of the nats-server that the server has started on this campaign's folder. */
  pidsOfBus() {
    const config = ` --config ${this.serverDisk}/`;
    return processes().flatMap(({ pid, commandLine }) => (commandLine.includes(config) ? pid : []));
  }

  exits() {
    const ended = this.runs.filter(({ child, killed }) => !child.running && !killed);
    return Promise.all(
      ended.map(async ({ name, child }) => {
        const { code, signal } = await child.exited;
        return `${HOSTS.includes(name) ? `the agent of ${name}` : name} ended with ${signal ?? `code ${code}`}`;
      }),
    );
  }

  etcds() {
    return processes().flatMap(({ pid, commandLine }) => {
      const host = HOSTS.find((it) => commandLine.includes(` --data-dir=${this.site.agentDir(it)}/`));
      // A scratch etcd is no member. One that is left at the end is still found.
      return host && !commandLine.includes('/restoring-') ? { host, pid } : [];
    });
  }

  pidsOfEtcd(host: string) {
    return this.etcds().flatMap((etcd) => (etcd.host === host ? etcd.pid : []));
  }

  /** Returns the endpoint at which a client in this process reaches a host's member. */
  endpoint(host: string) {
    return `unix:${this.#socket(host)}`;
  }

  #socket(host: string) {
    return join(this.site.dir, `${host}.sock`);
  }

  /** Clients dial from the router, so they still reach a member that is cut off from its peers, and try to write there. */
  #relayClients() {
    const sockets = HOSTS.map((host) => [
      this.#socket(host),
      this.network.host(host).address,
      this.site.firstPort(host),
    ]);
    const relay = [process.execPath, '-e', RELAY, JSON.stringify(sockets)];
    return this.site.spawn(['ip', 'netns', 'exec', this.network.router, ...relay]).printed('relaying');
  }

  /** Ends everything, and returns what is left behind. */
  async close(): Promise<Leftovers> {
    const { dir } = this.site;
    await this.site.close();
    const namespaces = existsSync('/run/netns') ? readdirSync('/run/netns') : [];
    return {
      processes: processes()
        .filter(({ commandLine }) => commandLine.includes(`${dir}/`))
        .map(({ pid, commandLine }) => `${pid} ${commandLine}`),
      namespaces: namespaces.filter((name) => name.startsWith(`quorate-${process.pid}-`)),
      folders: [dir].filter((folder) => existsSync(folder)),
    };
  }
}
