import type { Bus } from '../../shared/bus/bus.ts';
import type { Etcd } from '../../shared/etcd/client.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import type { Machine } from './ports.ts';

/** Everything outside the process that the agent's loops use. */
export interface AgentDeps extends Runtime {
  bus: Bus;
  machine: Machine;
  etcd: Etcd;
}
