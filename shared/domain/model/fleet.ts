import type { Grant } from '../../contracts/access.ts';
import type { HostEvent } from '../../contracts/events.ts';
import { type Entry, type Reading, readEntry } from '../../contracts/log.ts';
import { subjects } from '../../contracts/subjects.ts';
import { NameIndex } from '../../runtime/name-index.ts';
import type { SavedDownloads } from '../access/downloads.ts';
import { Downloads } from '../access/downloads.ts';
import type { SavedFileHolders } from '../access/file-holders.ts';
import { FileHolders } from '../access/file-holders.ts';
import { applyDecision, applyHostEvent, applyMemberEvent } from './evolve.ts';
import { type SavedSkippedEntries, SkippedEntries } from './skipped-entries.ts';
import { allOperations, type Cluster, clusterHosts, type Host, type Member } from './state.ts';

/** What an entry of the log did to the fleet. */
export type Change =
  | { kind: 'cluster' | 'host'; name: string }
  /** The entry is well-formed, but is a duplicate, is about something that is gone, or changes no cluster or host. */
  | { kind: 'stale' }
  | { kind: 'junk'; why: string };

/** A piece of a checkpoint. Each piece is small and can be stored as JSON, and later entries do not mutate it. */
export type FleetPart =
  | { cluster: Cluster }
  | { host: Host }
  | {
      seq: number;
      lastSeqs: [subject: string, seq: number][];
      discards: SavedSkippedEntries;
      heldHosts: string[];
      files: SavedFileHolders;
      downloads: SavedDownloads;
      laterAccess: [name: string, unknown: string][];
      laterHostEvents: [host: string, LaterHostEvent][];
    };

const STALE: Change = { kind: 'stale' };
const MEMBER_SUBJECTS = subjects.memberEvents('');

/** The state that results from applying the log: every cluster and host, and the indexes that find them. */
export class Fleet {
  readonly clusters = new Map<string, Cluster>();
  /** Hosts that have registered and have not been forgotten. */
  readonly hosts = new Map<string, Host>();
  /** Those of `hosts` that are spares. */
  readonly spares = new Map<string, Host>();
  /** Hosts whose access waits for an operator to readmit them. */
  heldHosts = new Set<string>();
  /**
   * Names whose access is held because a later release changed it last, each with what this release does not
   * understand.
   */
  laterAccess = new Map<string, string>();
  laterHostEvents = new Map<string, LaterHostEvent>();
  files = new FileHolders();
  downloads = new Downloads();
  /** The sequence number of the last entry that was applied. */
  seq = 0;
  readonly #forgotten = new Map<string, Host>();
  #lastSeqBySubject = new Map<string, number>();
  #skipped = new SkippedEntries();
  readonly #clustersByHost = new NameIndex();
  readonly #hostsByAddress = new NameIndex();
  readonly #clustersByOperation = new NameIndex();
  readonly #hostsByOperation = new NameIndex();

  /**
   * Returns the sequence number that a conditional append on a subject must expect. Junk entries count, or every such
   * append would fail. Agents' subjects are not tracked, because agents append with no condition.
   */
  lastSeq(subject: string): number {
    return this.#lastSeqBySubject.get(subject) ?? 0;
  }

  /** Whether the entry at `seq` was junk, a duplicate, or missing. */
  isSkipped(seq: number): boolean {
    return this.#skipped.has(seq);
  }

  hostEvenIfForgotten(name: string): Host | undefined {
    return this.hosts.get(name) ?? this.#forgotten.get(name);
  }

  /** How many events a host has had, those of a later release included. */
  hostEventCount(host: string): number {
    return Math.max(this.hostEvenIfForgotten(host)?.events ?? 0, this.laterHostEvents.get(host)?.events ?? 0);
  }

  /** The names of the hosts that have this address, and so share its ports. */
  hostsAt(address: string): string[] {
    return this.#hostsByAddress.of(address);
  }

  /** The clusters that have a member on this host, including a departed member that has yet to retire. */
  clustersOn(host: string): Cluster[] {
    return this.#clustersByHost.of(host).flatMap((name) => this.clusters.get(name) ?? []);
  }

  /** The names of the clusters that have a current member on this host. */
  memberships(host: string): string[] {
    return this.clustersOn(host)
      .filter(({ members }) => members.some((it) => it.host === host))
      .map(({ name }) => name);
  }

