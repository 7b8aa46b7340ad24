import { QuorateError, type Reason } from '../contracts/errors.ts';
import { SetAsideDeleted, type SetAsideFolder, SetAsidePage } from '../contracts/set-aside.ts';
import { subjects } from '../contracts/subjects.ts';
import { TIMING } from '../contracts/timing.ts';
import type { HostView } from '../contracts/views.ts';
import { type Channel, requireName } from './channel.ts';
import type { CallOptions } from './options.ts';

/** Asking a whole fleet at once would exceed the controller's limit for one caller. */
const HOSTS_AT_ONCE = 32;

/** These refusals are about the caller or the control plane, so every other host would get them too. */
const FATAL_CODES = ['forbidden', 'unreachable', 'closed'];

export interface SetAsideListOptions extends CallOptions {
  cluster?: string | undefined;
  /** Asks only this host, and rejects if it cannot answer. */
  host?: string | undefined;
}

export interface SetAsideList {
  folders: SetAsideFolder[];
  /** Why each host that is missing from `folders` could not answer. */
  unanswered: Reason[];
}

export interface SetAsideDeleteOptions extends CallOptions {
  dryRun?: boolean | undefined;
  /** Who asks, for the log of an open bus. */
  by?: string | undefined;
}

/** Lists and deletes the data of members that have left. */
export class SetAside {
  readonly #channel: Channel;
  readonly #hosts: (options: CallOptions) => Promise<HostView[]>;

  constructor(channel: Channel, hosts: (options: CallOptions) => Promise<HostView[]>) {
    this.#channel = channel;
    this.#hosts = hosts;
  }

  /** Asks the agents for their folders, which include those of clusters that are gone. */
  async list({ cluster, host, signal }: SetAsideListOptions = {}): Promise<SetAsideList> {
    const name = cluster === undefined ? undefined : requireName('cluster', cluster);
    if (host !== undefined) return { folders: await this.#listOn(host, name, signal), unanswered: [] };
    const found: SetAsideList[] = [];
    const waiting = (await this.#hosts({ signal })).entries();
    const runWorker = async () => {
      for (const [index, view] of waiting) {
        try {
          found[index] = { folders: await this.#listOn(view.name, name, signal), unanswered: [] };
        } catch (error) {
          if (!(error instanceof QuorateError) || signal?.aborted || FATAL_CODES.includes(error.code))
            throw error;
          found[index] = { folders: [], unanswered: [{ ...error.toJSON(), host: view.name }] };
        }
      }
    };
    await Promise.all(Array.from({ length: HOSTS_AT_ONCE }, runWorker));
    return { folders: found.flatMap((it) => it.folders), unanswered: found.flatMap((it) => it.unanswered) };
  }

  /** Deletes one member's folder for good. If there is none, as after an earlier call, `folder` is null. */
  async delete(
    cluster: string,
    host: string,
    member: string,
    { dryRun, by, signal }: SetAsideDeleteOptions = {},
  ): Promise<SetAsideDeleted> {
    const subject = subjects.setAsideDelete(requireName('host', host), requireName('cluster', cluster));
    // The controller asks the agent twice: to check, and then to delete.
    const timing = { signal, holdMs: 2 * TIMING.setAsideMs };
    return this.#channel.request(
      'controller',
      subject,
      () => ({ member, dryRun, by }),
      SetAsideDeleted,
      timing,
    );
  }

  async #listOn(host: string, cluster: string | undefined, signal: AbortSignal | undefined) {
    const subject = subjects.setAsideList(requireName('host', host));
    const timing = { signal, holdMs: TIMING.setAsideMs };
    const folders: SetAsideFolder[] = [];
    let after: string | undefined;
    do {
      const page = await this.#channel.request(
        'controller',
        subject,
        () => ({ cluster, after }),
        SetAsidePage,
        timing,
      );
      folders.push(...page.data);
      after = page.next;
    } while (after !== undefined);
    return folders;
  }
}
