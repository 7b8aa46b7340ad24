import { spawnSync } from 'node:child_process';
import { expect } from 'vitest';
import { findWarning, followersOf, formWhole, isWhole } from '../support/health.ts';
import { test } from '../support/test.ts';
import { startWriter } from '../support/writer.ts';

function whyNoStrace() {
  if (process.platform !== 'linux' || process.getuid() !== 0) return 'tracing a process needs Linux and root';
  const { error, status } = spawnSync('strace', ['-o', '/dev/null', 'true']);
  if (error) return 'strace is missing: install it';
  return status === 0 ? undefined : 'strace may not trace here';
}

test("a delay in one member's fsync is a warning that names its host, and clears", async ({ site, skip }) => {
  const obstacle = whyNoStrace();
  if (obstacle) skip(obstacle);
  await site.startServer();
  // Nothing listens there: the agents must read etcd's metrics directly.
  await site.startAgents(['a', 'b', 'c'], { env: { http_proxy: `http://127.0.0.1:${site.ports.take()}` } });
  const formed = await formWhole(site, 'prod', ['a', 'b', 'c']);
  const [slow] = followersOf(formed);
  const writer = startWriter(formed.endpoints, { pauseMs: 100 });
  site.onClose(writer.stop);

  // Go makes its own system calls, so a preloaded library would not see them.
  const [pid] = await site.etcdPids(slow);
  const delay = ['-e', 'trace=fdatasync', '-e', 'inject=fdatasync:delay_enter=150ms'];
  const strace = site.spawn(['strace', '-f', '-o', '/dev/null', ...delay, '-p', String(pid)]);
  const warned = await site.viewWhere(
    'prod',
    (view) => findWarning(view, 'slow-disk') && view.health === 'healthy',
  );
  expect(warned.warnings.filter(({ code }) => code === 'slow-disk')).toMatchObject([
    { host: slow, message: expect.stringMatching(`on ${slow} is slow.* over \\d{3,} ms`) },
  ]);

  await strace.stop('SIGTERM');
  await site.viewWhere('prod', isWhole);
});
