import { rm } from 'node:fs/promises';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { writeJson } from '../../../shared/runtime/files.ts';
import type { Machine } from '../machine.ts';
import { readRecords } from './agent-folder.ts';
import { Binaries } from './binaries.ts';
import { chooseBinary } from './checks/binary.ts';
import { checkHost } from './checks/index.ts';
import { inspectData, prepareData, setDataAside, snapshotBytes } from './data-folder.ts';
import { diagnose } from './diagnosis.ts';
import { etcdArgs } from './etcd-args.ts';
import { deleteLog, lastRunOf, trimLog } from './etcd-log.ts';
import { findEtcd, startEtcd } from './etcd-process.ts';
import { bindable, bindError } from './network.ts';
import { type AgentOptions, pathsOf } from './options.ts';

/** Members take the lowest free ports, so there is no need to try a wide range to its end. */
const FREE_PORTS_SOUGHT = 8;
const PORTS_TRIED = 256;

async function busyPortsOf(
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

/** The host that this process runs on. */
export function systemMachine(options: AgentOptions, agent: string): Machine {
  const { host, address, ports, listenAddress } = options;
  const paths = pathsOf(options);
  const site = { options, binaries: new Binaries(options.etcdBins) };
  return {
    host,
    agent,
    address,
    ports,

    async survey(held) {
      const [binaries, busyPorts] = await Promise.all([site.binaries.list(), busyPortsOf(options, held)]);
      return {
        etcdVersions: binaries.flatMap((binary) => ('version' in binary ? binary.version : [])),
        busyPorts,
      };
    },

    loadRecords: () => readRecords(options.dir),
    saveRecord: (record) => writeJson(paths.record(record.assignment), record),
    async dropRecord({ assignment }) {
      await deleteLog(paths.log(assignment));
      await rm(paths.record(assignment));
    },

    check: (assignment) => checkHost(site, assignment),
    async tend(assignment) {
      await trimLog(paths.log(assignment));
      return [];
    },

    dataFolder: paths.data,
    inspect: (assignment) => inspectData(paths.data(assignment), assignment),
    prepare: (assignment) => prepareData(paths.data(assignment), assignment),
    receivedBytes: (assignment) => snapshotBytes(paths.data(assignment)),
    setAside: (assignment) => setDataAside(paths.data(assignment), paths.setAside(assignment), assignment),

    find: (assignment) => findEtcd(paths.data(assignment)),
    async start(assignment) {
      const [binary, listenOn] = await Promise.all([
        chooseBinary(site, assignment),
        bindable(listenAddress ?? address),
      ]);
      if ('code' in binary) throw new QuorateError(binary);
      const args = etcdArgs(assignment, paths.data(assignment), address, listenOn);
      return startEtcd({ binary, args, address, log: paths.log(assignment) });
    },
    async diagnose(assignment, exit) {
      const log = paths.log(assignment);
      return diagnose(host, await lastRunOf(log), exit, log);
    },
  };
}
