import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { plainNats } from '../support/plain-nats.ts';
import { test } from '../support/test.ts';

/** Enough that requests fall into each reload, which can leave nats-server 2.9 dropping all answers. */
const HOSTS = 2000;

test('callers are still answered after grants that were made under a stream of requests', async ({
  site,
}) => {
  const granted = { role: 'host', number: 1, revoked: false, by: 'olga', at: new Date().toISOString() };
  const grants = Array.from({ length: HOSTS }, (_, n) => ({ ...granted, name: `h${n}`, id: `i${n}` }));
  await mkdir(join(site.dir, 'server'));
  await writeFile(join(site.dir, 'server/grants.json'), JSON.stringify({ v: 1, grants }));
  await site.startServer();
  const { nats } = await plainNats(site);
  const stream = setInterval(() => nats.request('quorate.query.hosts').catch(Boolean), 20);
  site.onClose(() => clearInterval(stream));
  for (const name of ['u', 'v', 'w']) {
    await site.grant(name, 'viewer');
    expect(await (await site.connectAs(name)).hosts(), name).toEqual([]);
  }
});
