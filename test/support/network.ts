import { execFile, spawn, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { connect, type Server, type Socket } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { etcdctlFlags } from './etcd-credentials.ts';
import { type AgentSetup, programs, type Site } from './site.ts';

// 198.18.0.0/15 is set apart for tests, and no route leads into or out of these namespaces.
const ROUTER = '198.18.0.1';
const publicAddress = (n: number) => `198.18.${1 + Math.floor(n / 250)}.${1 + (n % 250)}`;
const privateAddress = (address: string) => address.replace('198.18.', '198.19.');

/** What a cut separates a host from: its peers, the bus, or both. */
export type CutKind = 'etcd' | 'nats' | 'both';

interface Host {
  /** The address at which the other hosts reach it. */
  address: string;
  /** The address of its own interface, which differs from `address` behind NAT. */
  localAddress: string;
  namespace: string;
  /** The router's end of the host's veth pair. */
  port: string;
}

const run = async (...argv: string[]) => (await promisify(execFile)(argv[0], argv.slice(1))).stdout;
const shell = (namespace: string, ...lines: string[]) =>
  run('ip', 'netns', 'exec', namespace, 'sh', '-ec', lines.join('\n'));
const uniqueName = () => `quorate-${process.pid}-${randomBytes(3).toString('hex')}`;

/** Returns why this machine cannot make a {@link Network}, or undefined if it can. */
export function whyNoNetwork() {
  if (process.platform !== 'linux') return 'network namespaces need Linux';
  if (process.getuid() !== 0) return 'network namespaces need root';
  if (spawnSync('ip', ['-V']).error) return 'ip is missing: install iproute2';
  if (spawnSync('nft', ['-v']).error) return 'nft is missing: install nftables';
  const name = uniqueName();
  const { status, stderr } = spawnSync('ip', ['netns', 'add', name], { encoding: 'utf8' });
  if (status !== 0) return `this root may not make network namespaces: ${stderr.trim()}`;
  spawnSync('ip', ['netns', 'delete', name]);
  return undefined;
}

/**
 * Gives each of a site's hosts a network namespace, linked to a router in one more. Every link, route and rule lies
 * inside those, so the machine's own network is never touched. Cuts drop packets silently, in both directions. The
 * network is removed with its site.
 */
export class Network {
  readonly #site: Site;
  readonly #router = uniqueName();
  readonly #namespaces: string[] = [];
  readonly #hosts = new Map<string, Host>();
  /** The hosts that each cut concerns, by its nftables rule. */
  readonly #cuts = new Map<string, string[]>();
  readonly #relayed = new Set<Socket>();
  #relay: Server | undefined;
  #addresses = 0;
  #rulesApplied: Promise<unknown> = Promise.resolve();

  private constructor(site: Site) {
    this.#site = site;
  }

  static async create(site: Site) {
    const network = new Network(site);
    site.onClose(() => network.#close());
    await network.#addNamespace(network.#router);
    await shell(
      network.#router,
      `ip address add ${ROUTER}/32 dev lo`,
      // An address that nobody has is as silent as a host that is off.
      'ip route add blackhole default',
      'echo 1 > /proc/sys/net/ipv4/ip_forward',
    );
    await network.#relayBus();
    return network;
  }

  /** The router's namespace. Only a cut from the bus separates it from a host. */
  get router() {
    return this.#router;
  }

  host(name: string) {
    const host = this.#hosts.get(name);
    if (!host) throw new Error(`the network has no host ${name}`);
    return host;
  }

  /** Adds a host. Behind `nat` it cannot bind its address and, as with many gateways, cannot dial it either. */
  async addHost(name: string, { nat = false } = {}) {
    const port = `port${this.#hosts.size}`;
    const host: Host = { ...this.#newAddresses(nat), namespace: `${this.#router}-${name}`, port };
    this.#hosts.set(name, host);
    await this.#addNamespace(host.namespace);
    await shell(
      this.#router,
      `ip link add ${port} type veth peer name eth0 netns ${host.namespace}`,
      `ip link set ${port} up`,
    );
    await mkdir(this.#etc(name), { recursive: true });
    await writeFile(join(this.#etc(name), 'resolv.conf'), '');
    await writeFile(join(this.#etc(name), 'nsswitch.conf'), 'passwd: files\ngroup: files\nhosts: files\n');
    await this.setNames(name, {});
    await this.#plugIn(host);
    return host;
  }

  /** Takes a host's address away, and gives it one that nobody has had. Its agent is told at its next start. */
  async changeAddress(name: string, to?: string) {
    const host = this.host(name);
    await shell(this.#router, `ip route delete ${host.localAddress}`);
    Object.assign(host, this.#newAddresses(host.address !== host.localAddress, to));
    await this.#plugIn(host);
    return host.address;
  }

  /** Replaces a host's /etc/hosts, its only source of names. Its running processes see the change. */
  setNames(name: string, addresses: Record<string, string>) {
    const lines = Object.entries({ localhost: '127.0.0.1', ...addresses }).map(([it, ip]) => `${ip} ${it}\n`);
    return writeFile(join(this.#etc(name), 'hosts'), lines.join(''));
  }

  cut(name: string, kind: CutKind) {
    const { port } = this.host(name);
    const rules = {
      etcd: [`forward iifname ${port}`, `forward oifname ${port}`],
      nats: [`input iifname ${port}`, `output oifname ${port}`],
    };
    return this.#drop([name], kind === 'both' ? [...rules.etcd, ...rules.nats] : rules[kind]);
  }

  cutBetween(one: string, other: string) {
    const [a, b] = [this.host(one).port, this.host(other).port];
    return this.#drop(
      [one, other],
      [`forward iifname ${a} oifname ${b}`, `forward iifname ${b} oifname ${a}`],
    );
  }

  /** Ends the cuts that concern a host, or all cuts. */
  heal(name?: string) {
    for (const [rule, names] of this.#cuts) if (!name || names.includes(name)) this.#cuts.delete(rule);
    return this.#applyRules();
  }

  /** Returns a prefix that runs a command on a host. `ip netns exec` gives the command private mounts. */
  wrapper(name: string) {
    const mounts = ['hosts', 'resolv.conf', 'nsswitch.conf']
      .filter((file) => existsSync(`/etc/${file}`))
      .map((file) => `mount --no-mtab --bind "$0/${file}" /etc/${file}`);
    const script = [...mounts, 'exec "$@"'].join('\n');
    return ['ip', 'netns', 'exec', this.host(name).namespace, 'sh', '-ec', script, this.#etc(name)];
  }

  /** Returns the set-up with which the site runs an agent on a host, at the host's current address. */
  setup(name: string, more: AgentSetup = {}): AgentSetup {
    const env = { QUORATE_NATS: this.#site.natsUrl.replace('127.0.0.1', ROUTER), ...more.env };
    return { address: this.host(name).address, wrapper: this.wrapper(name), ...more, env };
  }

  /** Starts agents, and first adds any of their hosts that do not exist yet. */
  async startAgents(names: string[], more?: AgentSetup) {
    for (const name of names) if (!this.#hosts.has(name)) await this.addHost(name);
    await Promise.all(names.map((name) => this.#site.startAgents([name], this.setup(name, more))));
  }

  /** Runs etcdctl on a host, against the member there. */
  etcdctl(name: string, ...args: string[]) {
    const endpoint = `https://${this.host(name).localAddress}:${this.#site.firstPort(name)}`;
    return this.#site.spawn([...this.wrapper(name), programs.etcdctl, ...etcdctlFlags([endpoint]), ...args])
      .exited;
  }

  #etc(name: string) {
    return join(this.#site.dir, 'etc', name);
  }

  #newAddresses(nat: boolean, address = publicAddress(this.#addresses++)) {
    return { address, localAddress: nat ? privateAddress(address) : address };
  }

  async #addNamespace(namespace: string) {
    await run('ip', 'netns', 'add', namespace);
    this.#namespaces.push(namespace);
    await run('ip', '-netns', namespace, 'link', 'set', 'lo', 'up');
  }

  async #plugIn({ namespace, localAddress, port }: Host) {
    await shell(
      namespace,
      'ip -4 address flush dev eth0',
      `ip address add ${localAddress}/32 dev eth0`,
      'ip link set eth0 up',
      `ip route replace default via ${ROUTER} dev eth0 onlink`,
    );
    await shell(this.#router, `ip route add ${localAddress} dev ${port}`);
    await this.#applyRules();
  }

  #drop(names: string[], rules: string[]) {
    for (const rule of rules) this.#cuts.set(rule, names);
    return this.#applyRules();
  }

  /** Replaces the router's whole table in one transaction. Calls are serialised, so that the last one wins. */
  #applyRules() {
    const chain = (type: string, hook: string, priority: number) =>
      `add chain ip site ${hook} { type ${type} hook ${hook} priority ${priority}; }`;
    const translations = [...this.#hosts.values()]
      .filter(({ address, localAddress }) => address !== localAddress)
      .flatMap(({ address, localAddress, port }) => [
        `prerouting iifname != ${port} ip daddr ${address} dnat to ${localAddress}`,
        `postrouting ip saddr ${localAddress} snat to ${address}`,
      ]);
    const script = [
      'add table ip site',
      'flush table ip site',
      ...['input', 'forward', 'output'].map((hook) => chain('filter', hook, 0)),
      ...(translations.length > 0
        ? [chain('nat', 'prerouting', -100), chain('nat', 'postrouting', 100)]
        : []),
      ...translations.map((rule) => `add rule ip site ${rule}`),
      ...[...this.#cuts.keys()].map((rule) => `add rule ip site ${rule} drop`),
    ];
    const apply = () => run('ip', 'netns', 'exec', this.#router, 'nft', '--', script.join('\n'));
    this.#rulesApplied = this.#rulesApplied.then(apply, apply);
    return this.#rulesApplied;
  }

  /**
   * Relays from the router to the bus, which stays on loopback. A socket keeps the namespace that made it, so a child
   * in the router opens the listener and passes it to this process.
   */
  async #relayBus() {
    const port = Number(new URL(this.#site.natsUrl).port);
    const script = `const server = require('net').createServer().listen(${port}, '${ROUTER}', () =>
      process.send('listening', server, () => process.exit()))`;
    const child = spawn('ip', ['netns', 'exec', this.#router, process.execPath, '-e', script], {
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    const [[, relay]] = await Promise.all([
      once(child, 'message', { signal: AbortSignal.timeout(30_000) }),
      once(child, 'exit').then(([code, signal]) => {
        if (code !== 0) throw new Error(`the router's listener ended with ${signal ?? `code ${code}`}`);
      }),
    ]);
    this.#relay = relay.on('connection', (host: Socket) => {
      const bus = connect(port, '127.0.0.1');
      for (const [from, to] of [
        [host, bus],
        [bus, host],
      ]) {
        this.#relayed.add(from);
        from.setNoDelay().pipe(to);
        from.on('error', () => to.destroy()).on('close', () => this.#relayed.delete(from));
      }
    });
  }

  /** The kernel removes a namespace and its contents once it has no name and the site has ended its processes. */
  async #close() {
    this.#relay?.close();
    for (const socket of this.#relayed) socket.destroy();
    await Promise.all(this.#namespaces.map((namespace) => run('ip', 'netns', 'delete', namespace)));
  }
}
