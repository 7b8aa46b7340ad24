import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Endpoint, Etcd } from '../../services/agent/etcd.ts';
import type { Enlisted } from '../../services/agent/machine.ts';
import { diagnose } from '../../services/agent/system/diagnosis.ts';
import { etcdArgs } from '../../services/agent/system/etcd-args.ts';
import { Etcd3Client } from '../../services/agent/system/etcd3-client.ts';
import type { Placement } from '../../shared/contracts/address.ts';
import { ModelEtcd } from '../sim/fakes/etcd.ts';
import { SimHost } from '../sim/fakes/host.ts';
import { machineOf } from '../sim/fakes/machine.ts';
import { Network } from '../sim/fakes/network.ts';
import { programs, type Site } from '../support/site.ts';
import { type Pace, realPace, type Simulation } from './sides.ts';

export interface Running {
  /** The code of the agent's diagnosis, once it has exited. */
  lastWords(): Promise<string | undefined>;
  kill(): Promise<unknown>;
  freeze(): void;
}

/** All that a case may do to etcd, beside calling it. */
export interface EtcdLab extends Pace {
  etcd: Etcd;
  /** A pair of ports on a host, new each time. */
  place(host: string): Placement;
  start(assignment: Enlisted): Running;
  wipe(assignment: Enlisted): Promise<unknown>;
  /** Makes the raft log longer. The model has none. */
  write(through: Endpoint): Promise<unknown>;
}

export function modelEtcd({ time, dice, process, pace }: Simulation): EtcdLab {
  const network = new Network(time, dice);
  const hosts = new Map<string, SimHost>();
  let port = 2377;
  return {
    ...pace,
    etcd: new ModelEtcd(network, process, 'caller'),
    place(name) {
      if (!hosts.has(name)) hosts.set(name, new SimHost(name, `10.0.0.${hosts.size + 1}`, network));
      hosts.get(name).powerOn();
      port += 2;
      return { agent: name, address: hosts.get(name).address, clientPort: port, peerPort: port + 1 };
    },
    start(assignment) {
      const host = hosts.get(assignment.host);
      const etcd = host.launch(assignment);
      return {
        lastWords: async () =>
          host.running.has(assignment.member)
            ? undefined
            : (await machineOf(host, process).diagnose(assignment, {})).code,
        kill: async () => host.exit(etcd, { signal: 'SIGKILL' }),
        freeze() {
          etcd.node.frozen = true;
          etcd.node.group.settle();
        },
      };
    },
    wipe: async ({ host, member }) => hosts.get(host).volume.delete(member),
    write: async () => undefined,
  };
}

export function realEtcd(site: Site): EtcdLab {
  const etcd = new Etcd3Client(() => undefined);
  site.onClose(() => etcd.close());
  const folderOf = ({ member }: Enlisted) => join(site.dir, member);
  return {
    ...realPace,
    etcd,
    place(host) {
      const clientPort = site.ports.take(2);
      return { agent: host, address: '127.0.0.1', clientPort, peerPort: clientPort + 1 };
    },
    start(assignment) {
      const { address } = assignment.placement;
      const child = site.spawn([
        programs.etcd,
        ...etcdArgs(assignment, folderOf(assignment), address, [address]),
      ]);
      site.services.set(assignment.host, child);
      return {
        async lastWords() {
          if (child.running) return undefined;
          const { code, signal, stderr } = await child.exited;
          return diagnose(assignment.host, stderr.trim().split('\n'), { code, signal }, 'stderr').code;
        },
        kill: () => child.stop(),
        freeze: () => child.signal('SIGSTOP'),
      };
    },
    wipe: (assignment) => rm(folderOf(assignment), { recursive: true }),
    write: async ({ clientUrl }) =>
      (await fetch(`${clientUrl}/v3/kv/put`, { method: 'POST', body: '{"key":"aw=="}' })).text(),
  };
}
