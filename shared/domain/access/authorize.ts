import type { Caller, Role } from '../../contracts/access.ts';
import type { Reason } from '../../contracts/errors.ts';
import { type GrantLimits, hasLimits } from '../../contracts/grant-limits.ts';
import { Name } from '../../contracts/names.ts';
import { quote } from '../../contracts/parse.ts';
import { STREAM } from '../../contracts/subjects.ts';
import { forbidden } from '../../reasons/rights.ts';
import type { Cluster } from '../model/state.ts';
import { APP_VERBS, type CommandRequest, checkCommandBody } from './command-rights.ts';
import {
  endsWithin,
  hasClustersWithin,
  isConfined,
  isInScope,
  parseEventCluster,
  type Reader,
} from './scope.ts';
import { isRestoring } from './seeds.ts';

/** Something that a caller wants to do. */
export type AccessRequest =
  /** To send on a public subject. The bus adapter asks this of every message. */
  | { kind: 'subject'; subject: string }
  /** To run a parsed command on a cluster, whose subject has been allowed. */
  | ({ kind: 'command' } & CommandRequest)
  /** To call `$JS.API.<call>`. */
  | { kind: 'jetstream'; call: string }
  /** To receive the event or the published refusal that has this subject. */
  | { kind: 'event'; subject: string }
  /** To call an HTTP route that is not public. `cluster` is the name in its path. */
  | { kind: 'route'; route: string; cluster?: string | undefined }
  | { kind: 'past-view' }
  /** To read a stored snapshot, once the subject has been allowed. */
  | { kind: 'snapshot'; name: string; id: string; cluster: Cluster | undefined }
  /** To list one cluster's set-aside data, once the subject has been allowed. */
  | { kind: 'set-aside'; cluster: string }
  /** To make, fetch, rotate, readmit or revoke this grant. */
  | { kind: 'grant'; grant: { name: string; role: Role } & GrantLimits };

const READERS: Role[] = ['operator', 'viewer'];

/** The roles that may call each HTTP route. A route that is missing here is refused to everybody with a grant. */
const ROUTES: Partial<Record<string, Role[]>> = {
  '/v1/clusters': READERS,
  '/v1/clusters/:name': [...READERS, 'app'],
  '/v1/clusters/:name/health': READERS,
  '/v1/clusters/:name/events': READERS,
  '/v1/clusters/:name/events/stream': READERS,
  '/v1/hosts': READERS,
  '/v1/operations/:id': READERS,
  '/v1/events': READERS,
  '/v1/events/stream': READERS,
  '/v1/views/stream': READERS,
  '/v1/session': READERS,
  '/metrics': READERS,
};

const isReader = ({ role }: Caller): boolean => READERS.includes(role);

/** A confined caller gets no consumer, because JetStream delivers entries as they are, and one may name another cluster. */
export const mayConsume = (caller: Caller): boolean => isReader(caller) && !isConfined(caller);

/** Reads a name as the services do. A text that is no name is among no confined caller's clusters. */
function isOwnCluster(caller: Caller, text: string): boolean {
  if (!isConfined(caller)) return true;
  const name = Name.safeParse(text).data;
  return name !== undefined && isInScope(caller, name);
}

/** Whether a subject carries the events of one of this host's members. */
function isHostsMemberSubject(host: string, subject: string): boolean {
  const tokens = subject.split('.');
  return subject.startsWith('quorate.evt.member.') && tokens.length === 6 && tokens[4] === host;
}

function mayQuery(caller: Caller, kind: string, rest: string[]): boolean {
  if (caller.role === 'host') return kind === 'wait';
  if (caller.role === 'app' && kind !== 'cluster') return false;
  // The answers to these are reduced to the caller's clusters.
  const isFiltered =
    ['clusters', 'hosts', 'operation', 'exposures'].includes(kind) ||
    (kind === 'events' && rest.length === 0);
  if (isFiltered || !isConfined(caller)) return true;
  return ['cluster', 'wait', 'events'].includes(kind) && isOwnCluster(caller, rest.join('.'));
}

