import type { Bus } from '../../shared/bus/bus.ts';
import type { Etcd } from '../../shared/etcd/client.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import type { Machine } from './ports.ts';

/** All that an agent's loops touch. */
export interface AgentDeps extends Runtime {
  bus: Bus;
  machine: Machine;
  etcd: Etcd;
}
