import { join, resolve } from 'node:path';
import { Etcd3 } from 'etcd3';
import { provide } from '../../shared/binaries/index.ts';
import { NatsBus } from '../../shared/bus/nats/bus.ts';
import { hasCode } from '../../shared/contracts/errors.ts';
import type { ClusterView, MemberView } from '../../shared/contracts/views.ts';
import { openServerSecret } from '../../shared/pki/secret-file.ts';
import { abortable } from '../../shared/runtime/abort.ts';
import { makeFolder } from '../../shared/runtime/files.ts';
import { interruption } from '../../shared/runtime/signals.ts';
import { Quorate } from '../../shared/sdk/client.ts';
import type { EtcdOptions } from '../../shared/sdk/etcd.ts';
import { stateFolder } from '../../shared/sdk/local-servers.ts';
import { createLogger } from '../../shared/service/logger.ts';
import { follow } from '../../shared/terminal/follow.ts';
import {
  colorsFor,
  print,
  printJson,
  printToStderr,
  printWarnings,
  shellQuote,
  table,
} from '../../shared/terminal/print.ts';
import { runAgent } from '../agent/host/run.ts';
import { ControlPlane } from './control-plane.ts';
import { ensureDevLayout, LOOPBACK } from './dev-layout.ts';
import { chooseHttp, type HttpFlags } from './http.ts';

const CLUSTER = 'demo';
const KEY = 'quorate/hello';
/** How long to wait before reporting what is wrong. Three members on loopback normally take a second. */
const STARTUP_TIMEOUT_MS = 60_000;
/** How long to wait for a member that is drained or cannot start. One that is merely slow gets `STARTUP_TIMEOUT_MS`. */
const STUCK_MEMBER_MS = 5000;

/** The certificate that writes the demo key is used only once. */
const HELLO_TTL_MS = 5 * 60_000;

interface Flags extends HttpFlags {
  hosts?: number;
  dir?: string;
  once?: boolean;
  json?: boolean;
}

const isStuck = ({ drained, stage }: MemberView): boolean =>
  drained || ['pending', 'blocked', 'failed'].includes(stage);

/** Forms the cluster and waits for it. An existing cluster is left as it is, since its user may have changed it. */
async function ensureDemoCluster(
  quorate: Quorate,
  hosts: string[],
  signal: AbortSignal,
): Promise<ClusterView> {
  if (!(await quorate.clusters({ signal })).some(({ name }) => name === CLUSTER)) {
    // Wait for all the hosts, or a majority would start alone and the rest would join one by one.
    for await (const views of quorate.watchHosts({ signal })) {
      if (hosts.every((host) => views.some(({ name, online }) => name === host && online))) break;
    }
    await follow(
      await quorate.send(CLUSTER, 'form', { hosts, by: 'quorate dev' }, { signal }),
      STARTUP_TIMEOUT_MS,
      signal,
    );
  }
  for (let waitedMs = STUCK_MEMBER_MS; ; waitedMs += STUCK_MEMBER_MS) {
    try {
      return await quorate.wait(CLUSTER, ['healthy'], { signal, timeoutMs: STUCK_MEMBER_MS });
    } catch (error) {
      if (!hasCode(error, 'timeout')) throw error;
    }
    const { members } = await quorate.cluster(CLUSTER, { signal });
    if (waitedMs < STARTUP_TIMEOUT_MS && !members.some(isStuck)) continue;
    printWarnings(members.flatMap(({ reason }) => reason ?? []));
    return quorate.wait(CLUSTER, ['available'], { signal, timeoutMs: STARTUP_TIMEOUT_MS });
  }
}

async function writeAndRead(
  { members }: ClusterView,
  options: EtcdOptions,
): Promise<{ previous: string | null; value: string | null }> {
  const isUp = (url: string) => members.some(({ health, clientUrl }) => health === 'up' && clientUrl === url);
  const etcd = new Etcd3({ ...options, hosts: options.hosts.filter(isUp) });
  try {
    const previous = await etcd.get(KEY).string();
    await etcd.put(KEY).value(`written at ${new Date().toISOString()}`);
    return { previous, value: await etcd.get(KEY).string() };
  } finally {
    etcd.close();
  }
}

