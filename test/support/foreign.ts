import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Child } from './process.ts';
import { programs, type Site } from './site.ts';
import { until } from './until.ts';

export interface ForeignMember {
  name: string;
  folder: string;
  clientUrl: string;
  peerUrl: string;
  process?: Child;
}

/** An etcd cluster that somebody runs by hand, over plain HTTP. Its folders are named as an agent's would be. */
export class ForeignCluster {
  readonly members: ForeignMember[] = [];
  readonly root: string;
  readonly #site: Site;
  readonly #argv: string[];

  private constructor(site: Site, argv: string[]) {
    this.#site = site;
    this.#argv = argv;
    this.root = join(site.dir, `foreign-${site.ports.take()}`);
  }

  static async start(site: Site, names: string[], argv = [programs.etcd]) {
    const cluster = new ForeignCluster(site, argv);
    await mkdir(cluster.root);
    for (const name of names) cluster.#enrol(name);
    for (const member of cluster.members) cluster.launch(member);
    for (const { clientUrl } of cluster.members) await cluster.ctl([clientUrl], 'endpoint', 'health');
    return cluster;
  }

  get endpoints() {
    return this.members.map(({ clientUrl }) => clientUrl);
  }

  #enrol(name: string) {
    const [clientUrl, peerUrl] = [0, 1].map(() => `http://127.0.0.1:${this.#site.ports.take()}`);
    this.members.push({ name, folder: join(this.root, `old.${name}`), clientUrl, peerUrl });
    return this.members.at(-1);
  }

  launch(member: ForeignMember, ...more: string[]) {
    member.process = this.#site.spawn([
      ...this.#argv,
      `--name=${member.name}`,
      `--data-dir=${member.folder}`,
      `--listen-client-urls=${member.clientUrl}`,
      `--advertise-client-urls=${member.clientUrl}`,
      `--listen-peer-urls=${member.peerUrl}`,
      `--initial-advertise-peer-urls=${member.peerUrl}`,
      `--initial-cluster=${this.members.map(({ name, peerUrl }) => `${name}=${peerUrl}`).join(',')}`,
      '--logger=zap',
      ...more,
    ]);
  }

  /** Runs etcdctl until it succeeds, and returns what it printed. */
  ctl(endpoints: string[], ...args: string[]) {
    return until(`etcdctl ${args.join(' ')} succeeds`, async () => {
      const result = await this.#site.etcdctl(endpoints, ...args);
      if (result.code !== 0) throw new Error(result.stderr);
      return result.stdout || '\n';
    });
  }

  /** Adds a member as Quorate does: as a learner, which is then promoted. */
  async grow(name: string) {
    const through = this.endpoints;
    const member = this.#enrol(name);
    const added = await this.ctl(
      through,
      'member',
      'add',
      name,
      '--learner',
      `--peer-urls=${member.peerUrl}`,
    );
    this.launch(member, '--initial-cluster-state=existing');
    await member.process.printed('published local member');
    await this.ctl(through, 'member', 'promote', /^Member +(\w+)/.exec(added)[1]);
    return member;
  }

  /** Runs `etcdctl snapshot save`, and returns the path of the file. */
  async save(name = 'foreign.db') {
    await this.ctl(this.endpoints.slice(0, 1), 'snapshot', 'save', join(this.root, name));
    return join(this.root, name);
  }

  kill(members = this.members) {
    return Promise.all(members.map(({ process }) => process.stop('SIGKILL')));
  }
}