  /** The clusters that have the full record of this operation. Only a command on a host spans several. */
  clustersWithOperation(operation: string): Cluster[] {
    return this.#clustersByOperation.of(operation).flatMap((name) => this.clusters.get(name) ?? []);
  }

  /** The command with this operation id, if it is the latest command of some host. */
  hostCommand(operation: string): Host['lastCommand'] {
    const [name] = this.#hostsByOperation.of(operation);
    return name === undefined ? undefined : this.hostEvenIfForgotten(name)?.lastCommand;
  }

  parts(): FleetPart[] {
    return [
      {
        seq: this.seq,
        lastSeqs: [...this.#lastSeqBySubject],
        discards: this.#skipped.save(),
        heldHosts: [...this.heldHosts],
        files: this.files.save(),
        downloads: this.downloads.save(),
        laterAccess: [...this.laterAccess],
        laterHostEvents: [...this.laterHostEvents],
      },
      ...[...this.hosts.values(), ...this.#forgotten.values()].map((host) => ({ host })),
      ...[...this.clusters.values()].map((cluster) => ({ cluster })),
    ];
  }

  /** Loads one piece of a checkpoint. A new fleet that is given all the {@link parts} of another is equal to it. */
  restore(part: FleetPart): void {
    if ('cluster' in part) this.#storeCluster(part.cluster);
    else if ('host' in part) this.#storeHost(part.host);
    else {
      this.seq = part.seq;
      this.#lastSeqBySubject = new Map(part.lastSeqs);
      this.#skipped = new SkippedEntries(part.discards);
      this.heldHosts = new Set(part.heldHosts);
      this.files = new FileHolders(part.files);
      this.downloads = new Downloads(part.downloads);
      this.laterAccess = new Map(part.laterAccess);
      this.laterHostEvents = new Map(part.laterHostEvents);
    }
  }

  apply(entry: Entry): Change {
    const { seq, subject } = entry;
    if (seq > this.seq + 1) this.#skipped.add(this.seq + 1, seq - 1);
    this.seq = seq;
    if (!isFromAgent(subject)) this.#lastSeqBySubject.set(subject, seq);
    const reading = readEntry(entry);
    const change = this.#applyReading(reading);
    // A duplicate of a decision or of a host event needs no id check: its number already makes it junk.
    const id = 'event' in reading && reading.kind !== 'host' ? reading.event.id : undefined;
    if (change.kind === 'junk' || (change.kind === 'stale' && id && this.#skipped.hasSeen(id)))
      this.#skipped.add(seq);
    else if (id) this.#skipped.see(id);
    return change;
  }

  /**
   * Returns a cluster's state after the entry at `seq`, or undefined if the entry does not change it. The entry may be
   * an old one, so that one cluster's history can be replayed without the others'.
   */
  clusterAfter(cluster: Cluster | undefined, reading: Reading, seq: number): Cluster | undefined {
    if (reading.kind === 'decision') return applyDecision(cluster, reading.decision, seq);
    if (!cluster) return undefined;
    if (reading.kind === 'newer') {
      const newer = { version: reading.version, seq };
      return cluster.incarnation === reading.incarnation ? { ...cluster, newer } : undefined;
    }
    if (reading.kind !== 'member') return undefined;
    const { event } = reading;
    // Once another machine has taken over a host's name, the old machine's member events are ignored.
    const isFromHolder = event.type === 'member.removed' || event.agent === this.#agentAt(event.host, seq);
    return isFromHolder ? applyMemberEvent(cluster, event, seq) : undefined;
  }

  #agentAt(name: string, seq: number): string | undefined {
    const host = this.hostEvenIfForgotten(name);
    if (!host || seq < host.registeredAtSeq) return undefined;
    return (host.formerAgents.find(({ untilSeq }) => seq < untilSeq) ?? host).agent;
  }

  #applyReading(reading: Reading): Change {
    switch (reading.kind) {
      case 'decision': {
        const { cluster, number, by, events } = reading.decision;
        const change = this.#applyTo(cluster, reading);
        if (!change) return outOfSequence(`decision ${number}`);
        for (const event of events)
          if (event.type === 'snapshot.downloaded') this.downloads.noteSnapshot(cluster, event.snapshot, by);
        return change;
      }
      case 'member':
        return this.#applyTo(reading.event.cluster, reading) ?? STALE;
      case 'newer':
        return this.#applyTo(reading.cluster, reading) ?? STALE;
      case 'host':
        return this.#applyHostEvent(reading.event);
      case 'later-host':
        return this.#applyLaterHostEvent(reading);
      case 'access': {
        const { type, role, name } = reading.event;
        const host = type === 'access.revoked' && role === 'host' && this.hosts.get(name);
        if (host) this.#storeHost({ ...host, revoked: true });
        this.files.noteAccess(reading.event, this.seq);
        return this.#noteAccess(reading.event);
      }
      case 'audit':
        this.downloads.noteAudit(reading.event);
        this.files.noteAudit(reading.event, this.seq);
        return STALE;
      case 'later-access':
        return this.#noteAccess(reading.grant);
      case 'junk':
        return reading;
    }
  }

  #applyTo(name: string, reading: Reading): Change | undefined {
    const cluster = this.clusterAfter(this.clusters.get(name), reading, this.seq);
    if (!cluster) return undefined;
    this.#storeCluster(cluster);
    return { kind: 'cluster', name };
  }

  #applyHostEvent(event: HostEvent): Change {
    const isNext = event.number === this.hostEventCount(event.host) + 1;
    const host = isNext && applyHostEvent(this.hostEvenIfForgotten(event.host), event, this.seq);
    if (!host) return outOfSequence(`event ${event.number}`);
    this.#storeHost(host);
    if (host.forgotten) this.laterHostEvents.delete(host.name);
    return { kind: 'host', name: host.name };
  }

