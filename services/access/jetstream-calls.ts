// The fields that each call to the JetStream API may have at the gateway.

import * as z from 'zod';
import type { Caller } from '../../shared/contracts/access.ts';
import { refuse } from '../../shared/contracts/errors.ts';
import { LIMITS } from '../../shared/contracts/limits.ts';
import { type Parsed, parseBody } from '../../shared/contracts/parse.ts';
import { STREAM } from '../../shared/contracts/subjects.ts';
import { authorize } from '../../shared/domain/access/authorize.ts';
import { isConfined } from '../../shared/domain/access/scope.ts';
import { forbidden } from '../../shared/reasons/rights.ts';

/** An abandoned consumer is deleted after this long at most. Standard NATS clients ask for the same time. */
const IDLE_NANOS = 5 * 60 * 1e9;

const Whole = z.number().nonnegative().optional();
const Text = z.string().optional();
const Absent = z.literal('').nullish();

// A request is rebuilt from the fields named here, never forwarded as it is. JetStream ignores the case of field names,
// so a search for "deliver_subject" in the caller's text would miss "Deliver_Subject".
const ConsumerRequest = z.object({
  stream_name: z.literal(STREAM),
  config: z
    .object({
      name: Text,
      deliver_policy: Text,
      opt_start_seq: Whole,
      opt_start_time: Text,
      filter_subject: Text,
      filter_subjects: z.array(z.string()).optional(),
      replay_policy: Text,
      headers_only: z.boolean().optional(),
      inactive_threshold: Whole,
      ack_policy: z.literal('none').default('none'),
      deliver_subject: Absent,
      durable_name: Absent,
    })
    .transform(({ deliver_subject: _, durable_name: __, inactive_threshold, ...config }) => ({
      ...config,
      inactive_threshold: Math.min(inactive_threshold || IDLE_NANOS, IDLE_NANOS),
      max_waiting: LIMITS.waitingPulls,
      mem_storage: true,
      num_replicas: 1,
    })),
});

const GetRequest = z.object({ seq: Whole, last_by_subj: Text, next_by_subj: Text });
const Nothing = z.object({});

const StreamInfoRequest = z.object({ subjects_filter: Text, offset: Whole });

/** Returns the fields of a call that `authorize` has allowed. A confined caller cannot list the log's subjects. */
function chooseSchema(caller: Caller, call: string): z.ZodType<object> {
  if (call.startsWith('STREAM.MSG.GET.')) return GetRequest;
  if (call.startsWith('CONSUMER.CREATE.')) return ConsumerRequest;
  if (call === 'STREAM.NAMES') return z.object({ subject: Text, offset: Whole });
  return call.startsWith('STREAM.INFO.') && !isConfined(caller) ? StreamInfoRequest : Nothing;
}

const Named = z.object({ config: z.object({ name: z.string() }) });
const Listing = z.object({ subjects_filter: z.string().min(1) });

/** Returns which consumer a validated call acts on, and how. JetStream names one that is created without a name. */
export function parseConsumerCall(
  call: string,
  body: object,
): { verb: string; name: string | undefined } | undefined {
  const [area, verb = '', , name] = call.split('.');
  return area === 'CONSUMER' ? { verb, name: name ?? Named.safeParse(body).data?.config.name } : undefined;
}

/** Whether a validated call lists the log's subjects, of which a large fleet has tens of thousands. */
export const listsSubjects = (body: object): boolean => Listing.safeParse(body).success;

/** Returns the body to send to `$JS.API.<call>` on a caller's behalf, or a refusal. */
export function validateCall(caller: Caller, call: string, body: string): Parsed<object> {
  const objection = authorize(caller, { kind: 'jetstream', call });
  if (objection) return refuse(objection);
  const schema = chooseSchema(caller, call);
  const parsed = parseBody(schema, body);
  if (parsed.ok || schema !== ConsumerRequest) return parsed;
  const what = `create this consumer, only an ephemeral pull consumer with no acks (${parsed.error.message})`;
  return refuse(forbidden(caller, what));
}