function maySend(caller: Caller, subject: string): boolean {
  const { role, name } = caller;
  const [, area, first = '', ...rest] = subject.split('.');
  const runsHosts = role === 'operator' && !isConfined(caller);
  const isJoin = area === 'access' && rest.at(-1) === 'join';
  if (role === 'token' && area !== 'js') return isJoin;
  switch (area) {
    case 'cmd': {
      const hasVerb = role === 'operator' || (role === 'app' && APP_VERBS.includes(rest.at(-1) ?? ''));
      return hasVerb && isOwnCluster(caller, [first, ...rest.slice(0, -1)].join('.'));
    }
    case 'host':
      return runsHosts;
    case 'access':
      return role === 'operator' && !isJoin;
    case 'secret':
      return rest.length === 0 && (first === 'renew' || (role === 'operator' && !hasLimits(caller)));
    case 'query':
      return mayQuery(caller, first, rest);
    case 'snapshot': {
      const verb = rest.join('.');
      // The server answers on a `scratch` subject only to the host that it has asked to verify a snapshot.
      const hasVerb = {
        operator: true,
        viewer: verb === 'list' || verb === 'ranges',
        host: verb === 'read' || rest[0] === 'scratch',
        app: false,
        token: false,
      }[role];
      return hasVerb && isOwnCluster(caller, first);
    }
    case 'logs':
      return isReader(caller) && isOwnCluster(caller, first);
    case 'set-aside': {
      const [verb, ...cluster] = rest;
      // A list is reduced to the caller's clusters.
      if (verb === 'list') return isReader(caller);
      return role === 'operator' && isOwnCluster(caller, cluster.join('.'));
    }
    case 'evt':
      return role === 'host' && isHostsMemberSubject(name, subject) && rest.at(-1) !== 'removed';
    case 'agent':
      if (role === 'host') return first === name && rest.length === 1;
      return runsHosts && rest.join('.') === 'any.check-up';
    case 'consume':
      return mayConsume(caller);
    // The gateway asks about each call to JetStream, and refuses in JetStream's own format.
    case 'js':
      return true;
    default:
      return false;
  }
}

const STREAM_CALL = new RegExp(`^(INFO|STREAM\\.NAMES|STREAM\\.INFO\\.${STREAM})$`);

const CONSUMER_CALL = new RegExp(
  `^CONSUMER\\.(CREATE\\.${STREAM}(\\..+)?|(DURABLE\\.CREATE|INFO|DELETE)\\.${STREAM}\\.[^.]+|(NAMES|LIST)\\.${STREAM})$`,
);

function mayCall(caller: Caller, call: string): boolean {
  if (call === `STREAM.MSG.GET.${STREAM}`) return isReader(caller) || caller.role === 'host';
  return STREAM_CALL.test(call) ? isReader(caller) : CONSUMER_CALL.test(call) && mayConsume(caller);
}

function mayReceive(caller: Caller, subject: string): boolean {
  if (caller.role === 'host') return isHostsMemberSubject(caller.name, subject);
  return isReader(caller) && isOwnCluster(caller, parseEventCluster(subject) ?? '');
}

/** A host's grant never expires and serves any cluster, so only an operator without limits may touch one, or a token. */
const mayManage = (caller: Caller, grant: { role: Role } & GrantLimits): boolean =>
  caller.role === 'operator' &&
  (!['host', 'token'].includes(grant.role) || !hasLimits(caller)) &&
  hasClustersWithin(caller, grant) &&
  endsWithin(caller, grant);

/**
 * Returns why a caller may not do something, or undefined if it may. Every check of rights goes through here, and
 * whatever is not allowed is forbidden. No refusal depends on whether another cluster exists.
 */
export function authorize(caller: Reader, request: AccessRequest): Reason | undefined {
  if (!caller) return undefined;
  const unless = (allowed: boolean, what: () => string) => (allowed ? undefined : forbidden(caller, what()));
  switch (request.kind) {
    case 'subject':
      return unless(maySend(caller, request.subject), () => `send on ${quote(request.subject)}`);
    case 'command':
      return checkCommandBody(caller, request);
    case 'jetstream':
      return unless(mayCall(caller, request.call), () => `call ${quote(`$JS.API.${request.call}`)}`);
    case 'event':
      return unless(mayReceive(caller, request.subject), () => 'read this event');
    case 'route': {
      const { route, cluster } = request;
      const hasRoute = ROUTES[route]?.includes(caller.role) ?? false;
      const allowed = hasRoute && (cluster === undefined || isOwnCluster(caller, cluster));
      return unless(allowed, () => `read ${quote(route.replace(':name', () => cluster ?? ''))}`);
    }
    case 'past-view':
      return unless(isReader(caller), () => 'read the past of a cluster');
    case 'snapshot': {
      const { name, id, cluster } = request;
      if (caller.role !== 'host')
        return unless(
          caller.role === 'operator' && isInScope(caller, name),
          () => `read snapshots of ${name}`,
        );
      const what = `read snapshot ${id} of ${name}, which it is not restoring`;
      return unless(isRestoring(caller.name, cluster, id), () => what);
    }
    case 'set-aside':
      return unless(
        isReader(caller) && isInScope(caller, request.cluster),
        () => `list the set-aside data of ${request.cluster}`,
      );
    case 'grant': {
      const { grant } = request;
      const what =
        grant.role === 'token' ? 'join tokens' : `this access of ${grant.name}, which goes beyond its own`;
      return unless(mayManage(caller, grant), () => `manage ${what}`);
    }
  }
}
