import { expect } from 'vitest';
import { stopsGracefully } from '../../shared/etcd/version.ts';
import { programs } from '../support/site.ts';
import { test } from '../support/test.ts';
import { versionOf } from '../tools/matrix/programs.ts';
import { realEtcd } from './etcd-labs.ts';
import { formCluster, getErrorKind, sortLeaderFirst } from './members.ts';

test('a member that is told to stop votes for as long as a watch is open on it', async ({ site, skip }) => {
  if (!stopsGracefully(await versionOf(programs.etcd))) skip('Quorate does not rely on that with this etcd');
  const lab = await realEtcd(site);
  const [leader, follower] = await sortLeaderFirst(lab, await formCluster(lab, ['a', 'b']));
  const endWatch = await lab.etcd.openWatch(follower);

  site.services.get(follower.host).signal('SIGTERM');

  await lab.until('its client port is closed', () => getErrorKind(lab.etcd.status(follower)));
  for (let writes = 0; writes < 10; writes++) expect(await lab.write(leader)).toBe(true);
  endWatch();
  await follower.exits();
});

test('a watch for changes ends as soon as its member is told to stop, while that still votes', async ({
  site,
  skip,
}) => {
  if (!stopsGracefully(await versionOf(programs.etcd))) skip('This etcd waits for no watch');
  const lab = await realEtcd(site);
  const [leader, follower] = await sortLeaderFirst(lab, await formCluster(lab, ['a', 'b']));
  const endWatch = await lab.etcd.openWatch(follower);
  const changes = lab.etcd.watch(follower, 1, new AbortController().signal)[Symbol.asyncIterator]();
  await changes.next();

  site.services.get(follower.host).signal('SIGTERM');

  await expect(changes.next()).rejects.toMatchObject({ kind: 'unreachable' });
  expect(await lab.write(leader)).toBe(true);
  endWatch();
  await follower.exits();
});
