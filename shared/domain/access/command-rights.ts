// The part of `authorize` that looks into a command's body. It goes by fields, so that it covers any verb that has them.

import type { Caller } from '../../contracts/access.ts';
import { ROOT_USER } from '../../contracts/certificates.ts';
import type { Reason } from '../../contracts/errors.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { quote } from '../../contracts/parse.ts';
import type { Settings } from '../../contracts/settings.ts';
import { DEFAULT_SCHEDULE, ScheduleChange } from '../../contracts/snapshots.ts';
import { findFlag, stripExperimental } from '../../etcd/flag-table.ts';
import { parseGoInteger } from '../../etcd/go-values.ts';
import { forbidden } from '../../reasons/rights.ts';
import type { Cluster } from '../model/state.ts';
import { isConfined, isInScope } from './scope.ts';

/** The fields of command bodies on which rights depend. */
interface Body {
  id?: string | undefined;
  name?: string | undefined;
  transient?: boolean | undefined;
  set?: Settings | undefined;
  metricsPort?: number | undefined;
  caCert?: string | undefined;
  trustCa?: string | undefined;
  snapshots?: ScheduleChange | undefined;
  fromCluster?: string | undefined;
}

export interface CommandRequest {
  command: { verb: string; body: Body };
  /** The cluster as it is now, if it exists. */
  cluster: Cluster | undefined;
  /** With `cert-issue`: the id of the key to be certified. */
  key?: string | undefined;
  nowMs: number;
}

/** An app gets its certificate, and says that it has stored it. */
export const APP_VERBS = ['cert-issue', 'cert-confirm'];

const ASK = 'An operator without --clusters can do that for you.';

/** The shortest certificate that can be issued, and the time that may pass between the decision and the signature. */
const CERTIFICATE_MS = { shortest: 5000, signing: 1000 };

/** Returns the longest lifetime of a certificate that ends no later than the caller's grant. */
export const longestCertificateMs = (caller: Caller | undefined, nowMs: number): number =>
  caller?.expiresAt ? Date.parse(caller.expiresAt) - nowMs - CERTIFICATE_MS.signing : Infinity;

const isBetween = (least: number, most: number) => (text: string) => {
  const number = Number(parseGoInteger(text));
  return number >= least && number <= most;
};

const never = () => false;
const always = () => true;

/** The settings whose kind does not show whether they stay within the member, each with the values that do. */
const CONTAINED_VALUES = new Map<string, (value: string) => boolean>([
  // These let etcd bind another member's port, dial out, or pin the host's memory.
  ['socket-reuse-port', never],
  ['socket-reuse-address', never],
  ['enable-distributed-tracing', never],
  ['memory-mlock', never],
  // Beyond these values, etcd can fill the disk or the memory that it shares.
  ['quota-backend-bytes', isBetween(0, LIMITS.confined.quotaBytes)],
  ['max-wals', isBetween(1, LIMITS.confined.keptFiles)],
  ['max-snapshots', isBetween(1, LIMITS.confined.keptFiles)],
  ['GOGC', (value) => value !== 'off'],
  // Any other kind of token names key files.
  ['auth-token', (value) => value === 'simple'],
  ...[
    'cipher-suites',
    'cors',
    'feature-gates',
    'host-whitelist',
    'tls-max-version',
    'tls-min-version',
    'v2-deprecation',
    'GOMEMLIMIT',
    'GOMAXPROCS',
  ].map((name) => [name, always] as const),
]);

/** Whether a setting affects only its own member. A free text may be a path or an address, as may an unknown flag. */
export function staysWithinMember(name: string, value: string): boolean {
  const isContained = CONTAINED_VALUES.get(stripExperimental(name));
  if (isContained) return isContained(value);
  const flag = findFlag(name);
  return flag !== undefined && (flag.choices !== undefined || !['text', 'list'].includes(flag.kind));
}

