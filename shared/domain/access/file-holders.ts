import type { AccessEvent, Role } from '../../contracts/access.ts';
import type { AuditEvent } from '../../contracts/audit.ts';

/** Who did something, and the entry of the log that says so. */
interface Attribution {
  by?: string | undefined;
  seq: number;
}

/** A caller that has granted or downloaded a name's file at `seq`. That file worked until `untilSeq`. */
interface Holder extends Attribution {
  by: string;
  untilSeq?: number;
}

interface Holding {
  role: Role;
  clusters?: string[];
  expiresAt?: string | undefined;
  holders: Holder[];
}

export interface SavedFileHolders {
  revocations: [name: string, seq: number][];
  names: [name: string, Holding][];
}

/** Who has had whose credentials file, and whose access has been revoked. */
export class FileHolders {
  /** For each name whose access was ever revoked: the sequence number of the last revocation. A hold does not count. */
  readonly revocations: Map<string, number>;
  /** The names that have access. */
  readonly #names: Map<string, Holding>;

  constructor(saved?: SavedFileHolders) {
    this.revocations = new Map(saved?.revocations);
    this.#names = new Map(saved?.names);
  }

  save(): SavedFileHolders {
    return { revocations: [...this.revocations], names: [...this.#names] };
  }

  /** Whether a name's access has been revoked, and not granted again. */
  isRevoked(name: string): boolean {
    return this.revocations.has(name) && !this.#names.has(name);
  }

  /** Returns the revoked caller that did something, or that had the file under which it was done. */
  findRevoked({ by, seq }: Attribution): string | undefined {
    if (by === undefined) return undefined;
    if (seq < (this.revocations.get(by) ?? 0)) return by;
    const holders = this.#names.get(by)?.holders ?? [];
    return this.#revokedCallersOf(holders.filter((it) => it.seq < seq && seq < (it.untilSeq ?? Infinity)))[0];
  }

  /** Lists the files that work, each with a revoked caller that may have it. */
  exposedFiles(): (Omit<Holding, 'holders'> & { name: string; holder: string })[] {
    return [...this.#names].flatMap(([name, { holders, ...grant }]) =>
      this.#revokedCallersOf(holders.filter(({ untilSeq }) => !untilSeq)).map((holder) => ({
        ...grant,
        name,
        holder,
      })),
    );
  }

  noteAccess({ type, name, role, clusters, expiresAt, by, held, file }: AccessEvent, seq: number): void {
    const earlier = this.#names.get(name)?.holders;
    if (type === 'access.granted') {
      // A readmission keeps the file, and whoever has a name's file can rotate it under that name.
      if (earlier && (file !== undefined || by === name)) return;
      const ended = (earlier ?? []).map((it) => ({ untilSeq: seq, ...it }));
      // Whoever has a token can be the host that joins with it.
      const holders = [...ended, ...(this.#tokenHolders(by) ?? [{ by, seq }])];
      this.#names.set(name, {
        role,
        ...(clusters && { clusters }),
        ...(role === 'token' && { expiresAt }),
        holders,
      });
    } else if (role === 'token') this.#names.delete(name);
    else if (!held && !file) {
      this.#names.delete(name);
      this.revocations.set(name, seq);
    }
  }

  noteAudit({ type, name, by }: AuditEvent, seq: number): void {
    const known = this.#names.get(name);
    if (type !== 'credentials.downloaded' || !known || by === name || this.#tokenHolders(by)) return;
    const since = this.revocations.get(by) ?? 0;
    if (known.holders.some((it) => it.by === by && it.seq > since && !it.untilSeq)) return;
    this.#names.set(name, { ...known, holders: [...known.holders, { by, seq }] });
  }

  #tokenHolders(name: string): Holder[] | undefined {
    const known = this.#names.get(name);
    return known?.role === 'token' ? known.holders : undefined;
  }

  /**
   * Returns the revoked callers behind these holders. A file that was handed out after the revocation does not count,
   * or the operators whom a revoked one has granted could never give each other clean files.
   */
  #revokedCallersOf(holders: Holder[]): string[] {
    const callers = holders.flatMap((holder) => {
      const caller = this.findRevoked(holder);
      return caller && holder.seq < (this.revocations.get(caller) ?? 0) ? caller : [];
    });
    return [...new Set(callers)];
  }
}
