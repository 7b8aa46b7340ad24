import * as z from 'zod';
import { AccessEvent, type Grant } from './access.ts';
import { AuditEvent } from './audit.ts';
import { type ClusterEvent, Decision, eventStage, HostEvent, LOG_VERSION, MemberEvent } from './events.ts';
import { fitsExceptNewValues } from './later.ts';
import { describeUnknown, placeholderGrant } from './later-grants.ts';
import { LIMITS } from './limits.ts';
import { Count, Id, StoredName, Timestamp } from './names.ts';
import { parseJson, parseValue, quote } from './parse.ts';
import { subjects } from './subjects.ts';

/** One message of the event log, as stored. */
export interface Entry {
  seq: number;
  subject: string;
  body: string;
}

/** A parsed entry. Anyone on an open bus can append to the log, so an entry may be junk. */
export type Reading =
  | { kind: 'decision'; decision: Decision }
  | { kind: 'member'; event: MemberEvent }
  | { kind: 'host'; event: HostEvent }
  | { kind: 'access'; event: AccessEvent }
  | { kind: 'audit'; event: AuditEvent }
  | { kind: 'newer'; cluster: string; incarnation: string; version: number }
  /** A host event from a later release. Without a `number`, it is not counted among the host's events. */
  | { kind: 'later-host'; host: string; type: string; number: number | undefined }
  | { kind: 'later-access'; grant: Grant }
  | { kind: 'junk'; why: string };

type Message = Decision | MemberEvent | HostEvent | AccessEvent | AuditEvent;

/** Compiling pays in a replay, which may read a million entries, and would slow every command that reads none. */
function compileOnFirstUse(schema: z.ZodType<Message>): () => z.ZodType<Message> {
  let compiled: z.ZodType<Message> | undefined;
  return () => (compiled ??= z.compile(schema));
}

/** The schema for each subject prefix. */
const MESSAGES = [
  [subjects.decision(''), compileOnFirstUse(Decision)],
  [subjects.memberEvents(''), compileOnFirstUse(MemberEvent)],
  [subjects.hostEvent(''), compileOnFirstUse(HostEvent)],
  [subjects.accessEvent(''), compileOnFirstUse(AccessEvent)],
  [subjects.auditEvent(''), compileOnFirstUse(AuditEvent)],
] as const;

const findSchema = (subject: string): z.ZodType<Message> | undefined =>
  MESSAGES.find(([prefix]) => subject.startsWith(prefix))?.[1]();

/** The fields that a message has in every version. A cluster's and a host's messages have a few more. */
const Envelope = z.object({ v: z.int().min(LOG_VERSION), id: Id, at: Timestamp, type: z.string() });
const ClusterEnvelope = Envelope.extend({ cluster: StoredName, incarnation: Id });
const HostEnvelope = Envelope.extend({ host: StoredName, number: Count.optional() });

const isMemberEvent = (message: Message): message is MemberEvent => message.type.startsWith('member.');
const isHostEvent = (message: Message): message is HostEvent => message.type.startsWith('host.');
const isAccessEvent = (message: Message): message is AccessEvent => message.type.startsWith('access.');

/** Returns the only subject on which a message is valid, and the reading that it has there. */
function classify(message: Message): [home: string, Reading] {
  if (isMemberEvent(message))
    return [
      subjects.memberEvent(message.cluster, message.host, eventStage(message)),
      { kind: 'member', event: message },
    ];
  if (isHostEvent(message)) return [subjects.hostEvent(message.host), { kind: 'host', event: message }];
  if (isAccessEvent(message)) return [subjects.accessEvent(message.name), { kind: 'access', event: message }];
  if (message.type !== 'cluster.decision')
    return [subjects.auditEvent(message.name), { kind: 'audit', event: message }];
  return [subjects.decision(message.cluster), { kind: 'decision', decision: message }];
}

/**
 * Recognises a cluster's message from a later release: it has a higher `v`, or an unknown enum value. It must not be
 * skipped as junk, since folding on past it would fork the history.
 */
function readLaterClusterEvent(subject: string, schema: z.ZodType, value: unknown): Reading | undefined {
  const envelope = ClusterEnvelope.safeParse(value).data;
  if (!envelope) return undefined;
  const { v, type, cluster, incarnation } = envelope;
  const isOnOwnSubject =
    subject === subjects.decision(cluster) ||
    (subject.startsWith(`quorate.evt.member.${cluster}.`) && type === `member.${subject.split('.')[5]}`);
  return isOnOwnSubject && (v > LOG_VERSION || fitsExceptNewValues(schema, value))
    ? { kind: 'newer', cluster, incarnation, version: v }
    : undefined;
}

