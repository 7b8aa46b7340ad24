// The agent's files, as root's command reads and writes them. Shell commands of the agent's user do that, so that no
// link in the agent's folder can lead root to another file.
import { basename, dirname } from 'node:path';
import * as z from 'zod';
import { StoredName } from '../../../../shared/contracts/names.ts';
import { agentPaths } from '../../host/options.ts';
import { isFinal, MemberRecord } from '../../member/record.ts';
import { runAs } from './as-user.ts';
import { type Finding, findingsPath, programPath, programsFolder } from './findings.ts';
import type { User } from './proc.ts';

const WRITE = 'mkdir -p "$1"; cat >"$2.$$"; chmod "$3" "$2.$$"; sync "$2.$$"; mv -f "$2.$$" "$2"';
const READ_ALL = 'for file in "$1"/*.json; do [ ! -e "$file" ] || { cat "$file"; printf "\\0"; }; done';

/** Returns undefined for a record that is damaged, or that another version has written. */
function parseRecord(text: string): MemberRecord | undefined {
  try {
    return MemberRecord.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

export class AgentFiles {
  readonly user: User;
  readonly #dir: string;
  readonly #paths: ReturnType<typeof agentPaths>;

  constructor(dir: string, user: User) {
    this.user = user;
    this.#dir = dir;
    this.#paths = agentPaths({ dir, etcdDir: dir });
  }

  async #shell(script: string, args: string[], stdin?: string | Uint8Array): Promise<string> {
    return `${await runAs(this.user, ['sh', '-ec', `umask 077; ${script}`, 'sh', ...args], { cwd: '/', stdin })}`;
  }

  async #write(path: string, content: string | Uint8Array, mode: string): Promise<void> {
    await this.#shell(WRITE, [dirname(path), path, mode], content);
  }

  async readHost(): Promise<string> {
    const text = await this.#shell('cat "$1"', [this.#paths.identity]);
    return z.object({ host: StoredName }).parse(JSON.parse(text)).host;
  }

  /** Tells whether the agent has had a member on this peer port, and can no longer be asked to hand one back. */
  async isImportFinished(port: number): Promise<boolean> {
    const texts = (await this.#shell(READ_ALL, [this.#paths.records])).split('\0').slice(0, -1);
    const records = texts.map(parseRecord).filter((it) => !it || it.assignment.placement.peerPort === port);
    return records.length > 0 && records.every((it) => it && (!it.custody || isFinal(it.assignment.intent)));
  }

  async #listPrograms(): Promise<string[]> {
    return (await this.#shell('mkdir -p "$1"; ls "$1"', [programsFolder(this.#dir)])).match(/.+/g) ?? [];
  }

  /** Stores the program of a finding, unless it is there already. */
  async storeProgram(finding: Finding, read: () => Promise<Uint8Array>): Promise<void> {
    const path = programPath(this.#dir, finding);
    if (!(await this.#listPrograms()).includes(basename(path))) await this.#write(path, await read(), '700');
  }

  /** Also deletes the programs of earlier findings, unless there is no etcd now: the agent may be about to start one. */
  async storeFindings(findings: Finding[]): Promise<void> {
    await this.#write(findingsPath(this.#dir), JSON.stringify({ v: 1, findings }), '600');
    const used = findings.map((finding) => basename(programPath(this.#dir, finding)));
    const names = await this.#listPrograms();
    const unused = names.filter((name) => !used.includes(name));
    if (unused.length > 0 && unused.length < names.length)
      await this.#shell('cd "$1"; shift; rm -f -- "$@"', [programsFolder(this.#dir), ...unused]);
  }
}
