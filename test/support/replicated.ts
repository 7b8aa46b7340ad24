import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createConnection, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { connect as connectPlainly } from 'nats';
import { connect } from '../../shared/sdk/index.ts';
import { natsServerOf, versionOf } from '../tools/matrix/programs.ts';
import type { Site } from './site.ts';
import { until } from './until.ts';

export const NODES = ['n1', 'n2', 'n3'];

/**
 * Returns a nats-server, or why it is unavailable. `2.15` can hold a replicated log, and that of Debian `trixie`
 * cannot.
 */
export const natsOf = (source: string): Promise<{ path?: string; version?: string; obstacle?: string }> =>
  natsServerOf(source).then(
    async (path) => ({ path, version: await versionOf(path) }),
    (error) => ({ obstacle: `the nats-server of ${source} cannot be had: ${error.message}` }),
  );

/**
 * Runs the "Three servers" set-up of docs/deployment.md on loopback: three machines, each with a NATS node and a
 * server.
 */
export class Replicated {
  readonly #site: Site;
  readonly #binary: string;
  readonly #ports: Record<string, { client: number; route: number }>;
  /** For each node, the ports at which it dials the others. */
  readonly #routes: Record<string, number[]>;
  readonly #relayed = new Set<{ ends: string[]; socket: Socket }>();
  #nodeFlags: string[] = [];
  #cutOff: string | undefined;

