import { readdir, rm } from 'node:fs/promises';
import { z } from 'zod';
import { hasCode } from '../../../../shared/contracts/errors.ts';
import { ifExists, makeFolder, readJson, writeJson } from '../../../../shared/runtime/files.ts';
import { type AgentOptions, type MemberRef, pathsOf } from '../../host/options.ts';

const PIN_NAME = /^([\w-]+)\.([\w-]+)\.json$/;

const Pin = z.object({
  v: z.literal(1),
  /** The version that the member last ran. */
  version: z.string(),
  /** The name of its copy, if one could be made. */
  copy: z.string().optional(),
  /** The copy of the version before, which a failed upgrade goes back to. */
  previous: z.string().optional(),
});
type Pin = z.infer<typeof Pin>;

/** Which etcd each member runs. A pin outlasts its member's release, and with it the copy. */
export class Pins {
  readonly #paths: ReturnType<typeof pathsOf>;

  constructor(options: Pick<AgentOptions, 'dir' | 'etcdDir'>) {
    this.#paths = pathsOf(options);
  }

  /** One that cannot be read must not keep its member down. The cluster's version still bounds the choice. */
  async of(member: MemberRef): Promise<Pin | undefined> {
    try {
      return await readJson(this.#paths.pin(member), Pin);
    } catch (error) {
      if (hasCode(error, 'file-unreadable')) return undefined;
      throw error;
    }
  }

  /** The members that have one. */
  async members(): Promise<MemberRef[]> {
    return ((await ifExists(readdir(this.#paths.programs))) ?? []).flatMap((name) => {
      const [, cluster, member] = PIN_NAME.exec(name) ?? [];
      return cluster && member ? { cluster, member } : [];
    });
  }

  /** The names of all copies that are pinned. */
  async copies(): Promise<string[]> {
    const pins = await Promise.all((await this.members()).map((member) => this.of(member)));
    return [
      ...new Set(pins.flatMap((pin) => [pin?.copy, pin?.previous]).filter((name) => name !== undefined)),
    ];
  }

  /** Says whether anything changed. */
  async set(member: MemberRef, version: string, copy: string | undefined): Promise<boolean> {
    const known = await this.of(member);
    const same = known?.version === version;
    if (same && (copy === undefined || known.copy === copy)) return false;
    await makeFolder(this.#paths.programs);
    const previous = same ? known.previous : known?.copy;
    await writeJson(this.#paths.pin(member), { v: 1, version, copy, previous } satisfies Pin);
    return true;
  }

  drop(member: MemberRef): Promise<void> {
    return rm(this.#paths.pin(member), { force: true });
  }
}
