import { expect } from 'vitest';
import { findWarning, followersOf, formWhole, isWhole } from '../support/health.ts';
import { delayFsyncs, whyNoStrace } from '../support/strace.ts';
import { test } from '../support/test.ts';
import { startWriter } from '../support/writer.ts';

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

  const strace = await delayFsyncs(site, slow, '150ms');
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