  constructor(site: Site, binary: string) {
    this.#site = site;
    this.#binary = binary;
    this.#ports = Object.fromEntries(
      NODES.map((node) => [node, { client: site.ports.take(), route: site.ports.take() }]),
    );
    this.#routes = Object.fromEntries(NODES.map((node) => [node, NODES.map((it) => this.#ports[it].route)]));
  }

  url = (node: string) => `tls://127.0.0.1:${this.#ports[node].client}`;
  /** Returns a server's folder. The first server's is where {@link Site.credentials} looks. */
  dir = (node: string) => join(this.#site.dir, node === NODES[0] ? 'server' : `server-${node}`);
  folder = (node: string) => join(this.#site.dir, `config-${node}`);
  node = (node: string) => this.#site.services.get(node);
  server = (node: string) => this.#site.services.get(`server-${node}`);
  /** With these variables, an agent or the CLI uses the URLs in its credentials. */
  readonly env = { QUORATE_NATS: '' };

  async configure() {
    for (const node of NODES) {
      const { code, stderr } = await this.#site.cli(
        ...['access', 'config', '--dir', this.dir(node), '--secret-file', this.#site.secretFile],
        ...['--nats', NODES.map(this.url).join(), '--out', this.folder(node)],
      );
      if (code !== 0) throw new Error(`access config failed: ${stderr}`);
    }
    this.#site.secured = true;
  }

  async startNode(node: string, binary = this.#binary) {
    const argv = [binary, '--config', join(this.folder(node), 'nats-cluster.conf'), ...this.#nodeFlags];
    const child = this.#site.spawn(argv, {
      QUORATE_NATS_NAME: node,
      QUORATE_NATS_STORE: JSON.stringify(join(this.#site.dir, `store-${node}`)),
      QUORATE_NATS_LISTEN: `"127.0.0.1:${this.#ports[node].client}"`,
      QUORATE_NATS_ROUTE_LISTEN: `"127.0.0.1:${this.#ports[node].route}"`,
      QUORATE_NATS_ROUTES: JSON.stringify(this.#routes[node].map((port) => `nats://127.0.0.1:${port}`)),
    });
    this.#site.services.set(node, child);
    await child.printed('Server is ready');
  }

  launchServer(node: string, ...flags: string[]) {
    const credentials = join(this.dir(node), 'control-plane.json');
    const args = [
      '--dir',
      this.dir(node),
      '--secret-file',
      this.#site.secretFile,
      '--credentials',
      credentials,
    ];
    const child = this.#site.launch(
      ['server', ...args, '--snapshot-dir', this.#site.snapshotDir, ...flags],
      this.env,
    );
    this.#site.services.set(`server-${node}`, child);
    return child;
  }

  async startNodes() {
    await this.configure();
    await Promise.all(NODES.map((node) => this.startNode(node)));
  }

  async startServers(nodes = NODES, flags = ['--replicas', '3']) {
    await Promise.all(nodes.map((node) => this.launchServer(node, ...flags).printed('ready on')));
    await this.connect();
  }

  async connect() {
    this.#site.quorate ??= await connect({ credentials: this.#site.credentials('operator') });
  }

  /** Starts the nodes and servers, and waits until the log has three current copies. */
  async start() {
    await this.startNodes();
    await this.startServers();
    await this.whole();
  }

  cli = (...args: string[]) => this.#site.launch(args, this.env).exited;

  /** Connects a standard NATS client in the control plane's account. The caller closes it. */
  plain(nodes = NODES) {
    const { user, password, ca } = JSON.parse(readFileSync(this.#site.credentials('control-plane'), 'utf8'));
    const patient = { reconnectTimeWait: 50, reconnectJitterTLS: 10, maxReconnectAttempts: -1 };
    return connectPlainly({ servers: nodes.map(this.url), user, pass: password, tls: { ca }, ...patient });
  }

  /** Calls JetStream's API through a new connection each time, until the call returns something truthy. */
  manage<T>(what: string, call: (manager) => Promise<T>, nodes = NODES) {
    return until(what, async () => {
      const nats = await this.plain(nodes);
      const manager = await nats.jetstreamManager({ checkAPI: false, timeout: 2000 });
      return call(manager).finally(() => nats.close());
    });
  }

  /** Waits until the stream has two current followers, and returns its leader. */
  whole(stream = 'QUORATE'): Promise<string> {
    return this.manage('the log has three current copies', async ({ streams }) => {
      const { leader, replicas = [] } = (await streams.info(stream)).cluster;
      return replicas.filter(({ current, active }) => current && active < 2e9).length === 2 && leader;
    });
  }

  async stepDown() {
    await this.whole();
    const nats = await this.plain();
    const asked = nats.request('$JS.API.STREAM.LEADER.STEPDOWN.QUORATE', '', { timeout: 10_000 });
    await asked.finally(() => nats.close());
  }

  /** Returns every message of the stream, as it is stored. */
  rawLog(nodes = NODES) {
    return this.manage(
      'the log is read',
      async ({ streams }) => {
        const messages = [];
        for (let seq = (await streams.info('QUORATE')).state.last_seq; seq > 0; seq--) {
          const message = await streams.getMessage('QUORATE', { seq });
          messages.unshift({ seq, subject: message.subject, body: message.json() });
        }
        return messages;
      },
      nodes,
    );
  }

  /** Returns the machine whose server logged the latest decision. */
  lastDecider() {
    const latest = (node: string) =>
      Math.max(0, ...[...this.server(node).stderr.matchAll(/"seq":(\d+)/g)].map(([, seq]) => Number(seq)));
    const [node] = NODES.toSorted((a, b) => latest(b) - latest(a));
    if (latest(node) === 0) throw new Error('no server has logged a decision');
    return node;
  }

  /** Passes each route through a relay, so that {@link cutOff} can silence it. Call it before the nodes start. */
  async relayRoutes() {
    // Without this flag the nodes would tell each other their real ports.
    this.#nodeFlags = ['--cluster_advertise', `127.0.0.1:${this.#site.ports.take()}`];
    for (const from of NODES) {
      const others = NODES.filter((to) => to !== from);
      this.#routes[from] = await Promise.all(others.map((to) => this.#relay(from, to)));
    }
    this.#site.onClose(() => {
      for (const { socket } of this.#relayed) socket.destroy();
    });
  }

  async #relay(from: string, to: string) {
    const [port, ends] = [this.#site.ports.take(), [from, to]];
    const relay = createServer((near) => {
      const far = createConnection(this.#ports[to].route, '127.0.0.1');
      for (const [socket, other] of [
        [near, far],
        [far, near],
      ]) {
        this.#relayed.add({ ends, socket });
        socket.setNoDelay().on('error', Boolean);
        socket.on('data', (bytes) => ends.includes(this.#cutOff) || other.write(bytes));
        socket.on('close', () => ends.includes(this.#cutOff) || other.destroy());
      }
    });
    await once(relay.listen(port, '127.0.0.1'), 'listening');
    this.#site.onClose(() => void relay.close());
    return port;
  }

  /** Cuts a node off from the other nodes, but not from its clients. Returns a function that ends the cut. */
  cutOff(node: string) {
    this.#cutOff = node;
    return () => {
      this.#cutOff = undefined;
      for (const { ends, socket } of this.#relayed) if (ends.includes(node)) socket.destroy();
    };
  }
}
