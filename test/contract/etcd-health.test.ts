import { expect } from 'vitest';
import { servesReads } from '../../services/agent/etcd/https.ts';
import { test } from '../support/test.ts';
import { realEtcd } from './etcd-labs.ts';
import { createFounders } from './members.ts';

test('/health passes with auth on and with a full database, and fails with no quorum', async ({ site }) => {
  const lab = await realEtcd(site);
  const [a, b] = createFounders(lab, ['a', 'b']);
  for (const member of [a, b]) {
    member.settings = { 'quota-backend-bytes': `${256 * 1024}` };
    await member.start();
  }
  const passes = () => lab.until('a serves reads', () => servesReads(a.clientUrl, undefined));
  await passes();

  await lab.setUser(a, { user: 'root', password: 'secret' }, 'root');
  await lab.turnAuth(a, 'on');
  await passes();
  await lab.turnAuth(a, 'off');

  await lab.fill(a);
  await passes();

  await b.process.kill();
  expect(await servesReads(a.clientUrl, undefined)).toBe(false);
});
