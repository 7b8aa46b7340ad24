import type { Decision, HostEvent, MemberEvent } from '../contracts/events.ts';
import { type Entry, readEntry } from '../contracts/log.ts';
import { applyDecision, applyHostEvent, applyMemberEvent } from './evolve.ts';
import { type Cluster, everyMemberOf, type Host, operationsOf } from './state.ts';

/** What an entry of the log did to the fleet. */
export type Change =
  | { kind: 'cluster' | 'host'; name: string }
  /** Well-formed, but a repeat, about something that is gone, or not about the fleet. */
  | { kind: 'stale' }
  | { kind: 'junk'; why: string };

/** The log, folded: every cluster and host, and the indexes that find them. */
export class Fleet {
  readonly clusters = new Map<string, Cluster>();
  /** Hosts that have registered and have not been forgotten. */
  readonly hosts = new Map<string, Host>();
  /** The last entry that was applied. */
  seq = 0;
  readonly #forgotten = new Map<string, Host>();
  readonly #lastSeqBySubject = new Map<string, number>();
  readonly #clustersByHost = new Map<string, Set<string>>();

  /** Junk counts here, or it would make every conditional append on its subject fail. */
  lastSeqOn(subject: string): number {
    return this.#lastSeqBySubject.get(subject) ?? 0;
  }

  hostEvenIfForgotten(name: string): Host | undefined {
    return this.hosts.get(name) ?? this.#forgotten.get(name);
  }

  /** The clusters that have a member on this host, or one that has yet to stand down there. */
  clustersOn(host: string): Cluster[] {
    return [...(this.#clustersByHost.get(host) ?? [])]
      .sort()
      .flatMap((name) => this.clusters.get(name) ?? []);
  }

  /** The clusters that remember this operation. Only a command on a host has several. */
  clustersWith(operation: string): Cluster[] {
    return [...this.clusters.values()].filter((cluster) =>
      operationsOf(cluster).some(({ id }) => id === operation),
    );
  }

  /** The command with this operation id, if it is the last that some host was given. */
  hostCommand(operation: string): Host['lastCommand'] {
    const hosts = [...this.hosts.values(), ...this.#forgotten.values()];
    return hosts.find(({ lastCommand }) => lastCommand?.operation === operation)?.lastCommand;
  }

  apply(entry: Entry): Change {
    this.seq = entry.seq;
    this.#lastSeqBySubject.set(entry.subject, entry.seq);
    const reading = readEntry(entry);
    switch (reading.kind) {
      case 'decision':
        return this.#applyDecision(reading.decision);
      case 'member':
        return this.#applyMemberEvent(reading.event);
      case 'host':
        return this.#applyHostEvent(reading.event);
      case 'newer': {
        const cluster = this.clusters.get(reading.cluster);
        return cluster?.incarnation === reading.incarnation
          ? this.#store({ ...cluster, newer: { version: reading.version, seq: entry.seq } })
          : { kind: 'stale' };
      }
      case 'access':
        return { kind: 'stale' };
      case 'junk':
        return reading;
    }
  }

  #applyDecision(decision: Decision): Change {
    const previous = this.clusters.get(decision.cluster);
    const cluster = applyDecision(previous, decision, this.seq);
    if (!cluster)
      return { kind: 'junk', why: `number: decision ${decision.number} does not follow from the log` };
    return this.#store(cluster);
  }

  #applyMemberEvent(event: MemberEvent): Change {
    const previous = this.clusters.get(event.cluster);
    // A machine that has lost its name to another no longer speaks for its members.
    const entitled =
      event.type === 'member.removed' || event.agent === this.hostEvenIfForgotten(event.host)?.agent;
    const cluster = previous && entitled && applyMemberEvent(previous, event, this.seq);
    return cluster ? this.#store(cluster) : { kind: 'stale' };
  }

  #applyHostEvent(event: HostEvent): Change {
    const host = applyHostEvent(this.hostEvenIfForgotten(event.host), event, this.seq);
    if (!host) return { kind: 'junk', why: `number: event ${event.number} does not follow from the log` };
    (host.forgotten ? this.hosts : this.#forgotten).delete(host.name);
    (host.forgotten ? this.#forgotten : this.hosts).set(host.name, host);
    return { kind: 'host', name: host.name };
  }

  #store(cluster: Cluster): Change {
    const { name } = cluster;
    for (const host of hostsOf(this.clusters.get(name))) this.#clustersByHost.get(host)?.delete(name);
    for (const host of hostsOf(cluster)) {
      this.#clustersByHost.set(host, (this.#clustersByHost.get(host) ?? new Set()).add(name));
    }
    this.clusters.set(name, cluster);
    return { kind: 'cluster', name };
  }
}

function hostsOf(cluster: Cluster | undefined): string[] {
  if (!cluster) return [];
  return [...everyMemberOf(cluster), ...cluster.departed.filter(({ retired }) => !retired)].map(
    ({ host }) => host,
  );
}
