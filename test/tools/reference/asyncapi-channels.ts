import { z } from 'zod';
import {
  AccessChanged,
  AccessCommands,
  AccessEvent,
  Grant,
  ReadmitCommand,
  Readmitted,
} from '../../../shared/contracts/access.ts';
import {
  Accepted,
  ClusterCommands,
  type ClusterVerb,
  HostCommands,
  type HostVerb,
} from '../../../shared/contracts/commands.ts';
import { Reason, Refused } from '../../../shared/contracts/errors.ts';
import { Decision, HostEvent, MemberEvent } from '../../../shared/contracts/events.ts';
import {
  ClusterQuery,
  ListQuery,
  PastClusterView,
  ViewQuery,
  WaitQuery,
} from '../../../shared/contracts/queries.ts';
import { STREAM, subjects } from '../../../shared/contracts/subjects.ts';
import {
  CHUNK_MARK,
  Done,
  Listed,
  ListRequest,
  ReadRequest,
  TRANSFER,
  UploadBegun,
  UploadEnded,
  UploadRequest,
} from '../../../shared/contracts/transfer.ts';
import { ClusterView, HostView, OperationView } from '../../../shared/contracts/views.ts';

/** A JSON message's schema, or for raw bytes what they are. */
export type Payload = z.ZodType | string;

/** A public subject. With a `reply`, Quorate answers requests on it, or refuses them; without, it publishes there. */
export interface Channel {
  id: string;
  address: string;
  summary: string;
  message: Payload;
  reply?: Payload;
}

const answer = (data: z.ZodType) => z.object({ ok: z.literal(true), data, digest: z.string().optional() });
const page = (view: z.ZodType) =>
  answer(z.array(view)).extend({ next: z.string().optional(), warnings: z.array(Reason).optional() });

const CLUSTER_VERBS: Record<ClusterVerb, string> = {
  form: 'Form a cluster',
  add: 'Add members',
  remove: 'Remove members',
  replace: 'Move a member to another host, or rebuild it on its own',
  members: 'Set the whole wanted membership in one decision',
  pause: 'Start no new step',
  resume: 'Go on after a pause',
  adopt: 'Take a cluster back from the hosts that run it',
  destroy: 'Stop every member and set its data aside',
  restart: 'Restart the members one at a time, with changed settings if any',
  upgrade: 'Move the members to a newer version of etcd, one at a time',
  downgrade: 'Move the members to an older version of etcd, one at a time',
  defrag: 'Defragment the members one at a time',
  'snapshot-save': 'Take a snapshot now',
  'snapshot-schedule': 'Change how often snapshots are taken, and how many are kept',
  restore: 'Put a stored snapshot in the place of the cluster’s data',
  recover: 'Rebuild a cluster that has lost its quorum from a survivor',
  cancel: 'Call off a rollout, a snapshot or a restore',
  export: 'Get all that it takes to run the cluster without Quorate',
  release: 'Stop managing the cluster, and leave it running',
  'cert-issue': 'Sign a client’s certificate',
  'cert-forget': 'Stop tracking a client’s certificate',
  'login-set': 'Give Quorate a login to etcd’s own auth, or replace it',
  'login-remove': 'Forget that login',
};

const HOST_VERBS: Record<HostVerb, string> = {
  drain: 'Take a host out of service',
  undrain: 'Put a host back in service',
  forget: 'Drop a host that has no members',
};

const ACCESS_VERBS: Record<keyof typeof AccessCommands, string> = {
  grant: 'Grant access under a name, and get its credentials',
  revoke: 'End the access of a name',
};

const commands = <V extends string>(
  prefix: string,
  bodies: Record<V, z.ZodType>,
  summaries: Record<V, string>,
  addressOf: (verb: string) => string,
  reply: z.ZodType,
): Channel[] =>
  (Object.keys(bodies) as V[]).map((verb) => ({
    id: `${prefix}-${verb}`,
    address: addressOf(verb),
    summary: summaries[verb],
    message: bodies[verb],
    reply,
  }));

