import { z } from 'zod';
import {
  AccessChanged,
  AccessCommands,
  AccessEvent,
  Grant,
  ReadmitCommand,
  Readmitted,
} from '../../../shared/contracts/access.ts';
import { AuditEvent } from '../../../shared/contracts/audit.ts';
import { Accepted } from '../../../shared/contracts/commands.ts';
import { Reason, Refused } from '../../../shared/contracts/errors.ts';
import { LogPage, LogRequest } from '../../../shared/contracts/etcd-log.ts';
import { Decision, HostEvent, MemberEvent } from '../../../shared/contracts/events.ts';
import { TokenCommand, TokenMade } from '../../../shared/contracts/join.ts';
import {
  ClusterQuery,
  EventPageShape,
  EventsQuery,
  ListQuery,
  PastClusterView,
  ViewQuery,
  WaitQuery,
} from '../../../shared/contracts/queries.ts';
import {
  Renewed,
  RenewRequest,
  RotateSecretCommand,
  SecretStatus,
} from '../../../shared/contracts/secret-rotation.ts';
import {
  SetAsideDeleted,
  SetAsideDeleteRequest,
  SetAsideListRequest,
  SetAsidePage,
} from '../../../shared/contracts/set-aside.ts';
import { STREAM, subjects } from '../../../shared/contracts/subjects.ts';
import {
  BuildRequest,
  CHUNK_MARK,
  DeleteRequest,
  Done,
  Listed,
  ListRequest,
  RangesAnswer,
  RangesRequest,
  ReadRequest,
  SnapshotAnswer,
  TRANSFER,
  UploadBegun,
  UploadEnded,
  UploadRequest,
  VerifyRequest,
} from '../../../shared/contracts/transfer.ts';
import { ClusterView, Exposure, HostView, OperationView } from '../../../shared/contracts/views.ts';
import type { CommandDefinition } from '../../../shared/operations/command-definition.ts';
import { CLUSTER_COMMANDS, HOST_COMMANDS } from '../../../shared/operations/index.ts';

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

const ACCESS_COMMANDS = {
  grant: { summary: 'Grant access under a name, and get its credentials', body: AccessCommands.grant },
  revoke: { summary: 'End the access of a name', body: AccessCommands.revoke },
};

const commands = (
  prefix: string,
  definitions: Record<string, CommandDefinition>,
  addressOf: (verb: string) => string,
  reply: z.ZodType,
): Channel[] =>
  Object.entries(definitions).map(([verb, { summary, body }]) => ({
    id: `${prefix}-${verb}`,
    address: addressOf(verb),
    summary,
    message: body,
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
      CLUSTER_COMMANDS,

      (verb) => subjects.command('{cluster}', verb),
      Accepted,
    ),
    ...commands('host', HOST_COMMANDS, (verb) => subjects.hostCommand('{host}', verb), Accepted),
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
      'query-exposures',
      subjects.queryExposures,
      'What revoked callers have left behind',
      ViewQuery,
      answer(z.array(Exposure)),
    ),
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
    request(
      'query-events',
      subjects.queryEvents,
      'A page of the events that the caller may read',
      EventsQuery,
      answer(EventPageShape),
    ),
    request(
      'query-cluster-events',
      subjects.queryClusterEvents('{cluster}'),
      'A page of a cluster’s events',
      EventsQuery,
      answer(EventPageShape),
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
    stored('audit', subjects.auditEvent('{name}'), 'Somebody was given something secret', AuditEvent),
  ],
  access: [
    ...commands('access', ACCESS_COMMANDS, (verb) => subjects.access('{name}', verb), AccessChanged),
    request('access-list', subjects.accessList, 'All grants', z.object({}), answer(z.array(Grant))),
    request(
      'access-token',
      subjects.accessToken,
      'Make a token with which hosts join',
      TokenCommand,
      TokenMade,
    ),
    request(
      'access-readmit',
      subjects.accessReadmit,
      'Let names that are held in again',
      ReadmitCommand,
      Readmitted,
    ),
    request(
      'secret-rotate',
      subjects.secret('rotate'),
      "Rotate the server's secret",
      RotateSecretCommand,
      SecretStatus,
    ),
    request(
      'secret-status',
      subjects.secret('status'),
      'The latest rotation of the secret',
      z.object({}),
      SecretStatus,
    ),
    request(
      'secret-cancel',
      subjects.secret('cancel'),
      'Call off a rotation of the secret',
      z.object({}),
      SecretStatus,
    ),
    request(
      'secret-renew',
      subjects.secret('renew'),
      "Fetch or confirm the caller's new credentials",
      RenewRequest,
      Renewed,
    ),
  ],
  files: [
    request(
      'logs',
      subjects.logs('{cluster}', '{host}'),
      "A page of the log of a member's etcd",
      LogRequest,
      LogPage,
    ),
    request(
      'set-aside-list',
      subjects.setAsideList('{host}'),
      "A host's set-aside folders, a page at a time",
      SetAsideListRequest,
      SetAsidePage,
    ),
    request(
      'set-aside-delete',
      subjects.setAsideDelete('{host}', '{cluster}'),
      'Delete one set-aside folder',
      SetAsideDeleteRequest,
      SetAsideDeleted,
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
      'snapshot-ranges',
      subjects.snapshotRequest('{cluster}', 'ranges'),
      'The ranges that can be restored, newest first',
      RangesRequest,
      RangesAnswer,
    ),
    request(
      'snapshot-build',
      subjects.snapshotRequest('{cluster}', 'build'),
      'Store a snapshot of a point in time',
      BuildRequest,
      SnapshotAnswer,
    ),
    request(
      'snapshot-verify',
      subjects.snapshotRequest('{cluster}', 'verify'),
      'Restore a snapshot into a scratch etcd',
      VerifyRequest,
      SnapshotAnswer,
    ),
    request(
      'snapshot-delete',
      subjects.snapshotRequest('{cluster}', 'delete'),
      'Delete a snapshot',
      DeleteRequest,
      SnapshotAnswer,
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