function suggestions(etcdctl: string): string[] {
  // Under `npm start` there is no quorate on the user's PATH.
  const quorate = process.env.npm_lifecycle_event ? 'npx quorate' : 'quorate';
  return table([
    [`  ${quorate} status ${CLUSTER}`, '# its health and its members'],
    [`  ${quorate} events ${CLUSTER}`, '# how it came to be'],
    [`  ${quorate} form second --hosts a`, '# another cluster'],
  ]).concat(`  eval "$(${quorate} env ${CLUSTER})"; ${shellQuote(etcdctl)} get ${KEY}`);
}

export async function runDev(flags: Flags): Promise<void> {
  // Closing the terminal stops the members too.
  const interrupted = interruption('SIGHUP');
  const dir = resolve(flags.dir ?? join(stateFolder(), 'dev'));
  // --once serves no HTTP by default, since it would print the address of a page that is gone.
  const http = await chooseHttp(flags.once ? { http: 'off', ...flags } : flags);
  const programs = await provide(['etcd', 'etcdctl', 'nats-server'], {
    onProgress: printToStderr,
    signal: interrupted,
  });
  await makeFolder(dir);
  const log = join(dir, 'quorate.log');

  await new ControlPlane(createLogger({ file: log }), interrupted).run(async (services) => {
    const signal = services.ending;
    await services.claimFolder(dir);
    const { natsPort, hosts } = await ensureDevLayout(dir, flags.hosts);
    const bus = await services.startBus(programs['nats-server'], dir, {
      address: LOOPBACK,
      port: natsPort,
    });
    const nats = bus.url;
    const locate = async () => ({ url: nats });
    await services.monitorStorage(dir, locate, bus);
    const secret = await openServerSecret(dir);
    const controller = await services.startController(dir, locate, () => secret, {
      dir: join(dir, 'snapshots'),
    });
    const { ready, httpServer } = await services.startProjector(dir, locate, http);
    await services.unlessEnded(Promise.all([controller.ready, ready]));
    services.refuseGrants(locate);
    await services.registerLocally(nats);
    printToStderr(
      `The control plane is on ${nats}, open to every user of this machine. Its files are in ${dir}`,
    );

    const agents = hosts.map(({ name: host, ports }) => {
      const folder = join(dir, 'hosts', host);
      const options = {
        host,
        dir: folder,
        etcdDir: join(folder, 'etcd'),
        address: LOOPBACK,
        ports,
        etcdBins: [programs.etcd],
      };
      return { options, bus: services.openBus(locate, `agent ${host}`) };
    });
    await services.startAll(
      agents.map(({ options, bus }) => [
        { service: 'agent', host: options.host },
        (runtime) => runAgent(options, bus, runtime, 'stop-members'),
      ]),
    );

    const quorate = new Quorate(await NatsBus.connect({ locate, name: 'quorate dev' }));
    const founders = hosts.slice(0, 3).map(({ name }) => name);
    const [view, options] = await ensureDemoCluster(quorate, founders, signal)
      .then(async (up) => [up, await quorate.etcdOptions(CLUSTER, { signal, ttlMs: HELLO_TTL_MS })] as const)
      .finally(() => quorate.close());
    const { previous, value } = await abortable(writeAndRead(view, options), signal);
    if (flags.json)
      printJson({ nats, dashboard: httpServer?.url ?? null, dir, key: KEY, value, previous, cluster: view });
    else {
      print(view.summary, `Endpoints: ${view.endpoints.join(',')}`);
      print(
        `Wrote ${KEY} and read it back: ${JSON.stringify(value)}${previous === null ? '' : ` (it held ${JSON.stringify(previous)})`}`,
      );
      if (httpServer) print(`Dashboard: ${httpServer.url}`);
    }
    if (httpServer?.portNotice) printToStderr(`(${httpServer.portNotice})`);
    if (flags.once) return;
    const { bold } = colorsFor(process.stderr);
    printToStderr(
      '',
      bold('To try in another terminal:'),
      ...suggestions(programs.etcdctl),
      '',
      'Ctrl-C stops everything. The next start finds the same cluster and data.',
    );
    await services.ended();
  });
}
