import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { abortable } from '../../shared/runtime/abort.ts';
import type { EtcdOptions } from '../../shared/sdk/index.ts';
import { Network } from '../support/network.ts';
import type { Child } from '../support/process.ts';
import type { Site } from '../support/site.ts';
import type { Leftovers } from './history.ts';

export const CLUSTER = 'chaos';
export const HOSTS = ['a', 'b', 'c', 'd', 'e'];
export const PARTS = ['nats', 'controller', 'projector'] as const;

/** Joins a Unix socket to each host's client port. Its argument lists them, each as path, address and port. */
const RELAY = `const net = require('net');
for (const [path, address, port] of JSON.parse(process.argv[1])) {
  net.createServer((client) => {
    const etcd = net.connect({ host: address, port, noDelay: true });
    for (const [from, to] of [[client, etcd], [etcd, client]]) from.on('error', () => to.destroy()).pipe(to);
  }).listen(path);
}
console.log('relaying');`;

/** Not the agent's own search, which is on trial. It blocks, since on a busy machine a fault would else come seconds late. */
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

/** The control plane as three processes, and five hosts with an agent each. It knows which of them it has killed. */
export class Arena {
  readonly site: Site;
  network: Network;
  /** What clients show to etcd, once the cluster is formed. */
  credentials: EtcdOptions['credentials'];
  /** Every run of every service, oldest first. */
  readonly runs: { name: string; child: Child; killed: boolean }[] = [];
  readonly #signal: AbortSignal;

  constructor(site: Site, signal: AbortSignal) {
    this.site = site;
    this.#signal = signal;
  }

  async open() {
    // Not cut short by the signal: a namespace that appeared after the clean-up would stay.
    this.network = await Network.create(this.site);
    for (const host of HOSTS) await this.network.addHost(host);
    await this.start('nats');
    await Promise.all(['controller', 'projector', ...HOSTS].map((name) => this.start(name)));
    await abortable(this.#relayClients(), this.#signal);
  }

  /** Starts a part of the control plane or a host's agent, and waits until it says that it runs. */
  async start(name: string) {
    this.#signal.throwIfAborted();
    const ready = this.#launch(name);
    this.runs.push({ name, child: this.site.services.get(name), killed: false });
    await abortable(ready, this.#signal);
  }

  #launch(name: string): Promise<unknown> {
    if (name === 'nats') return this.site.startNats();
    if (name === 'controller' || name === 'projector') return this.site.startPart(name);
    return this.site.launchAgent(name, this.network.setup(name)).printed(`agent of ${name} started`);
  }

  async kill(name: string) {
    const run = this.runs.findLast((it) => it.name === name);
    run.killed = run.child.running;
    await run.child.stop();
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
      return host ? { host, pid } : [];
    });
  }

  pidsOfEtcd(host: string) {
    return this.etcds().flatMap((etcd) => (etcd.host === host ? etcd.pid : []));
  }

  /** Where a client in this process reaches a host's member. */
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

  /** Ends everything, then looks afresh for what is still there. */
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
