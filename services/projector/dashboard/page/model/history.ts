import type { LoggedEvent } from '../../../../../shared/contracts/log.ts';
import { type Line, lineOf } from './wording.ts';

/** One entry of the log, as the history shows it. The first line is its heading. */
export interface Chapter {
  seq: number;
  at: string;
  lines: Line[];
}

/** Groups events by entry, newest first. Without `all`, minor events are left out, except in the entry `shown`. */
export function chaptersOf(events: LoggedEvent[], all: boolean, shown?: number): Chapter[] {
  const kinds = new Map(
    events.flatMap((it) => (it.type === 'operation.opened' ? [[it.operation, it.kind]] : [])),
  );
  const kindOf = (operation: string | undefined) => kinds.get(operation ?? '') ?? 'An earlier operation';
  const chapters = new Map<number, Chapter>();
  for (const event of events) {
    const line = lineOf(event, kindOf);
    if (line.minor && !all && event.seq !== shown) continue;
    const chapter = chapters.get(event.seq) ?? { seq: event.seq, at: event.at, lines: [] };
    // The request and its author come before the events that resulted from it.
    if (line.by === undefined) chapter.lines.push(line);
    else chapter.lines.unshift(line);
    chapters.set(event.seq, chapter);
  }
  return [...chapters.values()].reverse();
}
