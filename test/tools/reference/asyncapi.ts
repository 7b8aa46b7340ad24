import type { z } from 'zod';
import { AccessChanged, Grant } from '../../../shared/contracts/access.ts';
import { TrackedCertificate } from '../../../shared/contracts/certificates.ts';
import { Accepted } from '../../../shared/contracts/commands.ts';
import { Reason, Refused } from '../../../shared/contracts/errors.ts';
import { ClusterEvent, ClusterSpec, Health, Stage } from '../../../shared/contracts/events.ts';
import { EtcdId, Id, StoredName } from '../../../shared/contracts/names.ts';
import { PastClusterView, ViewQuery } from '../../../shared/contracts/queries.ts';
import { Schedule, Seed, Snapshot } from '../../../shared/contracts/snapshots.ts';
import { Goal, Step } from '../../../shared/contracts/steps.ts';
import {
  ClusterView,
  HostView,
  MemberView,
  Milestone,
  OperationSummary,
  OperationView,
} from '../../../shared/contracts/views.ts';
import { CHANNELS, type Channel, type Payload } from './asyncapi-channels.ts';
import { jsonSchemasOf } from './json-schema.ts';

/** Those that several messages have, under the names that generated code should use. */
export const SHARED: Record<string, z.ZodType> = {
  ...{ Id, EtcdId, StoredName, Stage, Health, Schedule, Seed, Milestone, TrackedCertificate, ClusterEvent },
  ...{ Reason, Refused, Accepted, AccessChanged, Grant, Snapshot, ClusterSpec, Goal, Step, ViewQuery },
  ...{ ClusterView, PastClusterView, MemberView, OperationSummary, OperationView, HostView },
};

const PARAMETERS = {
  cluster: { description: 'A cluster’s name' },
  host: { description: 'A host’s name' },
  name: { description: 'The name under which access is granted' },
  stage: { description: 'The stage that the member has reached', enum: Stage.options },
  operation: { description: 'An operation’s id' },
  keeper: { description: 'The server that has begun the upload' },
  upload: { description: 'The upload’s id' },
  chunk: { description: 'The chunk’s number, from 0' },
};

const ref = (...path: string[]) => ({ $ref: `#/${path.join('/')}` });
const pascal = (id: string) => id.replace(/(?:^|-)(.)/g, (_, letter: string) => letter.toUpperCase());

/** Quorate's public subjects as an AsyncAPI document. As AsyncAPI has it, `receive` and `send` are what Quorate does. */
export function asyncApi(version: string): object {
  const schemas = new Map(Object.entries(SHARED).map(([name, schema]) => [schema, name]));
  const messages: Record<string, object> = {};
  const channels: Record<string, object> = {};
  const operations: Record<string, object> = {};

  /** Returns the name under which the message is filed. */
  function file(payload: Payload, proposed: string): string {
    if (typeof payload === 'string') {
      const bytes = { type: 'string', format: 'binary' };
      messages[proposed] = { contentType: 'application/octet-stream', description: payload, payload: bytes };
      return proposed;
    }
    const name = schemas.get(payload) ?? proposed;
    schemas.set(payload, name);
    messages[name] = { payload: ref('components', 'schemas', name) };
    return name;
  }

  /** Returns how an operation refers to the channel. A null address is the inbox that a request names. */
  function open(id: string, address: string | null, names: string[]) {
    const parameters = [...(address ?? '').matchAll(/\{(\w+)\}/g)].map(([, name = '']) => name);
    const refsTo = (kind: string, all: string[]) =>
      Object.fromEntries(all.map((it) => [it, ref('components', kind, it)]));
    channels[id] = {
      address,
      ...(parameters.length > 0 && { parameters: refsTo('parameters', parameters) }),
      messages: refsTo('messages', names),
    };
    return {
      channel: ref('channels', id),
      messages: names.map((name) => ref('channels', id, 'messages', name)),
    };
  }

  function describe({ id, address, summary, message, reply }: Channel, tag: string): void {
    const name = pascal(id);
    operations[id] = {
      action: reply ? 'receive' : 'send',
      summary,
      tags: [{ name: tag }],
      ...open(id, address, [file(message, reply ? `${name}Request` : `${name}Message`)]),
      ...(reply && {
        reply: open(`${id}-reply`, null, [file(reply, `${name}Reply`), file(Refused, 'Refused')]),
      }),
    };
  }

  for (const [tag, group] of Object.entries(CHANNELS)) for (const channel of group) describe(channel, tag);
  const named = Object.fromEntries([...schemas].map(([schema, name]) => [name, schema]));
  return {
    asyncapi: '3.0.0',
    info: {
      title: 'Quorate',
      version,
      description:
        'The public NATS subjects of Quorate, which forms and runs etcd clusters. An empty body counts as {}. Later versions add fields, types of event, and values to any enum: ignore those that you do not know. docs/nats.md says what each field means.',
    },
    defaultContentType: 'application/json',
    servers: {
      bus: { host: '{address}', protocol: 'nats', variables: { address: { default: '127.0.0.1:4222' } } },
    },
    channels,
    operations,
    components: { parameters: PARAMETERS, messages, schemas: jsonSchemasOf(named, '#/components/schemas/') },
  };
}
