import type { LoggedEvent } from '../../../../../shared/contracts/log.ts';
import { describeEvent, type Line } from './describe-event.ts';

/** One entry of the log, as the history shows it. The first line is its heading. */
export interface HistoryEntry {
  seq: number;
  at: string;
  lines: Line[];
}

/** Groups events by entry, newest first. Without `all`, minor events are left out, except in the entry `shown`. */
export function groupByEntry(events: LoggedEvent[], all: boolean, shown?: number): HistoryEntry[] {
  const kinds = new Map(
    events.flatMap((it) => (it.type === 'operation.opened' ? [[it.operation, it.kind]] : [])),
  );
  const kindOf = (operation: string | undefined) => kinds.get(operation ?? '') ?? 'An earlier operation';
  const entries = new Map<number, HistoryEntry>();
  for (const event of events) {
    const line = describeEvent(event, kindOf);
    if (line.minor && !all && event.seq !== shown) continue;
    const entry = entries.get(event.seq) ?? { seq: event.seq, at: event.at, lines: [] };
    // An automatic act and its operation have the same reason, which is shown once.
    if (entry.lines.some(({ detail }) => detail === line.detail)) line.detail = undefined;
    // The request and its author come before the events that resulted from it.
    if (line.by === undefined) entry.lines.push(line);
    else entry.lines.unshift(line);
    entries.set(event.seq, entry);
  }
  return [...entries.values()].reverse();
}
