import type { FileId, Grant } from '../../contracts/access.ts';
import type { AuditEvent } from '../../contracts/audit.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { grantFile } from './files.ts';

type FileRecord = { file: string; by: string[] };

export interface SavedDownloads {
  credentials: [name: string, FileRecord][];
  snapshots: string[];
}

const fileKey = ({ series, number }: FileId): string => `${series}.${number}`;
const snapshotKey = (cluster: string, id: string, by: string): string => `${cluster} ${id} ${by}`;

/** Who has downloaded what, according to the log. */
export class Downloads {
  readonly #credentials: Map<string, FileRecord>;
  readonly #snapshots: Set<string>;

  constructor(saved?: SavedDownloads) {
    this.#credentials = new Map(saved?.credentials);
    this.#snapshots = new Set(saved?.snapshots);
  }

  save(): SavedDownloads {
    return { credentials: [...this.#credentials], snapshots: [...this.#snapshots] };
  }

  /** Who has downloaded a name's current file. A rotation or a revocation empties the list, and a hold does not. */
  ofCredentials(name: string): string[] {
    return this.#credentials.get(name)?.by ?? [];
  }

  /** The names whose current files this caller has downloaded. */
  credentialsTakenBy(caller: string): string[] {
    return [...this.#credentials].flatMap(([name, { by }]) => (by.includes(caller) ? name : [])).sort();
  }

  /** Whether this is among the latest downloads of snapshots. */
  hasSnapshot(cluster: string, id: string, by: string): boolean {
    return this.#snapshots.has(snapshotKey(cluster, id, by));
  }

  noteGrant(grant: Omit<Grant, 'revoked'>): void {
    const file = fileKey(grantFile(grant));
    if (this.#credentials.get(grant.name)?.file !== file) this.#credentials.set(grant.name, { file, by: [] });
  }

  noteSnapshot(cluster: string, id: string, by: string): void {
    const key = snapshotKey(cluster, id, by);
    this.#snapshots.delete(key);
    const [oldest = key] = this.#snapshots.add(key);
    if (this.#snapshots.size > LIMITS.remembered) this.#snapshots.delete(oldest);
  }

  noteAudit(event: AuditEvent): void {
    const { name, by } = event;
    if (event.type === 'snapshot.downloaded') this.noteSnapshot(name, event.snapshot, by);
    if (event.type !== 'credentials.downloaded') return;
    const file = fileKey(event.file);
    // A log that was lost may get a download before it gets the grant back.
    const known = this.#credentials.get(name) ?? { file, by: [] };
    if (known.file === file) this.#credentials.set(name, { file, by: [...new Set([...known.by, by])] });
  }
}
