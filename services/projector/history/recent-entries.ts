import type { Entry } from '../../../shared/contracts/log.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';

const KEPT = { entries: 1024, chars: 4 * 1024 * 1024 };

/** Caches the latest entries of the log, without gaps, so that readers who follow the log need no requests. */
export class RecentEntries {
  #entries: Entry[] = [];
  #chars = 0;

  add(entry: Entry): void {
    if (this.#entries.at(-1)?.seq !== entry.seq - 1) [this.#entries, this.#chars] = [[], 0];
    this.#entries.push(entry);
    this.#chars += entry.body.length;
    while (this.#entries.length > KEPT.entries || this.#chars > KEPT.chars)
      this.#chars -= this.#entries.shift()?.body.length ?? 0;
  }

  get(seq: number): Entry | undefined {
    return this.#entries[seq - (this.#entries[0]?.seq ?? 0)];
  }

  /** Returns a cluster's entries after `afterSeq` and up to `toSeq`, or undefined if that range is not all cached. */
  clusterEntries(cluster: string, afterSeq: number, toSeq: number): Entry[] | undefined {
    if (afterSeq >= toSeq) return [];
    if (!this.get(afterSeq + 1) || !this.get(toSeq)) return undefined;
    const [decisions, members] = [subjects.decision(cluster), subjects.memberEvents(`${cluster}.`)];
    return this.#entries.filter(
      ({ seq, subject }) =>
        seq > afterSeq && seq <= toSeq && (subject === decisions || subject.startsWith(members)),
    );
  }
}
