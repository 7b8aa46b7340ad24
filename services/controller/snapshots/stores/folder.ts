import { readdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { errorMessage, QuorateError } from '../../../../shared/contracts/errors.ts';
import { ifExists } from '../../../../shared/runtime/files.ts';

/** The endings of the files that belong to one snapshot. */
export const ENDINGS = ['db', 'json', 'held', 'hook', 'verified', 'sent'] as const;
export type Ending = (typeof ENDINGS)[number];

/** The server's `--snapshot-dir`, which has a folder for each cluster. */
export class SnapshotFolder {
  readonly dir: string;

  constructor(dir: string) {
    this.dir = resolve(dir);
  }

  path(cluster: string, id: string, ending: Ending): string {
    return join(this.dir, cluster, `${id}.${ending}`);
  }

  /** Lists the names in a folder below this one, which need not exist. */
  async names(...path: string[]): Promise<string[]> {
    return (await ifExists(readdir(join(this.dir, ...path)))) ?? [];
  }

  /** Lists the ids of a cluster's files that have this ending. */
  async ids(cluster: string, ending: Ending): Promise<string[]> {
    const suffix = `.${ending}`;
    return (await this.names(cluster)).flatMap((name) =>
      name.endsWith(suffix) ? name.slice(0, -suffix.length) : [],
    );
  }

  /** Returns the error to throw in place of one from the file system. */
  translate(error: unknown): unknown {
    if (!(error instanceof Error && 'syscall' in error)) return error;
    return new QuorateError({
      code: 'snapshot-dir-unusable',
      message: `the server cannot use ${this.dir} for snapshots (${errorMessage(error)})`,
      hint: "Check that its --snapshot-dir is mounted, has room, and may be written by the server's user.",
    });
  }

  /** Runs `work`, and translates its errors. */
  use<T>(work: () => Promise<T>): Promise<T> {
    return work().catch((error) => Promise.reject(this.translate(error)));
  }
}
