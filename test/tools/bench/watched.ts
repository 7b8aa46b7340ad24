import { readFileSync, writeFileSync } from 'node:fs';
import type { Result } from '../../support/process.ts';
import type { Site } from '../../support/site.ts';

export async function succeeds(exited: Promise<Result>) {
  const result = await exited;
  if (result.code !== 0) throw new Error(`a command has failed: ${result.stderr}`);
  return result;
}

export const mebibytesOf = (pid: number, field: string) =>
  Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;

export interface Sample {
  ms: number;
  /** Of a stock restore: how much of that went on getting the snapshot to the host. */
  transferMs?: number;
  agent?: number;
  server?: number;
  progressLines?: number;
}

/** Times a command, and takes the peak memory of the agent and the server meanwhile. */
export async function watched(site: Site, ...command: string[]): Promise<Sample> {
  const pids = ['a', 'server'].map((name) => site.services.get(name).pid);
  // This has the kernel begin its high-water mark anew.
  for (const pid of pids) writeFileSync(`/proc/${pid}/clear_refs`, '5');
  const startedAt = performance.now();
  const { stderr } = await succeeds(site.cli(...command));
  const ms = performance.now() - startedAt;
  const [agent, server] = pids.map((pid) => mebibytesOf(pid, 'VmHWM'));
  return { ms, agent, server, progressLines: stderr.match(/\d \w+ of [\d.]+ [MG]iB/g)?.length ?? 0 };
}