  #applyLaterHostEvent({ host, type, number }: Extract<Reading, { kind: 'later-host' }>): Change {
    const before = this.hostEventCount(host);
    if (number !== undefined && number !== before + 1) return outOfSequence(`event ${number}`);
    this.laterHostEvents.set(host, { seq: this.seq, type, events: number ?? before });
    return { kind: 'host', name: host };
  }

  #noteAccess(grant: Omit<Grant, 'revoked'>): Change {
    const { name, role, held, unknown = '' } = grant;

    this.heldHosts.delete(name);
    this.laterAccess.delete(name);
    if (held === 'newer') this.laterAccess.set(name, unknown);
    else if (held && role === 'host') this.heldHosts.add(name);
    return STALE;
  }

  #storeHost(host: Host): void {
    const { name, forgotten } = host;
    const before = this.hosts.get(name);
    this.#hostsByAddress.update(name, before ? [before.address] : [], forgotten ? [] : [host.address]);
    this.#hostsByOperation.update(name, hostCommandIds(this.hostEvenIfForgotten(name)), hostCommandIds(host));
    (forgotten ? this.hosts : this.#forgotten).delete(name);
    (forgotten ? this.#forgotten : this.hosts).set(name, host);
    if (host.spareFor && !forgotten) this.spares.set(name, host);
    else this.spares.delete(name);
  }

  #storeCluster(cluster: Cluster): void {
    const { name, members, departed, successor, open, finished } = cluster;
    const before = this.clusters.get(name);
    if (
      !before ||
      departed !== before.departed ||
      successor !== before.successor ||
      !onSameHosts(members, before.members)
    )
      this.#clustersByHost.update(name, before ? clusterHosts(before) : [], clusterHosts(cluster));
    if (open !== before?.open || finished !== before.finished)
      this.#clustersByOperation.update(name, operationIds(before), operationIds(cluster));
    this.clusters.set(name, cluster);
  }
}

/** A member's `removed` event is appended by the controller, and all its other events by its agent. */
const isFromAgent = (subject: string): boolean =>
  subject.startsWith(MEMBER_SUBJECTS) && !subject.endsWith('.removed');

const outOfSequence = (what: string): Change => ({
  kind: 'junk',
  why: `number: ${what} does not follow from the log`,
});

const hostCommandIds = (host: Host | undefined): string[] =>
  host?.lastCommand ? [host.lastCommand.operation] : [];

const operationIds = (cluster: Cluster | undefined): string[] =>
  cluster ? allOperations(cluster).map(({ id }) => id) : [];

const onSameHosts = (a: Member[], b: Member[]): boolean =>
  a === b || (a.length === b.length && a.every(({ host }, index) => host === b[index]?.host));

/** A host's latest event that only a later release understands. It applies until the host is forgotten. */
export interface LaterHostEvent {
  seq: number;
  type: string;
  /** The host's count of events, this one included. */
  events: number;
}
