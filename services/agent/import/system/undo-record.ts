// What is needed to give an etcd back to its old supervisor. It is stored before anything is changed.
import { chmod, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { OldSupervisor } from '../../../../shared/contracts/import.ts';
import { ifExists, makeFolder, readJson, syncFolder, writeJson } from '../../../../shared/runtime/files.ts';
import { Launch } from './bare.ts';
import { ParentChange } from './ownership.ts';
import { User } from './proc.ts';

export const UndoRecord = z.object({
  v: z.literal(1),
  /**
   * - `prepared`: nothing has been done that could end the process.
   * - `stopping`: the process may be exiting, so it must be ended whichever way things go on.
   * - `stopped`: the agent has the data.
   * - `starting`: the data is being given back, and a new process of the old etcd may run.
   */
  phase: z.enum(['prepared', 'stopping', 'stopped', 'starting']),
  pid: z.int(),
  startId: z.string(),
  ports: z.array(z.int()),
  argv: z.array(z.string()),
  user: User,
  agent: User,
  supervisor: OldSupervisor,
  manifestMode: z.int().optional(),
  launch: Launch.optional(),
  dataDir: z.string(),
  walDir: z.string(),
  parents: z.array(ParentChange),
});
export type UndoRecord = z.infer<typeof UndoRecord>;

/** The folder that holds the record of the etcd on one port, and the files that are kept with it. */
export class UndoFolder {
  readonly program: string;
  readonly manifest: string;
  readonly #parent: string;
  readonly #folder: string;
  readonly #record: string;

  constructor(parent: string, port: number) {
    this.#parent = parent;
    this.#folder = join(parent, `${port}`);
    this.#record = join(this.#folder, 'undo.json');
    this.program = join(this.#folder, 'etcd');
    this.manifest = join(this.#folder, 'manifest.yaml');
  }

  /** The old etcd's user has to reach the copy of its program. The other files are private. */
  async create(): Promise<void> {
    await makeFolder(this.#folder);
    for (const folder of [this.#parent, this.#folder]) await chmod(folder, 0o711);
  }

  read(): Promise<UndoRecord | undefined> {
    return readJson(this.#record, UndoRecord);
  }

  async write(record: UndoRecord, phase = record.phase): Promise<void> {
    await writeJson(this.#record, { ...record, phase });
  }

  async clear(): Promise<void> {
    if (!(await ifExists(stat(this.#record)))) return;
    await rm(this.#record);
    await syncFolder(this.#folder);
    await rm(this.#folder, { recursive: true });
  }
}
