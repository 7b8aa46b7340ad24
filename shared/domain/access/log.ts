import type { Grant } from '../../contracts/access.ts';
import { type Entry, readEntry } from '../../contracts/log.ts';
import { subjects } from '../../contracts/subjects.ts';
import { toGrant } from './grants.ts';

/** Reads grants from the entries of one log, which it must be given in order. */
export class GrantReader {
  readonly #highest = new Map<string, number>();

  read(entry: Entry): Grant | undefined {
    if (!entry.subject.startsWith(subjects.accessEvent(''))) return undefined;
    const reading = readEntry(entry);
    if (reading.kind !== 'access' && reading.kind !== 'later-access') return undefined;
    const grant = reading.kind === 'access' ? toGrant(reading.event) : reading.grant;
    const number = Math.max(1, grant.number, this.#highest.get(grant.name) ?? 0);
    this.#highest.set(grant.name, number);
    // A later release may number grants differently, and its event must still supersede all earlier ones in the log.
    return reading.kind === 'access' ? grant : { ...grant, number };
  }
}
