import type { AgentDeps } from '../../../services/agent/deps.ts';
import type { Job } from '../../../services/agent/steps/executor.ts';
import type { Assignment } from '../../contracts/assignment.ts';
import { minorOf } from '../../contracts/settings.ts';
import { type Endpoint, EtcdError, orError, type Versions } from '../../etcd/client.ts';
import { changesAuth } from '../../etcd/releases.ts';
import { peerEndpoints } from '../../execution/endpoints.ts';
import type { Attempt } from '../../execution/guarded-call.ts';
import { BY_ITSELF, list } from '../../runtime/words.ts';

/** So many empty entries are committed between two looks at the raft log, and so many at once. */
const FILL_ENTRIES = 2500;
const FILL_WIDTH = 50;

export const V2_DATA_HINT =
  'etcd 3.6 has no v2 API, and the data is whole. On 3.5 with enable-v2=true, move the v2 keys and users to the v3 API and delete them. Then unset enable-v2, and repeat the upgrade.';

const DONE: Attempt = { state: 'done' };

const minorsIn = ({ cluster, storage }: Versions): number[] => [cluster ?? [], storage ?? []].flat();

const SET_SOON =
  'etcd sets it within seconds once its leader reaches every member. If this lasts, bring back or remove the member that is down.';

const awaitVersion = (host: string, message: string, hint = SET_SOON): Attempt => ({
  state: 'outage',
  reason: { code: 'cluster-version-pending', host, message, hint },
});

/** etcd 3.4 tells whether its auth is on only by how it refuses a login. */
const NOBODY = { user: 'quorate-probe', password: '' };

const authOn = (host: string, version: string, { cluster }: Assignment): Attempt => ({
  state: 'blocked',
  reason: {
    code: 'auth-blocks-upgrade',
    host,
    message: `${cluster} has etcd's auth on, and its members would store different passwords while only some run etcd ${version}`,
    hint: 'No member was touched. Run "etcdctl auth disable", upgrade while nobody changes users, and run "etcdctl auth enable".',
  },
});

/** Makes a running member ready for the version of etcd that its turn will start. It goes by what etcd says. */
export class VersionChange {
  readonly #deps: AgentDeps;
  /** The last entry that the next version could not replay, as it was first found for a step. */
  #unreplayable: { step: string; index: number } | undefined;

  constructor(deps: AgentDeps) {
    this.#deps = deps;
  }

  /** `done`: the member may be stopped. One that does not answer is, since a restart may be what mends it. */
  async prepare(self: Endpoint, version: string, job: Job): Promise<Attempt> {
    const own = await orError(this.#deps.etcd.versions(self));
    if (own instanceof EtcdError) return DONE;
    const minor = minorOf(version);
    if (minor < own.server) return this.#lowerClusterVersion(self, minor, job);
    if (await this.#wouldMixAuth(self, version, job.assignment))
      return authOn(self.host, version, job.assignment);
    const behind = minorsIn(own).find((it) => it < minor - 1);
    if (behind === undefined) return this.#passOldEntries(self, version, job);
    const message = `${self.host} goes to etcd ${version} once etcd has raised the cluster's version from 3.${behind} to 3.${minor - 1}`;
    return awaitVersion(self.host, message);
  }

  async #versionsOfAll(self: Endpoint, assignment: Assignment) {
    const asked = [self, ...peerEndpoints(assignment).filter(({ id }) => id !== self.id)];
    const answers = await Promise.all(
      asked.map((member) =>
        orError(this.#deps.etcd.versions(member).then((it) => ({ host: member.host, ...it }))),
      ),
    );
    const members = answers.flatMap((answer) => (answer instanceof EtcdError ? [] : answer));
    return { members, allAnswer: members.length === asked.length };
  }

  /** Once one member has gone ahead, the sooner the others follow the better. */
  async #wouldMixAuth(self: Endpoint, version: string, assignment: Assignment): Promise<boolean> {
    if (!changesAuth(version) || assignment.peers.length < 2) return false;
    const { members } = await this.#versionsOfAll(self, assignment);
    if (members.some(({ server }) => server === minorOf(version))) return false;
    return (await this.#deps.etcd.checkLogin(self, NOBODY)) !== 'auth-off';
  }

  async #lowerClusterVersion(
    self: Endpoint,
    minor: number,
    { assignment, stillOpen }: Job,
  ): Promise<Attempt> {
    const { etcd } = this.#deps;
    const { members, allAnswer } = await this.#versionsOfAll(self, assignment);
    const ahead = members.filter((member) => minorsIn(member).some((it) => it > minor));
    // Nothing raises the cluster's version again while a member runs the older one, or does not answer.
    const isHeld = !allAnswer || members.some(({ server }) => server <= minor);
    if (ahead.length === 0 && isHeld) return DONE;
    const { downgrading } = await etcd.status(self);
    if (ahead.length === 0 && downgrading) return DONE;
    // With none ahead, an upgrade has just ended. etcd refuses a downgrade until it has raised the cluster's version.
    if (ahead.length > 0 && !downgrading && stillOpen()) await etcd.enableDowngrade(self, minor);
    const hosts = list((ahead.length > 0 ? ahead : members).map(({ host }) => host));
    return awaitVersion(
      self.host,
      `${self.host} goes to etcd 3.${minor} once etcd has set the version of the data on ${hosts} back to that`,
      allAnswer ? BY_ITSELF : SET_SOON,
    );
  }

  /**
   * A start replays only the entries since the last raft snapshot. etcd takes one every `snapshot-count` entries and
   * cannot be asked to, so this commits empty entries until it has. That interrupts nothing, and serves all members.
   */
  async #passOldEntries(
    self: Endpoint,
    version: string,
    { step, assignment, stillOpen }: Job,
  ): Promise<Attempt> {
    const { etcd, machine } = this.#deps;
    const { host } = self;
    const index = await machine.unreplayableEntry(assignment, version);
    if (index === undefined) return DONE;
    if (this.#unreplayable?.step !== step.id) this.#unreplayable = { step: step.id, index };
    if (index > this.#unreplayable.index) {
      const message = `etcd on ${host} goes on logging requests of the v2 API, which etcd ${version} cannot read`;
      return { state: 'blocked', reason: { code: 'v2-data', host, message, hint: V2_DATA_HINT } };
    }
    for (let sent = 0; sent < FILL_ENTRIES && stillOpen(); sent += FILL_WIDTH)
      await Promise.all(Array.from({ length: FILL_WIDTH }, () => etcd.flush(self)));
    const message = `the raft log on ${host} has old entries that etcd ${version} cannot read, so its agent adds empty ones until etcd takes a raft snapshot`;
    return { state: 'waiting', reason: { code: 'raft-snapshot-pending', host, message, hint: BY_ITSELF } };
  }
}
