import { mkdir, writeFile } from 'node:fs/promises';
import { setPriority } from 'node:os';
import { join } from 'node:path';
import { STREAM, subjects } from '../../shared/contracts/subjects.ts';
import { processesWith } from '../../shared/runtime/processes.ts';
import type { LoggedEvent } from '../../shared/sdk/index.ts';
import { hostGrant, hostName, plainClient, serverCredentials } from '../tools/fleet/logins.ts';
import { type Child, kill } from './process.ts';
import type { Site } from './site.ts';
import { until } from './until.ts';

const HOSTS_IN_A_PROCESS = 750;
const FORMED_AT_ONCE = 25;
const TIMEOUT_MS = 180_000;

export const clusterName = (index: number) => `c${String(index).padStart(4, '0')}`;
export const hostsOf = (index: number) => [0, 1, 2].map((n) => hostName(3 * index + n));

/** A real `quorate server` with clusters of three on the agents of `test/tools/fleet`, and three spare hosts. */
export class ModelledFleet {
  readonly site: Site;
  readonly size: number;
  /** The processes in which the agents run. The spare hosts have one to themselves, as real hosts would. */
  readonly agents: Child[] = [];

  constructor(site: Site, size: number) {
    this.site = site;
    this.size = size;
  }

  get spareHosts() {
    return hostsOf(this.size);
  }

  get #hosts() {
    return 3 * this.size + 3;
  }

  /** Starts one of the programs of `test/tools/fleet`. */
  async launch(command: string, ...args: (string | number)[]) {
    const child = this.site.spawn([
      process.execPath,
      '--max-semi-space-size=64',
      'dist/tools/fleet.js',
      command,
      `${this.site.dir}/`,
      ...args.map(String),
    ]);
    await until(`${command} is ready`, () => child.stdout.includes('ready'), TIMEOUT_MS);
    return child;
  }

  async start() {
    await this.#startHosts('hosts');
    await this.allOnline();
  }

  /** Starts a standard NATS client in place of each agent. */
  startBare() {
    return this.#startHosts('bare-clients');
  }

  async #startHosts(command: string) {
    const { site, size } = this;
    const grants = Array.from({ length: this.#hosts }, (_, index) => hostGrant(hostName(index)));
    await mkdir(join(site.dir, 'server'));
    await writeFile(join(site.dir, 'server/grants.json'), JSON.stringify({ v: 1, grants }));
    await site.startServer();
    for (let first = 0; first < 3 * size; first += HOSTS_IN_A_PROCESS)
      this.agents.push(await this.launch(command, first, Math.min(HOSTS_IN_A_PROCESS, 3 * size - first)));
    // These processes stand for other machines, so they get only the CPU time that the control plane leaves.
    for (const { pid } of this.agents) setPriority(pid, 10);
    this.agents.push(await this.launch(command, 3 * size, 3));
    // A form waits for its hosts without a limit, so a crash would otherwise show only as a run that never ends.
    for (const { exited } of this.agents)
      void exited.then(({ code, stderr }) => code && console.error(`Some hosts have crashed:\n${stderr}`));
  }

  async formAll() {
    let next = 0;
    const formInTurn = async () => {
      for (let index = next++; index < this.size; index = next++)
        await (await this.site.quorate.send(clusterName(index), 'form', { hosts: hostsOf(index) })).wait();
    };
    await Promise.all(Array.from({ length: FORMED_AT_ONCE }, formInTurn));
  }

  /** Waits until each cluster has its first snapshot, after which the server is at rest. */
  async allSaving() {
    const isSaving = async () =>
      (await this.site.quorate.clusters()).every(({ snapshots }) => snapshots.changes === 'saving');
    await until('the changes of all clusters are being saved', isSaving, 2 * TIMEOUT_MS, 5000);
  }

  async allOnline() {
    const online = async () => (await this.site.quorate.hosts()).filter((host) => host.online).length;
    await until('all hosts are online', async () => (await online()) === this.#hosts, TIMEOUT_MS, 1000);
  }

  /**
   * Waits for a message from every host. A view is not enough, since it counts a report from before an outage as fresh.
   */
  async allConnected() {
    const credentials = await serverCredentials(this.site.dir, 'control-plane');
    const inside = await until('the bus takes a connection', () => plainClient(credentials), TIMEOUT_MS);
    const heard = new Set<string>();
    const fromHosts = subjects.from('*', '*', subjects.fromAgent('*'));
    inside.subscribe(fromHosts, { callback: (_, { subject }) => void heard.add(subject.split('.')[3]) });
    await until('all hosts report', () => heard.size === this.#hosts, TIMEOUT_MS).finally(() =>
      inside.close(),
    );
  }

  /** Forms a cluster on the spare hosts and destroys it again. Returns how long the forming took. */
  async timeForm() {
    const { quorate } = this.site;
    const startedAt = performance.now();
    await (await quorate.send('spare', 'form', { hosts: this.spareHosts })).wait();
    const ms = performance.now() - startedAt;
    const { incarnation } = await quorate.cluster('spare');
    await (await quorate.send('spare', 'destroy', { confirm: incarnation })).wait();
    return ms;
  }

  /** Returns a function that reads the events which have been logged since this call. */
  async watchLog() {
    const { quorate } = this.site;
    const inside = await plainClient(await serverCredentials(this.site.dir, 'control-plane'));
    const { state } = await (await inside.jetstreamManager()).streams.info(STREAM);
    await inside.close();
    return async () => {
      const events: LoggedEvent[] = [];
      for await (const event of quorate.events({ fromSeq: state.last_seq + 1 })) events.push(event);
      return events;
    };
  }

  /** Kills nats-server, which the server starts again. `backMs` resolves with the time until every host is connected. */
  async killBus() {
    const pid = await this.busPid();
    const killedAt = performance.now();
    kill(pid, 'SIGKILL');
    await until('nats-server is back', async () => (await this.busPid()) !== pid);
    return { backMs: this.allConnected().then(() => performance.now() - killedAt) };
  }

  async busPid() {
    return (await processesWith(` --config ${this.site.dir}/`))[0].pid;
  }
}
