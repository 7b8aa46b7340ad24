import * as z from 'zod';
import type { Bus } from '../bus/bus.ts';
import { Accepted } from '../contracts/commands.ts';
import { hasCode, QuorateError } from '../contracts/errors.ts';
import type { LogPage } from '../contracts/etcd-log.ts';
import { LIMITS } from '../contracts/limits.ts';
import type { LoggedEvent } from '../contracts/log.ts';
import { Count, Id } from '../contracts/names.ts';
import { parseValue } from '../contracts/parse.ts';
import { type At, PastClusterView } from '../contracts/queries.ts';
import { subjects } from '../contracts/subjects.ts';
import { TIMING } from '../contracts/timing.ts';
import { ClusterView, HostView, OperationView } from '../contracts/views.ts';
import type { ClusterVerb, HostVerb } from '../operations/index.ts';
import { newAbortController } from '../runtime/abort.ts';
import { type Clock, systemClock } from '../runtime/clock.ts';
import { type Random, systemRandom } from '../runtime/random.ts';
import { Access } from './access.ts';
import { Channel, type ChannelRequestOptions, orThrow, requireName } from './channel.ts';
import { buildEtcdOptions, type EtcdCertificateOptions, type EtcdOptions } from './etcd.ts';
import { type EventsOptions, readEvents } from './events.ts';
import { type LogsOptions, readLogs } from './logs.ts';
import type {
  CallOptions,
  CommandBody,
  FollowOptions,
  HostCommandBody,
  ProgressOptions,
  Receipt,
  WaitOptions,
  WorkOptions,
} from './options.ts';
import { ServerSecret } from './secret.ts';
import { SetAside } from './set-aside.ts';
import { Snapshots } from './snapshots.ts';

/** How long a projector holds each long-poll request. If the projector dies, the wait is delayed by this much. */
const HOLD_MS = 1000;
/** Before it answers these commands, the controller has agents try a login, or look for etcd. */
const COMMAND_HOLD_MS: Partial<Record<ClusterVerb, number>> = {
  'login-set': TIMING.callTimeoutMs,
  import: TIMING.checkUpMs,
  restore: TIMING.requestTimeoutMs,
  form: TIMING.requestTimeoutMs,
};

const answerSchema = <S extends z.ZodType>(data: S) =>
  z.object({ ok: z.literal(true), data, digest: z.string().optional(), next: z.string().optional() });
const ANSWERS = {
  cluster: answerSchema(ClusterView),
  pastCluster: answerSchema(PastClusterView),
  clusters: answerSchema(z.array(ClusterView)),
  hosts: answerSchema(z.array(HostView)),
  operation: answerSchema(OperationView),
};
type Answer<T> = z.ZodType<{ data: T; digest?: string | undefined; next?: string | undefined }>;

const clusterSubject = (name: string): string => subjects.queryCluster(requireName('cluster', name));
const operationSubject = (id: string): string =>
  subjects.queryOperation(orThrow(parseValue(Id, id, 'operation')));

/**
 * A connection to a Quorate control plane. Refusals and outages are thrown as {@link QuorateError}. Queries always
 * reflect the commands that this connection has sent.
 */
export class Quorate {
  readonly access: Access;
  readonly secret: ServerSecret;
  readonly setAside: SetAside;
  readonly snapshots: Snapshots;
  readonly #channel: Channel;
  readonly #closing = newAbortController();
  #minSeq = 0;

