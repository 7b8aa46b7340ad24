import type { AuditEvent } from '../../contracts/audit.ts';
import { LIMITS } from '../../contracts/limits.ts';

export type SavedDownloads = string[];

const snapshotKey = (cluster: string, id: string, by: string): string => `${cluster} ${id} ${by}`;

/** The latest downloads of snapshots, according to the log. */
export class Downloads {
  readonly #snapshots: Set<string>;

  constructor(saved?: SavedDownloads) {
    this.#snapshots = new Set(saved);
  }

  save(): SavedDownloads {
    return [...this.#snapshots];
  }

  hasSnapshot(cluster: string, id: string, by: string): boolean {
    return this.#snapshots.has(snapshotKey(cluster, id, by));
  }

  noteSnapshot(cluster: string, id: string, by: string): void {
    const key = snapshotKey(cluster, id, by);
    this.#snapshots.delete(key);
    this.#snapshots.add(key);
    const [oldest = key] = this.#snapshots;
    if (this.#snapshots.size > LIMITS.remembered) this.#snapshots.delete(oldest);
  }

  noteAudit(event: AuditEvent): void {
    if (event.type === 'snapshot.downloaded') this.noteSnapshot(event.name, event.snapshot, event.by);
  }
}
