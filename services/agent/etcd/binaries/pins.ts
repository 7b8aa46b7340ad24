import { readdir, rm } from 'node:fs/promises';
import * as z from 'zod';
import { ifExists, makeFolder, readJsonIfIntact, writeJson } from '../../../../shared/runtime/files.ts';
import { type AgentOptions, agentPaths, type MemberRef } from '../../host/options.ts';

const PIN_NAME = /^([\w-]+)\.([\w-]+)\.json$/;

const Pin = z.object({
  v: z.literal(1),
  /** The version that the member last ran. */
  version: z.string(),
  /** The name of the copy of that version, if one could be made. */
  copy: z.string().optional(),
  /** The copy of the version before, which a failed upgrade goes back to. */
  previous: z.string().optional(),
});
type Pin = z.infer<typeof Pin>;

/** Records which etcd each member runs. A member's pin, and so its copy, is kept even after the member is released. */
export class Pins {
  readonly #paths: ReturnType<typeof agentPaths>;

  constructor(options: Pick<AgentOptions, 'dir' | 'etcdDir'>) {
    this.#paths = agentPaths(options);
  }

  /**
   * An unreadable pin counts as none, so that its member can start. The cluster's version still limits what it may run.
   */
  read(member: MemberRef): Promise<Pin | undefined> {
    return readJsonIfIntact(this.#paths.pin(member), Pin);
  }

  async listMembers(): Promise<MemberRef[]> {
    return ((await ifExists(readdir(this.#paths.programs))) ?? []).flatMap((name) => {
      const [, cluster, member] = PIN_NAME.exec(name) ?? [];
      return cluster && member ? { cluster, member } : [];
    });
  }

  async listCopies(): Promise<string[]> {
    const pins = await Promise.all((await this.listMembers()).map((member) => this.read(member)));
    const names = pins.flatMap((pin) => [pin?.copy, pin?.previous]);
    return [...new Set(names.filter((name) => name !== undefined))];
  }

  /** Writes a member's pin, and returns whether that changed anything. */
  async set(member: MemberRef, version: string, copy: string | undefined): Promise<boolean> {
    const known = await this.read(member);
    const same = known?.version === version;
    if (same && (copy === undefined || known.copy === copy)) return false;
    await makeFolder(this.#paths.programs);
    const previous = same ? known.previous : known?.copy;
    await writeJson(this.#paths.pin(member), { v: 1, version, copy, previous } satisfies Pin);
    return true;
  }

  delete(member: MemberRef): Promise<void> {
    return rm(this.#paths.pin(member), { force: true });
  }
}
