import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { CLIENT_EXTENSIONS, type ClientFiles, opensslCertificate, toCredentials } from './certificates.ts';
import type { Child } from './process.ts';
import { type AgentSetup, programs, type Site } from './site.ts';
import { until } from './until.ts';

export interface ExistingOptions {
  /** `clients` has TLS on the client ports alone, and asks clients for no certificate. */
  tls?: 'off' | 'clients' | 'one-ca' | 'two-cas';
  /** Changes the flags of a host's member. A value of undefined takes a flag out. */
  flags?: (member: ExistingMember) => Record<string, string | undefined>;
  /** Returns the etcd program of a host. */
  etcd?: (host: string) => string;
  agent?: (host: string) => AgentSetup;
  /** These hosts get an agent, and no member. */
  spares?: string[];
  certificateDays?: number;
  keyKind?: 'rsa';
}

export interface ExistingMember {
  host: string;
  name: string;
  folder: string;
  clientUrl: string;
  peerUrl: string;
  process?: Child;
}

/** An etcd cluster that somebody has started by hand on the ports of a site's agents, with openssl's certificates. */
export class ExistingCluster {
  readonly members: ExistingMember[] = [];
  readonly root: string;
  readonly cas: Partial<Record<'client' | 'peer', { cert: string; key: string }>> = {};
  /** The files of an application, from before the import. */
  client: ClientFiles | undefined;
  readonly #site: Site;
  readonly #options: ExistingOptions;
  readonly #tlsFlags = new Map<string, Record<string, string>>();

  private constructor(site: Site, options: ExistingOptions) {
    this.#site = site;
    this.#options = options;
    this.root = join(site.dir, 'existing');
  }

  /** Starts a server unless one runs, the agents, and then the cluster. */
  static async start(site: Site, hosts: string[], options: ExistingOptions = {}) {
    if (!site.quorate) await site.startServer();
    await Promise.all(
      [...hosts, ...(options.spares ?? [])].map((host) => site.startAgents([host], options.agent?.(host))),
    );
    const cluster = new ExistingCluster(site, options);
    await mkdir(cluster.root, { recursive: true });
    cluster.#makeCas();
    for (const host of hosts) cluster.#enrol(host);
    for (const member of cluster.members) cluster.launch(member);
    await cluster.ctl('endpoint', 'health');
    return cluster;
  }

  get hosts() {
    return this.members.map(({ host }) => host);
  }

  get endpoints() {
    return this.members.map(({ clientUrl }) => clientUrl);
  }

  /** The application's files as `etcd3` takes them. */
  get credentials() {
    return this.client && toCredentials(this.client);
  }

  /** The flags with which `import` is given the key of the client CA. */
  get caFlags() {
    return ['--ca-cert', this.cas.client.cert, '--ca-key', this.cas.client.key];
  }

  on(host: string) {
    return this.members.find((it) => it.host === host);
  }