/** Only new values count, so that a caller can repeat what an operator without limits has set. */
function checkSharedResources(
  caller: Caller,
  { command: { verb, body }, cluster }: CommandRequest,
): Reason | undefined {
  if (verb === 'import')
    return forbidden(caller, 'import a cluster, since any etcd on a shared host may be another’s', ASK);
  if (body.fromCluster !== undefined && !isInScope(caller, body.fromCluster))
    return forbidden(caller, `read snapshots of ${body.fromCluster}`, ASK);
  const spec = cluster && !cluster.destroyed ? cluster.spec : undefined;
  const reaching = Object.entries(body.set ?? {}).find(
    ([name, value]) => spec?.settings[name] !== value && !staysWithinMember(name, value),
  );
  if (reaching)
    return forbidden(caller, `set ${quote(reaching.join('='))}, which can affect a shared host`, ASK);
  if (body.metricsPort && body.metricsPort !== spec?.metricsPort)
    return forbidden(caller, 'choose a metrics port, which another member of the host may need', ASK);

  const { snapshotEveryMs, snapshotsKept } = LIMITS.confined;
  const has = spec?.snapshots ?? DEFAULT_SCHEDULE;
  const change = verb === 'snapshot-schedule' ? ScheduleChange.loose().parse(body) : body.snapshots;
  const { everyMs, keep = 0, keepDaily = 0 } = change ?? {};
  if (everyMs && everyMs < snapshotEveryMs && everyMs !== has.everyMs)
    return forbidden(caller, `take snapshots less than ${snapshotEveryMs / 60_000} minutes apart`, ASK);
  if (keep > Math.max(snapshotsKept, has.keep) || keepDaily > Math.max(snapshotsKept, has.keepDaily))
    return forbidden(caller, `keep more than ${snapshotsKept} snapshots on the server's disk`, ASK);
  return undefined;
}

function checkAppCommand(
  caller: Caller,
  { command, cluster, key, nowMs }: CommandRequest,
): Reason | undefined {
  const { name = '', transient } = command.body;
  if (!APP_VERBS.includes(command.verb)) return forbidden(caller, `send ${quote(command.verb)}`);
  if (name !== caller.name || name === ROOT_USER)
    return forbidden(caller, `get a certificate for ${quote(name)}`);
  const others = (cluster?.certificates ?? []).filter(
    (it) => it.name === name && it.key !== key && !it.transient && Date.parse(it.expiresAt) > nowMs,
  );
  if (command.verb !== 'cert-issue' || transient || others.length < LIMITS.appKeys) return undefined;
  const advice =
    'Keep the key between renewals, or have an operator run "quorate cert forget" on unused ones.';
  return forbidden(caller, `have certificates for more than ${LIMITS.appKeys} keys`, advice);
}

function checkOutlivesGrant(
  caller: Caller,
  { command: { verb, body }, nowMs }: CommandRequest,
): Reason | undefined {
  if (caller.expiresAt === undefined) return undefined;
  if (verb === 'export' || (body.caCert ?? body.trustCa) !== undefined)
    return forbidden(
      caller,
      `${verb === 'export' ? 'export CA keys' : 'add a CA'}, which would outlive its grant`,
      'Ask an operator whose grant does not expire.',
    );
  if (verb === 'cert-issue' && longestCertificateMs(caller, nowMs) < CERTIFICATE_MS.shortest)
    return forbidden(
      caller,
      `get a certificate, since its grant ends at ${caller.expiresAt}`,
      'Ask for a new grant.',
    );
  return undefined;
}

export function checkCommandBody(caller: Caller, request: CommandRequest): Reason | undefined {
  if (caller.role === 'app') return checkAppCommand(caller, request) ?? checkOutlivesGrant(caller, request);
  if (caller.role !== 'operator') return forbidden(caller, `send ${quote(request.command.verb)}`);
  const harm = isConfined(caller) ? checkSharedResources(caller, request) : undefined;
  return harm ?? checkOutlivesGrant(caller, request);
}
