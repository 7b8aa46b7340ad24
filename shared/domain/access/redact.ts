// A reason about one cluster can name another that shares a host. Reasons are stored in the log and published to all
// readers, so they are rewritten on their way to a confined caller. The result never depends on which clusters exist.

import type { Reason } from '../../contracts/errors.ts';
import { isConfined, isInScope, type Reader } from './scope.ts';

type Rewrite = (reason: Reason, hide: (cluster: string) => string) => Partial<Reason>;

const ASK = 'An operator without --clusters can see the details.';

/** Replaces the whole text of a reason that is about a host, and may be about any of that host's members. */
const aboutHost =
  (what: string): Rewrite =>
  ({ host }) =>
    host === undefined ? {} : { message: `the agent on ${host} ${what}`, hint: ASK };

const hideAfter =
  (words: RegExp): Rewrite =>
  ({ message }, hide) => ({ message: message.replace(words, hide) });

const REWRITES = new Map<Reason['code'], Rewrite>([
  [
    'unknown-cluster',
    ({ message }) => ({ message: message.replace(/ \((known clusters: |no cluster is known).*/s, '') }),
  ],
  ['too-many-clusters', () => ({ message: 'this control plane has as many clusters as it can hold' })],
  ['other-ports', hideAfter(/(?<=since a member of )[\w-]+/)],
  ['known-bad-release', hideAfter(/(?<=has no better for )[\w-]+/)],
  ['port-busy', hideAfter(/(?<=is also a port of )[\w-]+/)],
  ['port-forbidden', ({ hint }, hide) => ({ hint: hint.replace(/(?<=quorate restart )[\w-]+/, hide) })],
  // This quotes another reason, whose code is lost.
  ['spare-failed', ({ host }) => ({ message: `the spare ${host} cannot join`, hint: ASK })],
  ['name-taken', aboutHost('has a name that a second agent claims')],
  ['not-understood', aboutHost('does not understand all that the server sends, and needs an upgrade')],
  ['file-unreadable', aboutHost('cannot read one of its files')],
  ['etcd-dir-changed', aboutHost("does not find its members' data")],
]);

const isReason = (value: object): value is Reason =>
  ['code', 'message', 'hint'].every((key) => typeof Reflect.get(value, key) === 'string');

function rewriteAll(value: unknown, hide: (cluster: string) => string): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => rewriteAll(item, hide));
  if (isReason(value)) return { ...value, ...REWRITES.get(value.code)?.(value, hide) };
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, rewriteAll(item, hide)]));
}

/** Returns a JSON value in which no reason, at any depth, names a cluster that the reader may not know of. */
export function redact<T>(reader: Reader, value: T): T {
  if (!isConfined(reader)) return value;
  return rewriteAll(value, (cluster) => (isInScope(reader, cluster) ? cluster : 'another cluster')) as T;
}