  #makeCas() {
    const { tls = 'off' } = this.#options;
    if (tls === 'off') return;
    this.cas.client = opensslCertificate(this.root, 'client-ca');
    if (tls !== 'clients')
      this.cas.peer = tls === 'one-ca' ? this.cas.client : opensslCertificate(this.root, 'peer-ca');
    const application = opensslCertificate(this.root, 'app', {
      issuer: this.cas.client,
      extensions: CLIENT_EXTENSIONS,
    });
    this.client = { ca: this.cas.client.cert, ...application };
  }

  /** Issues a member's certificates, into `folder`, and returns the flags that name them. */
  certify(name: string, folder = join(this.root, `${name}-tls`), days = this.#options.certificateDays) {
    const extensions = [
      'extendedKeyUsage=serverAuth,clientAuth',
      'subjectAltName=IP:127.0.0.1,DNS:localhost,DNS:etcd.example.com',
    ];
    const flagsFor = (prefix: string, file: string, issuer: { cert: string; key: string }, asks: boolean) => {
      const { cert, key } = opensslCertificate(folder, file, {
        issuer,
        extensions,
        days,
        kind: this.#options.keyKind,
      });
      return {
        [`${prefix}cert-file`]: cert,
        [`${prefix}key-file`]: key,
        ...(asks && { [`${prefix}trusted-ca-file`]: issuer.cert, [`${prefix}client-cert-auth`]: 'true' }),
      };
    };
    const { client, peer } = this.cas;
    return {
      ...(client && flagsFor('', 'server', client, peer !== undefined)),
      ...(peer && flagsFor('peer-', 'peer', peer, true)),
    };
  }

  #enrol(host: string) {
    const port = this.#site.firstPort(host);
    const url = (ca: unknown, offset: number) => `${ca ? 'https' : 'http'}://127.0.0.1:${port + offset}`;
    const name = `infra-${host}`;
    this.#tlsFlags.set(host, this.certify(name));
    this.members.push({
      host,
      name,
      folder: join(this.root, name),
      clientUrl: url(this.cas.client, 0),
      peerUrl: url(this.cas.peer, 1),
    });
    return this.members.at(-1);
  }

  flags(member: ExistingMember): Record<string, string> {
    const flags = {
      name: member.name,
      'data-dir': member.folder,
      'listen-client-urls': member.clientUrl,
      'advertise-client-urls': member.clientUrl,
      'listen-peer-urls': member.peerUrl,
      'initial-advertise-peer-urls': member.peerUrl,
      'initial-cluster': this.members.map(({ name, peerUrl }) => `${name}=${peerUrl}`).join(','),
      ...this.#tlsFlags.get(member.host),
      ...this.#options.flags?.(member),
    };
    return Object.fromEntries(Object.entries(flags).filter(([, value]) => value !== undefined));
  }

  /** Starts a member, by default with its flags on the command line. */
  launch(
    member: ExistingMember,
    args = Object.entries(this.flags(member)).flatMap(([flag, value]) => `--${flag}=${value}`),
    env = {},
  ) {
    member.process = this.#site.spawn([this.#options.etcd?.(member.host) ?? programs.etcd, ...args], env);
  }

  /** Adds a member on one of the spare hosts, and leaves it a learner. */
  async addLearner(host: string) {
    const through = `--endpoints=${this.endpoints}`;
    const member = this.#enrol(host);
    await this.#ctl(through, 'member', 'add', member.name, '--learner', `--peer-urls=${member.peerUrl}`);
    this.launch(member, [
      ...Object.entries(this.flags(member)).map(([flag, value]) => `--${flag}=${value}`),
      '--initial-cluster-state=existing',
    ]);
    await this.#ctl(`--endpoints=${member.clientUrl}`, 'endpoint', 'status');
    return member;
  }

  #ctl(...args: string[]) {
    const tls = this.client
      ? [`--cacert=${this.client.ca}`, `--cert=${this.client.cert}`, `--key=${this.client.key}`]
      : [];
    return until(`etcdctl ${args.join(' ')} succeeds`, async () => {
      const result = await this.#site.spawn([programs.etcdctl, ...tls, ...args]).exited;
      if (result.code !== 0) throw new Error(result.stderr);
      return result.stdout || '\n';
    });
  }

  /** Runs etcdctl as the application until it succeeds, and returns what it printed. */
  ctl(...args: string[]) {
    return this.ctlAt(this.endpoints, ...args);
  }

  ctlAt(endpoints: string[], ...args: string[]) {
    return this.#ctl(`--endpoints=${endpoints}`, ...args);
  }

  /** Returns the cluster's id and its members, as etcd lists them. */
  async identity(...args: string[]) {
    const listing = await this.ctlAt(this.endpoints.slice(0, 3), 'member', 'list', '-w', 'fields', ...args);
    return listing.split('\n').filter((line) => /^"(ClusterID|ID|Name|PeerURL|ClientURL)"/.test(line));
  }

  /** Runs `quorate import` on all the members. */
  import(...flags: string[]) {
    return this.#site.cli('import', 'prod', '--hosts', this.hosts.join(), ...flags);
  }

  /** Takes the cluster over, and returns what was printed. */
  async takeOver(...flags: string[]) {
    const result = await this.import('--yes', ...flags);
    expect(result.code, result.stdout + result.stderr).toBe(0);
    return result;
  }

  /** The hosts whose first etcd process still runs. */
  get untouched() {
    return this.members.filter(({ process }) => process.running).map(({ host }) => host);
  }
}