function readLaterHostEvent(subject: string, value: unknown): Reading | undefined {
  const envelope = HostEnvelope.safeParse(value).data;
  if (!envelope?.type.startsWith('host.') || subject !== subjects.hostEvent(envelope.host)) return undefined;
  const { v, type, host, number } = envelope;
  return v > LOG_VERSION || fitsExceptNewValues(HostEvent, value)
    ? { kind: 'later-host', host, type, number }
    : undefined;
}

/** Recognises an access event from a later release. Access fails closed, so even an unknown field makes it one. */
function readLaterAccessEvent(subject: string, value: unknown): Reading | undefined {
  const prefix = subjects.accessEvent('');
  if (!subject.startsWith(prefix)) return undefined;
  const name = StoredName.safeParse(subject.slice(prefix.length)).data;
  const envelope = Envelope.safeParse(value).data;
  const unknown = envelope && describeUnknown(AccessEvent, value);
  if (!name || !envelope || !unknown) return undefined;
  const revokes = envelope.v === LOG_VERSION && envelope.type === 'access.revoked';
  return { kind: 'later-access', grant: placeholderGrant(name, value, unknown, revokes) };
}

export function readEntry({ subject, body }: Entry): Reading {
  const json = parseJson(body, LIMITS.eventBytes);
  if (!json.ok) return { kind: 'junk', why: json.error.message };
  const schema = findSchema(subject);
  if (!schema) return { kind: 'junk', why: `subject: no events belong on ${quote(subject)}` };
  const laterAccess = readLaterAccessEvent(subject, json.value);
  if (laterAccess) return laterAccess;
  const parsed = parseValue(schema, json.value);
  if (!parsed.ok) {
    const later =
      readLaterClusterEvent(subject, schema, json.value) ?? readLaterHostEvent(subject, json.value);
    return later ?? { kind: 'junk', why: parsed.error.message };
  }
  const [ownSubject, reading] = classify(parsed.value);
  return ownSubject === subject
    ? reading
    : { kind: 'junk', why: `subject: this event belongs on ${ownSubject}` };
}

/** Returns the time of an entry, which must not be junk. */
export const entryTime = ({ body }: Entry): string => Envelope.parse(JSON.parse(body)).at;

type DecidedEvent = ClusterEvent &
  Pick<Decision, 'v' | 'id' | 'at' | 'cluster' | 'incarnation' | 'by' | 'operation'> & {
    /** The id of the decision that holds the event. */
    decision: string;
  };

/** An event with its place in the log. The events of one decision share their `seq`. */
export type LoggedEvent = (MemberEvent | HostEvent | AccessEvent | AuditEvent | DecidedEvent) & {
  seq: number;
};

/** Returns a message that this release cannot fold but can pass on to readers, since later releases only add to it. */
function readLaterMessage({ subject, body }: Entry): Message | undefined {
  const schema = findSchema(subject);
  const json = parseJson(body, LIMITS.eventBytes);
  if (!schema || !json.ok || !Envelope.safeParse(json.value).success) return undefined;
  const message = json.value as Message;
  return fitsExceptNewValues(schema, { ...message, v: LOG_VERSION }) && classify(message)[0] === subject
    ? message
    : undefined;
}

function toLoggedEvents(message: Message, seq: number): LoggedEvent[] {
  if (message.type !== 'cluster.decision') return [{ seq, ...message }];
  const { v, id, at, cluster, incarnation, by, operation, events } = message;
  const shared = { v, at, cluster, incarnation, by, operation, decision: id };
  return events.map((event, index) => ({ seq, id: `${id}-${index}`, ...shared, ...event }));
}

/** Splits an entry into self-contained events. Those from a later release may have types that this one lacks. */
export function flattenEntry(entry: Entry): LoggedEvent[] {
  const { seq } = entry;
  const reading = readEntry(entry);
  if (reading.kind === 'decision') return toLoggedEvents(reading.decision, seq);
  if ('event' in reading) return toLoggedEvents(reading.event, seq);
  const later = readLaterMessage(entry);
  return later ? toLoggedEvents(later, seq).map((event) => ({ ...event, seq })) : [];
}
