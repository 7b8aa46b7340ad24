import { expect } from 'vitest';
import { test } from '../support/test.ts';
import { realEtcd } from './etcd-labs.ts';
import { formCluster } from './members.ts';

// The simulator's etcd does not take part: these cases check the calls and fields that etcd3 lacks.

test.concurrent('a hash changes with a write, and names its compaction', async ({ site }) => {
  const lab = await realEtcd(site);
  const { signal } = new AbortController();
  const [a] = await formCluster(lab, ['a']);
  const before = await lab.etcd.hash(a, 0, signal);
  await lab.write(a);
  await lab.write(a);
  await lab.etcd.compact(a, 2, signal);
  const after = await lab.etcd.hash(a, 0, signal);
  expect(after).toEqual({ hash: expect.stringMatching(/^[\da-f]{1,8}$/), revision: 3, compactRevision: 2 });
  expect(after.hash).not.toBe(before.hash);
});

test.concurrent('from 3.6, the status shows a downgrade until it is cancelled', async ({ site, skip }) => {
  const lab = await realEtcd(site);
  const [a] = await formCluster(lab, ['a']);
  const { server } = await lab.etcd.versions(a);
  skip(server < 6);
  await lab.until('a downgrade is enabled', () => lab.etcd.enableDowngrade(a, server - 1).then(() => true));
  expect((await a.status()).downgrading).toBe(true);
  await lab.etcd.cancelDowngrade(a);
  expect((await a.status()).downgrading).toBeUndefined();
  await lab.etcd.cancelDowngrade(a);
});
