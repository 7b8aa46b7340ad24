import { buffer } from 'node:stream/consumers';
import { memberClientUrl, memberPeerUrl, type Placement } from '../../shared/contracts/address.ts';
import type { JoinedAssignment } from '../../shared/contracts/assignment.ts';
import type { MemberListEntry } from '../../shared/contracts/report.ts';
import { type Endpoint, EtcdError, orError } from '../../shared/etcd/client.ts';
import { deriveClusterId, deriveFounderId } from '../../shared/etcd/ids.ts';
import type { EtcdLab, Running } from './etcd-labs.ts';

const TOKEN = 'contract';

/** One member of a real or modelled cluster. It also serves as the endpoint for calls to that member. */
export class Member implements Endpoint {
  id: string;
  clusterId: string;
  founder = false;
  settings: Record<string, string> = {};
  initialCluster: { host: string; peerUrl: string }[];
  placement: Placement;
  process: Running;
  readonly host: string;
  readonly #lab: EtcdLab;

  constructor(lab: EtcdLab, host: string) {
    this.#lab = lab;
    this.host = host;
    this.placement = lab.place(host);
  }

  get clientUrl() {
    return memberClientUrl(this.placement);
  }

  get peerUrl() {
    return memberPeerUrl(this.placement);
  }

  /** The part of an assignment that is needed to start etcd. */
  get assignment() {
    const { host, placement, founder, initialCluster, settings } = this;
    const identity = { founder, initialCluster };
    return {
      host,
      member: host,
      incarnation: TOKEN,
      placement,
      spec: { settings },
      identity,
    } as JoinedAssignment;
  }

  launch() {
    this.process = this.#lab.start(this.assignment);
  }

  start() {
    this.launch();
    return this.#lab.until(`${this.host} answers on its peer port`, () => this.#lab.etcd.probePeer(this));
  }

  status() {
    return this.#lab.until(`${this.host} gives its status`, () => this.#lab.etcd.status(this));
  }

  serves() {
    return this.#lab.until(`${this.host} serves a read`, () => this.#lab.etcd.read(this).then(() => true));
  }

  snapshot() {
    return this.#lab.until(`${this.host} gives a snapshot`, () =>
      buffer(this.#lab.etcd.snapshot(this, new AbortController().signal)),
    );
  }

  exits() {
    return this.#lab.until(`${this.host} exits`, () => this.process.lastWords());
  }

  /** Reads the member list through this member until it satisfies `holds`, and returns it. */
  lists(holds: (listed: MemberListEntry[]) => unknown = () => true) {
    return this.#lab.until(`${this.host} lists ${holds}`, async () => {
      await this.#lab.etcd.read(this);
      const listed = await this.#lab.etcd.members(this);
      return holds(listed) && listed;
    });
  }

  /** Sends a change until this member's list shows it, since any one call may fall into an election. */
  changes(send: () => Promise<void>, shows: (listed: MemberListEntry[]) => unknown) {
    return this.#lab.until(`${send} takes effect`, async () => {
      const error = await orError(send());
      const listed = await this.lists();
      if (shows(listed)) return listed;
      throw error;
    });
  }

  /** Adds a learner through this member, and does not start it. */
  async admit(host: string) {
    const learner = new Member(this.#lab, host);
    const isNew = ({ peerUrl }: MemberListEntry) => peerUrl === learner.peerUrl;
    const listed = await this.changes(
      () => this.#lab.etcd.addLearner(this, learner.peerUrl),
      (members) => members.some(isNew),
    );
    return Object.assign(learner, {
      id: listed.find(isNew).id,
      clusterId: this.clusterId,
      initialCluster: listed.map(({ name, peerUrl }) => ({ host: name || host, peerUrl })),
    });
  }
}

/** Returns the founders of a cluster, not yet started, with the ids that Quorate derives for them. */
export function createFounders(lab: EtcdLab, hosts: string[]) {
  const members = hosts.map((host) => new Member(lab, host));
  const ids = members.map(({ peerUrl }) => deriveFounderId(peerUrl, TOKEN));
  const initialCluster = members.map(({ host, peerUrl }) => ({ host, peerUrl }));
  return members.map((member, index) =>
    Object.assign(member, { id: ids[index], clusterId: deriveClusterId(ids), founder: true, initialCluster }),
  );
}

/** Starts a cluster, and waits until every member serves. */
export async function formCluster(lab: EtcdLab, hosts: string[]) {
  const members = createFounders(lab, hosts);
  for (const member of members) await member.start();
  for (const member of members) await member.lists((listed) => listed.every(({ clientUrl }) => clientUrl));
  return members;
}

/** Returns the members, with the leader first. */
export function sortLeaderFirst(lab: EtcdLab, members: Member[]) {
  return lab.until('a member leads', async () => {
    const { leader } = await lab.etcd.status(members[0]);
    return leader && members.toSorted((a, b) => Number(b.id === leader) - Number(a.id === leader));
  });
}

/** Returns `done`, or etcd's refusal without its prefix. A call that gets no definite answer is repeated. */
export function getAnswer(lab: EtcdLab, call: () => Promise<unknown>) {
  return lab.until(`etcd answers ${call}`, async () => {
    const result = await orError(call());
    if (!(result instanceof EtcdError)) return 'done';
    if (result.kind !== 'refused' || /timed out|leader changed|no leader/.test(result.message)) throw result;
    return result.message.replace('etcdserver: ', '');
  });
}

/** Returns the kind of error that a call ends in, or undefined if it succeeds. */
export async function getErrorKind(call: Promise<unknown>) {
  const result = await orError(call);
  return result instanceof EtcdError ? result.kind : undefined;
}
