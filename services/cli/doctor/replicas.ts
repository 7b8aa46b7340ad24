import { accessStale, type BusNode } from '../../../shared/bus/nats/nodes.ts';
import {
  checkFreshness,
  isSafeToReplicate,
  type Replica,
  type Replication,
  replicasUnsafe,
} from '../../../shared/bus/nats/replicas.ts';
import { OWN_BUS, type ServerInfo } from '../../../shared/bus/nats/server-info.ts';
import type { Finding } from '../../../shared/contracts/doctor.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { count } from '../../../shared/runtime/words.ts';

function replicaProblems({ name, state, lag }: Replica): Reason[] {
  if (state === 'offline') {
    const hint = 'Start that node, or mend its routes. The log needs a majority of its replicas.';
    return [
      { code: 'replica-offline', message: `the log's leader does not hear from the node ${name}`, hint },
    ];
  }
  if (state !== 'behind') return [];
  const hint =
    "It catches up by itself after a restart. If this lasts, read that node's log and check its disk.";
  return [
    { code: 'replica-behind', message: `the log's copy on the node ${name} is behind, by ${lag}`, hint },
  ];
}

function replicationProblems(replication: Replication, old: ServerInfo[]): Reason[] {
  if (replication.copies <= 1) return [];
  const quorumProblem = checkFreshness(replication);
  const hasLeader = replication.replicas.some(({ state }) => state === 'leader');
  const hint = 'An election takes up to ten seconds. If this lasts, bring back a majority of the NATS nodes.';
  return [
    ...old.map(({ server_name, version }) => replicasUnsafe(server_name, version, true)),
    ...(quorumProblem
      ? [{ code: 'log-no-quorum' as const, message: `${quorumProblem}, so nothing can be decided`, hint }]
      : []),
    // Only a leader knows the state of the other replicas.
    ...(hasLeader ? replication.replicas.flatMap(replicaProblems) : []),
  ];
}

/** Examines the log's replicas on a clustered bus. */
export function examineReplicas(replication: Replication, servers: ServerInfo[], nodes: BusNode[]): Finding {
  const { copies, replicas } = replication;
  const old = servers.filter(({ version }) => !isSafeToReplicate(version));
  const newest = Math.max(...nodes.map(({ grants }) => grants));
  const stale = nodes.filter(({ grants }) => grants < newest);
  const single: Reason = {
    code: 'log-unreplicated',
    message: `the bus is a cluster, but the log has one copy and is lost with the node ${replicas[0]?.name ?? 'that holds it'}`,
    hint: `${old.length > 0 ? 'Upgrade every node to nats-server 2.11 or later, and start' : 'Start'} a server with --replicas 3.`,
  };
  const states = replicas.map(({ name, state }) => `${name} ${state === 'leader' ? 'leads' : state}`).sort();
  return {
    area: 'control-plane',
    name: 'replicas',
    summary: `${count(copies, 'replica')}: ${states.join(', ')}`,
    problems: [...replicationProblems(replication, old), ...(stale.length > 0 ? [accessStale(stale)] : [])],
    notes: copies <= 1 ? [single] : [],
  };
}

/**
 * Notes NATS servers that may acknowledge an event before it is on disk. A client cannot read `sync_interval`, so this
 * relies on what `nodes` report, or on a version that lacks the setting.
 */
export function fsyncNotes(servers: ServerInfo[], nodes: BusNode[]): Reason[] {
  const unsynced = (who: string, hint: string): Reason => ({
    code: 'bus-no-fsync',
    message: `${who} acknowledges events before they are on disk, so a power cut can lose the last minutes of the log`,
    hint,
  });
  // Quorate syncs the store of its own bus, whatever the version.
  if (servers[0]?.server_name === OWN_BUS) return [];
  const old = servers.find(({ version }) => /^2\.\d\./.test(version));
  if (old) {
    const hint = 'Use 2.10.23 or later with "sync_interval: always", or let "quorate server" run the bus.';
    return [unsynced(`nats-server ${old.version}`, hint)];
  }
  if (nodes.length > 0) {
    const hint = 'Set "sync_interval: always" in its jetstream block, and restart it.';
    return nodes.filter(({ syncs }) => !syncs).map(({ name }) => unsynced(`the node ${name}`, hint));
  }
  return [
    {
      code: 'bus-fsync-unknown',
      message:
        'this bus does not tell its clients whether events are on disk when they are acknowledged; by default they are not',
      hint: 'Check that each NATS server has "sync_interval: always" in its jetstream block.',
    },
  ];
}
