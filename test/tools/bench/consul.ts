import { execFileSync } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import type { Child } from '../../support/process.ts';
import type { Site } from '../../support/site.ts';
import { until } from '../../support/until.ts';
import { retry } from './bare.ts';
import { timed } from './benchmark.ts';

const LOOPBACK = '127.0.0.1';
const NAMES = ['a', 'b', 'c'];
/** How often autopilot looks at its servers. */
const CYCLE_MS = 2000;
const program = () => process.env.CONSUL ?? 'consul';

/** Undefined if there is no Consul to run. */
export function consulVersion() {
  try {
    const options = { encoding: 'utf8', env: { PATH: process.env.PATH, CHECKPOINT_DISABLE: '1' } } as const;
    return /\d+\.\d+\.\d+/.exec(execFileSync(program(), ['version'], options))?.[0];
  } catch (error) {
    if (error.code === 'ENOENT') return undefined;
    throw error;
  }
}

interface Health {
  Servers: { Name: string; Healthy: boolean; Leader: boolean }[];
}

async function healthAt(port: number) {
  // It answers 429 while a server is unhealthy, with the same body.
  return (await (await fetch(`http://${LOOPBACK}:${port}/v1/operator/autopilot/health`)).json()) as Health;
}

/** Three servers with Consul's default timings. They talk to each other on loopback, and to nothing else. */
export async function startConsul(site: Site) {
  const servers = NAMES.map((name) => ({ name, port: site.ports.take(3), child: undefined as Child }));
  const launch = (server: (typeof servers)[number]) => {
    const config = join(site.dir, `consul-${server.name}.json`);
    server.child = site.spawn([program(), 'agent', `-config-file=${config}`], { CHECKPOINT_DISABLE: '1' });
    site.services.set(`consul ${server.name}`, server.child);
  };
  for (const server of servers) {
    const { name, port } = server;
    const config = {
      server: true,
      node_name: name,
      bootstrap_expect: servers.length,
      data_dir: join(site.dir, `consul-${name}`),
      bind_addr: LOOPBACK,
      client_addr: LOOPBACK,
      ports: { http: port, server: port + 1, serf_lan: port + 2, serf_wan: -1, dns: -1, grpc: -1 },
      retry_join: servers.map((it) => `${LOOPBACK}:${it.port + 2}`),
      retry_interval: '1s',
      disable_update_check: true,
      disable_anonymous_signature: true,
      // It is started again under its name, so it must not be evicted meanwhile.
      autopilot: { cleanup_dead_servers: false },
    };
    await writeFile(join(site.dir, `consul-${name}.json`), JSON.stringify(config));
    launch(server);
  }

  const allHealthy = () =>
    until('all Consul servers are healthy', async () => {
      const health = await healthAt(servers[0].port);
      return health.Servers.filter(({ Healthy }) => Healthy).length === servers.length && health;
    });

  await allHealthy();
  // The answer changes only when autopilot looks, which tells where its cycle begins.
  let lookedAt = performance.now();

  /** Kills a follower at `phase` (0 to 1) of the cycle, and times until autopilot calls it unhealthy. */
  async function timeUntilUnhealthy(phase: number) {
    const { Servers } = await allHealthy();
    const leader = servers.find(({ name }) => name === Servers.find(({ Leader }) => Leader).Name);
    const victim = servers.findLast((server) => server !== leader);
    await delay(CYCLE_MS - ((performance.now() - lookedAt + (1 - phase) * CYCLE_MS) % CYCLE_MS));
    const ms = await timed(() => {
      victim.child.signal('SIGKILL');
      return retry(async () => {
        const health = await healthAt(leader.port);
        if (health.Servers.find(({ Name }) => Name === victim.name)?.Healthy)
          throw new Error(`Consul still calls ${victim.name} healthy`);
      });
    });
    await victim.child.exited;
    launch(victim);
    await allHealthy();
    lookedAt = performance.now();
    return ms;
  }

  return { timeUntilUnhealthy };
}
