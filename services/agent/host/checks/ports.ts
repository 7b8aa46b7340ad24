import { hostPort } from '../../../../shared/contracts/address.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import { bindable, bindError } from '../../../../shared/runtime/network.ts';
import { parseMetricsPorts } from '../../etcd/args.ts';
import { readCommandLine } from '../../etcd/process.ts';
import { type AgentOptions, agentPaths } from '../options.ts';
import { findPortHolder } from '../port-holder.ts';
import type { Check } from './check.ts';

/** Members take the lowest free ports, so a wide range need not be tested to its end. */
const FREE_PORTS_SOUGHT = 8;
const PORTS_TRIED = 256;

/** Finds the unavailable ports in the agent's range. `held` returns the ports that are assigned to members. */
export async function findBusyPorts(
  { ports, address, listenAddress }: AgentOptions,
  held: () => number[],
): Promise<number[]> {
  const [ip] = await bindable(listenAddress ?? address);
  const busy: number[] = [];
  for (let port = ports.first, free = 0; ip && port <= ports.last; port++) {
    if (free >= FREE_PORTS_SOUGHT || busy.length >= PORTS_TRIED) break;
    if (held().includes(port)) continue;
    if (await bindError(ip, port)) busy.push(port);
    else free++;
  }
  return busy;
}

async function checkPort(
  host: string,
  ip: string,
  port: number,
  instead: string,
): Promise<Reason | undefined> {
  const error = await bindError(ip, port);
  if (error === undefined) return undefined;
  if (error !== 'EADDRINUSE') {
    return {
      code: 'port-forbidden',
      host,
      message: `${host} may not listen on ${hostPort(ip, port)} (${error})`,
      hint: `Ports below 1024 need privileges. ${instead}`,
    };
  }
  const holder = await findPortHolder(ip, port);
  const find = holder ? 'stop it' : `find it as root with "ss -tanp 'sport = :${port}'" and stop it`;
  // The advice to stop it comes last, since the holder may be a member of a cluster that is in use.
  const hint =
    holder === undefined || holder.startsWith('etcd')
      ? `If that is an etcd that you use, leave it running: quorate import takes it over. Otherwise ${find}, and Quorate goes on by itself. The etcd package starts an empty one of its own, which this stops: systemctl disable --now etcd`
      : 'Stop it, and Quorate goes on by itself.';
  return {
    code: 'port-busy',
    host,
    message: `port ${port} on ${host} (${hostPort(ip, port)}) is held by ${holder ?? 'another program'}`,
    hint,
  };
}

/** Returns the busy ports only if they leave no pair free, since a new member can use any pair in the range. */
async function findBlockingPorts(options: AgentOptions): Promise<number[]> {
  const busy = await findBusyPorts(options, () => []);
  for (let port = options.ports.first; port < options.ports.last; port += 2) {
    if (!busy.includes(port) && !busy.includes(port + 1)) return [];
  }
  return busy;
}

export const checkPorts: Check = async ({ options }, assignment) => {
  const { host, address, listenAddress } = options;
  const placement = assignment?.placement;
  const ports = placement ? [placement.clientPort, placement.peerPort] : await findBlockingPorts(options);
  for (const ip of await bindable(listenAddress ?? address)) {
    for (const port of ports) {
      const reason = await checkPort(host, ip, port, 'Give the agent another --ports range.');
      if (reason) return reason;
    }
  }
  return undefined;
};

/** Accepts a metrics port that the member's own etcd holds, because this check also runs before a restart. */
export const checkMetricsPort: Check = async ({ options }, assignment) => {
  const { host, address, listenAddress } = options;
  const port = assignment?.spec.metricsPort;
  if (!assignment || port === undefined) return undefined;
  const { cluster, placement } = assignment;
  const instead = `To use another port: quorate restart ${cluster} --metrics-port N`;
  if (port === placement.clientPort || port === placement.peerPort) {
    const message = `the metrics port ${port} is also the ${port === placement.peerPort ? 'peer' : 'client'} port of the member on ${host}`;
    return { code: 'port-busy', host, message, hint: instead };
  }
  for (const ip of await bindable(listenAddress ?? address)) {
    const reason = await checkPort(host, ip, port, instead);
    if (!reason) continue;
    if (parseMetricsPorts(await readCommandLine(agentPaths(options).data(assignment))).includes(port))
      return undefined;
    return reason.code === 'port-busy'
      ? { ...reason, message: `the metrics ${reason.message}`, hint: `Stop what holds it. ${instead}` }
      : reason;
  }
  return undefined;
};
