import { z } from 'zod';
import { AccessEvent } from './access.ts';
import { type ClusterEvent, Decision, HostEvent, LOG_VERSION, MemberEvent, stageOf } from './events.ts';
import { LIMITS } from './limits.ts';
import { Id, StoredName, Timestamp } from './names.ts';
import { parseJson, parseValue, quote } from './parse.ts';
import { subjects } from './subjects.ts';

/** One message of the event log, as stored. */
export interface Entry {
  seq: number;
  subject: string;
  body: string;
}

/** What an entry turned out to be. Anyone on an open bus can append to the log, so it may be junk. */
export type Reading =
  | { kind: 'decision'; decision: Decision }
  | { kind: 'member'; event: MemberEvent }
  | { kind: 'host'; event: HostEvent }
  | { kind: 'access'; event: AccessEvent }
  | { kind: 'newer'; cluster: string; incarnation: string; version: number }
  | { kind: 'junk'; why: string };

/** The fields that every version of a cluster's messages has. */
const NewerMessage = z.object({
  v: z.int().gt(LOG_VERSION),
  id: Id,
  at: Timestamp,
  type: z.string(),
  cluster: StoredName,
  incarnation: Id,
});

const isHomeOf = ({ cluster, type }: z.infer<typeof NewerMessage>, subject: string): boolean =>
  subject === subjects.decision(cluster) ||
  (subject.startsWith(`quorate.evt.member.${cluster}.`) && type === `member.${subject.split('.')[5]}`);

function readAs<S extends z.ZodType>(
  schema: S,
  value: unknown,
  subject: string,
  read: (message: z.output<S>) => [home: string, Reading],
): Reading {
  const parsed = parseValue(schema, value);
  if (parsed.ok) {
    const [home, reading] = read(parsed.value);
    return home === subject ? reading : { kind: 'junk', why: `subject: this event belongs on ${home}` };
  }
  const newer = NewerMessage.safeParse(value).data;
  if (newer && isHomeOf(newer, subject)) {
    return { kind: 'newer', cluster: newer.cluster, incarnation: newer.incarnation, version: newer.v };
  }
  return { kind: 'junk', why: parsed.error.message };
}

export function readEntry({ subject, body }: Entry): Reading {
  const json = parseJson(body, LIMITS.eventBytes);
  if (!json.ok) return { kind: 'junk', why: json.error.message };
  switch (subject.split('.', 3)[2]) {
    case 'cluster':
      return readAs(Decision, json.value, subject, (decision) => [
        subjects.decision(decision.cluster),
        { kind: 'decision', decision },
      ]);
    case 'member':
      return readAs(MemberEvent, json.value, subject, (event) => [
        subjects.memberEvent(event.cluster, event.host, stageOf(event)),
        { kind: 'member', event },
      ]);
    case 'host':
      return readAs(HostEvent, json.value, subject, (event) => [
        subjects.hostEvent(event.host),
        { kind: 'host', event },
      ]);
    case 'access':
      return readAs(AccessEvent, json.value, subject, (event) => [
        subjects.accessEvent(event.name),
        { kind: 'access', event },
      ]);
    default:
      return { kind: 'junk', why: `subject: no events belong on ${quote(subject)}` };
  }
}

type DecidedEvent = ClusterEvent &
  Pick<Decision, 'v' | 'id' | 'at' | 'cluster' | 'incarnation' | 'by' | 'operation'> & {
    /** The id of the decision that holds it. */
    decision: string;
  };

/** An event with its place in the log. The events of one decision share their `seq`. */
export type LoggedEvent = (MemberEvent | HostEvent | AccessEvent | DecidedEvent) & { seq: number };

/** The events of an entry, each complete in itself. */
export function flatten(entry: Entry): LoggedEvent[] {
  const { seq } = entry;
  const reading = readEntry(entry);
  switch (reading.kind) {
    case 'member':
    case 'host':
    case 'access':
      return [{ seq, ...reading.event }];
    case 'decision': {
      const { v, id, at, cluster, incarnation, by, operation, events } = reading.decision;
      const shared = { v, at, cluster, incarnation, by, operation, decision: id };
      return events.map((event, index) => ({ seq, id: `${id}-${index}`, ...shared, ...event }));
    }
    case 'newer':
    case 'junk':
      return [];
  }
}