const request = (
  id: string,
  address: string,
  summary: string,
  message: Payload,
  reply: Payload,
): Channel => ({ id, address, summary, message, reply });

const stored = (id: string, address: string, summary: string, message: Payload): Channel => ({
  id: `event-${id}`,
  address,
  summary: `${summary}. Kept in the JetStream stream ${STREAM}.`,
  message,
});

const CHUNK = `${TRANSFER.chunkBytes} bytes of the file. The last chunk is shorter, if need be empty.`;
const part = (name: string) => `${subjects.snapshotParts('{cluster}', '{keeper}', '{upload}')}.${name}`;

export const CHANNELS: Record<string, Channel[]> = {
  commands: [
    ...commands(
      'cluster',
      ClusterCommands,
      CLUSTER_VERBS,
      (verb) => subjects.command('{cluster}', verb),
      Accepted,
    ),
    ...commands('host', HostCommands, HOST_VERBS, (verb) => subjects.hostCommand('{host}', verb), Accepted),
    {
      id: 'refused',
      address: subjects.refused('{cluster}'),
      summary: 'Each refusal of a command on the cluster. Not stored.',
      message: Refused.extend({ subject: z.string() }),
    },
  ],
  queries: [
    request(
      'query-cluster',
      subjects.queryCluster('{cluster}'),
      'A cluster, now or in the past',
      ClusterQuery,
      answer(z.union([ClusterView, PastClusterView])),
    ),
    request('query-clusters', subjects.queryClusters, 'All clusters', ListQuery, page(ClusterView)),
    request('query-hosts', subjects.queryHosts, 'All hosts', ListQuery, page(HostView)),
    request(
      'query-operation',
      subjects.queryOperation('{operation}'),
      'An operation',
      ViewQuery,
      answer(OperationView),
    ),
    request(
      'query-wait',
      subjects.queryWait('{cluster}'),
      'The cluster, once etcd confirms that all the conditions hold',
      WaitQuery,
      answer(ClusterView),
    ),
  ],
  events: [
    stored(
      'member',
      subjects.memberEvent('{cluster}', '{host}', '*').replace('*', '{stage}'),
      'A member reached a stage',
      MemberEvent,
    ),
    stored('decision', subjects.decision('{cluster}'), 'The controller decided something', Decision),
    stored(
      'host',
      subjects.hostEvent('{host}'),
      'A host registered, or was drained, undrained or forgotten',
      HostEvent,
    ),
    stored('access', subjects.accessEvent('{name}'), 'Access was granted or revoked', AccessEvent),
  ],
  access: [
    ...commands(
      'access',
      AccessCommands,
      ACCESS_VERBS,
      (verb) => subjects.access('{name}', verb),
      AccessChanged,
    ),
    request('access-list', subjects.accessList, 'All grants', z.object({}), answer(z.array(Grant))),
    request(
      'access-readmit',
      subjects.accessReadmit,
      'Let names that are held in again',
      ReadmitCommand,
      Readmitted,
    ),
  ],
  snapshots: [
    request(
      'snapshot-list',
      subjects.snapshotRequest('{cluster}', 'list'),
      'Stored snapshots, newest first, a page at a time',
      ListRequest,
      Listed,
    ),
    request(
      'snapshot-read',
      subjects.snapshotRequest('{cluster}', 'read'),
      'One chunk of a snapshot',
      ReadRequest,
      `The byte ${CHUNK_MARK}, then ${CHUNK}`,
    ),
    request(
      'snapshot-upload',
      subjects.snapshotRequest('{cluster}', 'upload'),
      'Begin an upload. The reply has the subject under which its parts go.',
      UploadRequest,
      UploadBegun,
    ),
    request('snapshot-upload-chunk', part('{chunk}'), 'One chunk of an upload', CHUNK, Done),
    request(
      'snapshot-upload-end',
      part('end'),
      'Have the upload verified and stored',
      z.object({}),
      UploadEnded,
    ),
  ],
};
