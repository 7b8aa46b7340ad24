import type { Assignment } from '../../contracts/assignment.ts';
import { type Endpoint, EtcdError, orError, type Versions } from '../../etcd/client.ts';
import { changesAuth } from '../../etcd/releases.ts';
import { minorVersion } from '../../etcd/version.ts';
import type { Attempt, CallContext, Execute, StepContext } from '../../execution/context.ts';
import { peerEndpoints } from '../../execution/endpoints.ts';
import { waitForOwnEtcd } from '../../execution/errors.ts';
import { inProgress } from '../../reasons/members.ts';
import { BY_ITSELF, list } from '../../runtime/words.ts';

/** How many empty entries are committed between two checks of the raft log, and how many at once. */
const FILL_ENTRIES = 2500;
const FILL_WIDTH = 50;

export const V2_DATA_HINT =
  'etcd 3.6 has no v2 API, and the data is whole. On 3.5 with enable-v2=true, move the v2 keys and users to the v3 API and delete them. Then unset enable-v2, and repeat the upgrade.';

const DONE: Attempt = { state: 'done' };

const dataMinors = ({ cluster, storage }: Versions): number[] => [cluster ?? [], storage ?? []].flat();

const SET_SOON =
  'etcd sets it within seconds once its leader reaches every member. If this lasts, bring back or remove the member that is down.';

const awaitVersion = (host: string, message: string, hint = SET_SOON): Attempt => ({
  state: 'outage',
  reason: { code: 'cluster-version-pending', host, message, hint },
});

/** etcd 3.4 reveals whether its auth is on only by how it refuses a login. */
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

async function askEveryVersion(self: Endpoint, { etcd, assignment }: CallContext) {
  const asked = [self, ...peerEndpoints(assignment).filter(({ id }) => id !== self.id)];
  const answers = await Promise.all(
    asked.map((member) => orError(etcd.versions(member).then((it) => ({ host: member.host, ...it })))),
  );
  const members = answers.flatMap((answer) => (answer instanceof EtcdError ? [] : answer));
  return { members, allAnswer: members.length === asked.length };
}

/**
 * Whether members would store passwords in different formats during the upgrade. This holds back only the first member:
 * once one has been upgraded, the sooner the others follow the better.
 */
async function wouldMixAuth(self: Endpoint, version: string, context: CallContext): Promise<boolean> {
  if (!changesAuth(version) || context.assignment.peers.length < 2) return false;
  const { members } = await askEveryVersion(self, context);
  if (members.some(({ server }) => server === minorVersion(version))) return false;
  return (await context.etcd.checkLogin(self, NOBODY)) !== 'auth-off';
}

async function lowerClusterVersion(self: Endpoint, minor: number, context: CallContext): Promise<Attempt> {
  const { etcd, stillOpen } = context;
  const { members, allAnswer } = await askEveryVersion(self, context);
  const ahead = members.filter((member) => dataMinors(member).some((it) => it > minor));
  // Nothing raises the cluster's version again while a member runs the older one, or does not answer.
  const isHeld = !allAnswer || members.some(({ server }) => server <= minor);
  if (ahead.length === 0 && isHeld) return DONE;
  const { downgrading } = await etcd.status(self);
  if (ahead.length === 0 && downgrading) return DONE;
  // If no member is ahead, an upgrade has just ended, and etcd refuses a downgrade until it has raised the cluster's
  // version.
  if (ahead.length > 0 && !downgrading && stillOpen()) await etcd.enableDowngrade(self, minor);
  const hosts = list((ahead.length > 0 ? ahead : members).map(({ host }) => host));
  return awaitVersion(
    self.host,
    `${self.host} goes to etcd 3.${minor} once etcd has set the version of the data on ${hosts} back to that`,
    allAnswer ? BY_ITSELF : SET_SOON,
  );
}

/**
 * Moves old entries that the new etcd cannot read out of the way. A start replays only the entries since the last raft
 * snapshot. etcd takes one every `snapshot-count` entries and cannot be asked to, so this commits empty entries until
 * it has. That interrupts nothing, and helps all members.
 */
async function passOldEntries(
  self: Endpoint,
  version: string,
  { etcd, own, notes, stillOpen }: StepContext,
): Promise<Attempt> {
  const { host } = self;
  const index = await own.unreplayableEntry(version);
  if (index === undefined) return DONE;
  const firstFound = notes.get('unreplayable') ?? index;
  notes.set('unreplayable', firstFound);
  if (index > firstFound) {
    const message = `etcd on ${host} goes on logging requests of the v2 API, which etcd ${version} cannot read`;
    return { state: 'blocked', reason: { code: 'v2-data', host, message, hint: V2_DATA_HINT } };
  }
  for (let sent = 0; sent < FILL_ENTRIES && stillOpen(); sent += FILL_WIDTH)
    await Promise.all(Array.from({ length: FILL_WIDTH }, () => etcd.flush(self)));
  const message = `the raft log on ${host} has old entries that etcd ${version} cannot read, so its agent adds empty ones until etcd takes a raft snapshot`;
  return { state: 'waiting', reason: inProgress('raft-snapshot-pending', host, message) };
}

/**
 * Prepares a running member for the version of etcd that its restart will start, and is `done` once it may be stopped.
 * A member that does not answer may be stopped at once, since a restart may be what fixes it.
 */
export async function prepareForVersion(
  self: Endpoint,
  version: string,
  context: StepContext,
): Promise<Attempt> {
  const running = await orError(context.etcd.versions(self));
  if (running instanceof EtcdError) return DONE;
  const minor = minorVersion(version);
  if (minor < running.server) return lowerClusterVersion(self, minor, context);
  if (await wouldMixAuth(self, version, context)) return authOn(self.host, version, context.assignment);
  const behind = dataMinors(running).find((it) => it < minor - 1);
  if (behind === undefined) return passOldEntries(self, version, context);
  const message = `${self.host} goes to etcd ${version} once etcd has raised the cluster's version from 3.${behind} to 3.${minor - 1}`;
  return awaitVersion(self.host, message);
}

export const executeCancelDowngrade: Execute<'cancel-downgrade'> = async (action, { etcd, own }) => {
  const self = own.endpoint();
  if (!self) return waitForOwnEtcd(action, own);
  await etcd.cancelDowngrade(self);
  await own.probeStatus();
  return DONE;
};
