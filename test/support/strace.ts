import { spawnSync } from 'node:child_process';
import type { Site } from './site.ts';

export function whyNoStrace() {
  if (process.platform !== 'linux' || process.getuid() !== 0) return 'tracing a process needs Linux and root';
  const { error, status } = spawnSync('strace', ['-o', '/dev/null', 'true']);
  if (error) return 'strace is missing: install it';
  return status === 0 ? undefined : 'strace may not trace here';
}

/** Slows the disk of a host's etcd until the returned process is stopped. */
export async function delayFsyncs(site: Site, host: string, by: string) {
  // Go makes its own system calls, so a preloaded library would not see them.
  const [pid] = await site.etcdPids(host);
  const delay = ['-e', 'trace=fdatasync', '-e', `inject=fdatasync:delay_enter=${by}`];
  return site.spawn(['strace', '-f', '-o', '/dev/null', ...delay, '-p', String(pid)]);
}