  /** Use `connect` to create a client. */
  constructor(bus: Bus, clock: Clock = systemClock, random: Random = systemRandom) {
    this.#channel = new Channel(bus, clock, random, this.#closing.signal);
    this.access = new Access(this.#channel);
    this.secret = new ServerSecret(this.#channel);
    this.setAside = new SetAside(this.#channel, (options) => this.hosts(options));
    this.snapshots = new Snapshots(this.#channel, this);
  }

  /** Sends a command on a cluster, and resolves as soon as it is in the log. */
  async send<V extends ClusterVerb>(
    cluster: string,
    verb: V,
    body: CommandBody<V>,
    options: Omit<WorkOptions, 'onWarning'> = {},
  ): Promise<Receipt> {
    const subject = subjects.command(requireName('cluster', cluster), requireName('verb', verb));
    return this.#command(subject, body, { ...options, holdMs: COMMAND_HOLD_MS[verb] });
  }

  /** Sends a command on a host, and resolves as soon as it is in the log. */
  async sendToHost<V extends HostVerb>(
    host: string,
    verb: V,
    body: HostCommandBody<V>,
    options: CallOptions = {},
  ): Promise<Receipt> {
    const subject = subjects.hostCommand(requireName('host', host), requireName('verb', verb));
    return this.#command(subject, body, options);
  }

  async #command(
    subject: string,
    body: { id?: string | undefined } | undefined,
    options: ChannelRequestOptions,
  ): Promise<Receipt> {
    // The id makes it safe to send the command again if its answer is lost.
    const bodyWithId = { ...body, id: body?.id ?? this.#channel.random.id() };
    const accepted = await this.#channel
      .request('controller', subject, () => bodyWithId, Accepted, options)
      .catch((error) => {
        if (!hasCode(error, 'unreachable')) throw error;
        const hint = `${error.hint} The command may have been recorded all the same: look before sending it again.`;
        throw new QuorateError({ ...error.toJSON(), hint });
      });
    this.#minSeq = Math.max(this.#minSeq, accepted.seq);
    return {
      ...accepted,
      wait: async (following) =>
        accepted.operation === undefined ? undefined : this.follow(accepted.operation, following),
    };
  }

  /** Resets `#minSeq` if the log has lost its tail, since queries would wait for a sequence that is gone. */
  async #forgetLostCommands(): Promise<void> {
    const expectedSeq = this.#minSeq;
    const lastSeq = await this.#channel.bus.log.lastSeq().catch(() => expectedSeq);
    if (lastSeq < expectedSeq && this.#minSeq === expectedSeq) this.#minSeq = 0;
  }

  #query<T>(subject: string, schema: Answer<T>, body: object, options: ChannelRequestOptions) {
    const currentBody = () => ({ minSeq: this.#minSeq, timeoutMs: HOLD_MS, ...body });
    return this.#channel.request('projector', subject, currentBody, schema, {
      holdMs: HOLD_MS,
      ...options,
      onOutage: (reason) => {
        void this.#forgetLostCommands();
        options.onOutage?.(reason);
      },
    });
  }

  async *#watch<T>(subject: string, schema: Answer<T>, options: FollowOptions): AsyncGenerator<T, void> {
    const patiently = { ...options, patienceMs: Infinity };
    let unlike: string | undefined;
    for (;;) {
      const { data, digest } = await this.#query(subject, schema, { unlike }, patiently);
      if (digest !== unlike) yield data;
      unlike = digest;
    }
  }

  /** Fetches all pages of a list, with the first page's digest. That page is held while its digest is `unlike`. */
  async #list<T>(subject: string, schema: Answer<T[]>, options: ChannelRequestOptions, unlike?: string) {
    const limit = LIMITS.pageViews;
    const first = await this.#query(subject, schema, { limit, unlike }, options);
    const views = first.data;
    for (let after = first.next; after !== undefined; ) {
      const page = await this.#query(subject, schema, { limit, after }, options);
      views.push(...page.data);
      after = page.next;
    }
    return { views, digest: first.digest };
  }

  async cluster(name: string, options: CallOptions = {}): Promise<ClusterView> {
    return (await this.#query(clusterSubject(name), ANSWERS.cluster, {}, options)).data;
  }

  /** Returns a cluster's view as of a log sequence or a time. The cluster may have been destroyed since. */
  async clusterAt(name: string, at: At | Date, options: CallOptions = {}): Promise<PastClusterView> {
    return (await this.#query(clusterSubject(name), ANSWERS.pastCluster, { at }, options)).data;
  }

  async clusters(options: CallOptions = {}): Promise<ClusterView[]> {
    return (await this.#list(subjects.queryClusters, ANSWERS.clusters, options)).views;
  }

  async hosts(options: CallOptions = {}): Promise<HostView[]> {
    return (await this.#list(subjects.queryHosts, ANSWERS.hosts, options)).views;
  }

  async operation(id: string, options: CallOptions = {}): Promise<OperationView> {
    return (await this.#query(operationSubject(id), ANSWERS.operation, {}, options)).data;
  }

  /** Yields a cluster's view at once and after each change, skipping to the latest. Ends when it is destroyed. */
  async *watch(name: string, options: FollowOptions = {}): AsyncGenerator<ClusterView, void> {
    let existed = false;
    try {
      for await (const view of this.#watch(clusterSubject(name), ANSWERS.cluster, options)) {
        existed = true;
        yield view;
      }
    } catch (error) {
      if (!existed || !hasCode(error, 'unknown-cluster')) throw error;
    }
  }

  /** Yields the hosts at once and after each change. */
  async *watchHosts(options: FollowOptions = {}): AsyncGenerator<HostView[], void> {
    const patiently = { ...options, patienceMs: Infinity };
    let last: { text: string; digest: string | undefined } | undefined;
    for (;;) {
      const { views, digest } = await this.#list(subjects.queryHosts, ANSWERS.hosts, patiently, last?.digest);
      const text = JSON.stringify(views);
      if (text !== last?.text) yield views;
      last = { text, digest };
    }
  }

  /** Yields an operation at once and after each change, until it is `done`, `failed` or `superseded`. */
  async *watchOperation(id: string, options: FollowOptions = {}): AsyncGenerator<OperationView, void> {
    for await (const operation of this.#watch(operationSubject(id), ANSWERS.operation, options)) {
      yield operation;
      if (['done', 'failed', 'superseded'].includes(operation.state)) return;
    }
  }

  /**
   * Resolves when an operation is done, with no time limit and through any outage of the control plane. Rejects with
   * the operation's reason if it fails, and with the code `superseded` if a later command overrides it.
   */
  async follow(id: string, { onProgress, ...options }: ProgressOptions = {}): Promise<OperationView> {
    for await (const operation of this.watchOperation(id, options)) {
      onProgress?.(operation);
      if (operation.state === 'done') return operation;
      if (operation.state === 'failed' || operation.state === 'superseded')
        if (operation.reason) throw new QuorateError(operation.reason);
    }
    throw new TypeError(`the operation ${id} was given up with no reason`);
  }

  /**
   * Resolves once etcd has confirmed that all `conditions` hold at once, such as `['hosts=a,b', 'settled']`. The
   * cluster need not exist yet. After `timeoutMs` it rejects with the code `timeout`, and says what does not hold.
   */
  async wait(cluster: string, conditions: string[], options: WaitOptions = {}): Promise<ClusterView> {
    const { clock } = this.#channel;
    const subject = subjects.queryWait(requireName('cluster', cluster));
    const deadline = clock.now() + (options.timeoutMs ?? Infinity);
    for (;;) {
      const patienceMs = Math.max(0, deadline - clock.now());
      const body = { for: conditions, timeoutMs: Math.ceil(Math.min(HOLD_MS, patienceMs)) };
      try {
        // The projector may also wait for a probe that confirms the conditions.
        const requestOptions = { ...options, patienceMs, holdMs: HOLD_MS + TIMING.requestTimeoutMs };
        return (await this.#query(subject, ANSWERS.cluster, body, requestOptions)).data;
      } catch (error) {
        if (!hasCode(error, 'timeout') || clock.now() >= deadline) throw error;
      }
    }
  }

  /** Returns options for `new Etcd3(…)`: the endpoints, and a new certificate whose key stays in this process. */
  etcdOptions(cluster: string, options: EtcdCertificateOptions = {}): Promise<EtcdOptions> {
    return buildEtcdOptions(this, cluster, { ...options, name: options.name ?? this.#channel.bus.appName });
  }

  /** Yields the events of the log in order. */
  events(options: EventsOptions = {}): AsyncGenerator<LoggedEvent, void> {
    const cluster = options.cluster === undefined ? undefined : requireName('cluster', options.cluster);
    orThrow(parseValue(Count.optional(), options.fromSeq, 'fromSeq'));
    return readEvents(this.#channel, { ...options, cluster });
  }

  /** Yields the log of a member's etcd, a page of lines at a time. The member may have died or left. */
  logs(cluster: string, host: string, options: LogsOptions = {}): AsyncGenerator<LogPage, void> {
    return readLogs(this.#channel, cluster, host, options);
  }

  /** Closes the connection. Pending calls reject with the code `closed`. */
  async close(): Promise<void> {
    this.#closing.abort(
      new QuorateError({
        code: 'closed',
        message: 'this connection has been closed',
        hint: 'Connect again.',
      }),
    );
    await this.#channel.bus.close();
  }
}
