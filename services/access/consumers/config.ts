// Translates a consumer's configuration between what a caller sends or sees, and what JetStream stores.

import * as z from 'zod';
import { CALLERS_INBOX } from '../../../shared/bus/nats/callers.ts';
import type { Caller } from '../../../shared/contracts/access.ts';
import { refuse } from '../../../shared/contracts/errors.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { type Parsed, parseBody, parseValue, quote } from '../../../shared/contracts/parse.ts';
import { STREAM, subjects } from '../../../shared/contracts/subjects.ts';
import { forbidden } from '../../../shared/reasons/rights.ts';
import { shownName, storedName } from './names.ts';

/** An abandoned ephemeral consumer is deleted after this long at most. Standard NATS clients ask for the same time. */
const IDLE_NANOS = 5 * 60 * 1e9;
/** A shorter wait for an acknowledgement would keep nats-server busy with redeliveries. */
const MIN_ACK_WAIT_NANOS = 100 * 1e6;

/** Clients send null, an empty text or zero for a field that is not set. */
const optional = <S extends z.ZodType>(schema: S) => z.preprocess((it) => it || undefined, schema.optional());
const Whole = optional(z.number().nonnegative());
const Text = optional(z.string());
const Flag = optional(z.boolean());
const AckWait = z.number().min(MIN_ACK_WAIT_NANOS, 'it must be at least 100 ms');
const ConsumerName = z
  .string()
  .regex(
    /^[^\s.*>/\\\p{C}]{1,128}$/u,
    'a name has up to 128 characters, and none of ". * > / \\" or a space',
  );

// A request is rebuilt from the fields named here, never forwarded as it is. JetStream ignores the case of field names,
// so a search for "deliver_subject" in the caller's text would miss "Deliver_Subject".
const CreateRequest = z.object({
  stream_name: z.literal(STREAM),
  action: optional(z.enum(['create', 'update'])),
  config: z.object({
    name: Text,
    durable_name: Text,
    description: Text,
    metadata: optional(z.record(z.string(), z.string())),
    deliver_policy: Text,
    opt_start_seq: Whole,
    opt_start_time: Text,
    filter_subject: Text,
    filter_subjects: optional(z.array(z.string())),
    replay_policy: Text,
    headers_only: Flag,
    inactive_threshold: Whole,
    ack_policy: z.enum(['none', 'all', 'explicit']).default('none'),
    ack_wait: optional(AckWait),
    backoff: optional(z.array(AckWait)),
    max_deliver: optional(z.int()),
    max_ack_pending: optional(z.int()),
    max_batch: Whole,
    max_bytes: Whole,
    max_expires: Whole,
    deliver_subject: Text,
    deliver_group: Text,
    flow_control: Flag,
    idle_heartbeat: Whole,
    rate_limit_bps: Whole,
  }),
});
export type CreateRequest = z.output<typeof CreateRequest> & { config: { name: string } };

const capPending = (wanted: number | undefined) =>
  wanted && (wanted < 0 ? LIMITS.pendingAcks : Math.min(wanted, LIMITS.pendingAcks));

/**
 * Returns the request that creates a caller's consumer. `named` is the name in the call's subject, and `newName` is for
 * a consumer that has none at all.
 */
export function buildCreateRequest(
  caller: Caller,
  body: string,
  named: string | undefined,
  newName: string,
): Parsed<CreateRequest> {
  const parsed = parseBody(CreateRequest, body);
  if (!parsed.ok) return parsed;
  const { config } = parsed.value;
  const { deliver_subject: inbox, durable_name: durable } = config;
  if (inbox !== undefined && !CALLERS_INBOX.test(inbox))
    return refuse(
      forbidden(
        caller,
        `have events delivered to ${quote(inbox)}, only to a subject under "_INBOX." with no wildcard`,
      ),
    );
  const given = parseValue(ConsumerName, durable ?? config.name ?? named ?? newName, 'name');
  if (!given.ok) return given;
  const name = storedName(caller.name, given.value);
  const lifetime = durable
    ? { durable_name: name }
    : {
        inactive_threshold: Math.min(config.inactive_threshold ?? IDLE_NANOS, IDLE_NANOS),
        mem_storage: true,
        num_replicas: 1,
      };
  const delivery = inbox
    ? { deliver_subject: subjects.toInbox(caller.name, inbox) }
    : { max_waiting: LIMITS.waitingPulls };
  const limits = { max_ack_pending: capPending(config.max_ack_pending) };
  return {
    ok: true,
    value: { ...parsed.value, config: { ...config, name, ...lifetime, ...delivery, ...limits } },
  };
}

export const ConsumerInfo = z.looseObject({
  name: z.string(),
  config: z.looseObject({ durable_name: z.string().optional(), deliver_subject: z.string().optional() }),
});

/**
 * Returns JetStream's answer about a consumer as its owner sees it. An ephemeral consumer keeps its stored name, with
 * which a client can also pull on a bus whose accounts were written by release 0.1.0.
 */
export function showConsumer(owner: string, answer: unknown): unknown {
  const info = ConsumerInfo.safeParse(answer).data;
  if (!info) return answer;
  const { durable_name: durable, deliver_subject: target } = info.config;
  const name = durable ? shownName(info.name) : info.name;
  const inbox = target?.slice(subjects.toInbox(owner, '').length);
  return {
    ...info,
    name,
    config: { ...info.config, name, durable_name: durable && name, deliver_subject: inbox },
  };
}
