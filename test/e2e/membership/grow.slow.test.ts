import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import {
  C,
  changesSince,
  clientUrl,
  expectSettled,
  listed,
  running,
  succeeds,
} from '../../support/membership.ts';
import { test } from '../../support/test.ts';

test.concurrent('a cluster goes 1, 3, 5, 3, 1 under writes, and each change of endpoints is printed', async ({
  site,
}) => {
  const writer = await running(site, ['a'], ['b', 'c', 'd', 'e']);
  const urls = (hosts) =>
    hosts
      .map((host) => clientUrl(site, host))
      .sort()
      .join(',');
  let members = ['a'];
  async function change(verb, hosts, after) {
    const result = await succeeds(site, verb, C, ...hosts);
    expect(await listed(site, after[0])).toEqual(after);
    expect(result.stdout).toContain(`was: ${urls(members)}\n`);
    expect(result.stdout).toContain(`now: ${urls(after)}\n`);
    await writer.goesOn();
    members = after;
    return result;
  }

  const grown = await change('add', ['b', 'c'], ['a', 'b', 'c']);
  expect(grown.stderr).toMatch(/c: accepted\n.*c: started\n.*c: voter\n/s);
  await change('add', ['d', 'e'], ['a', 'b', 'c', 'd', 'e']);
  const shrunk = await change('remove', ['a', 'b'], ['c', 'd', 'e']);
  await change('remove', ['c', 'd'], ['e']);

  const aside = /the data of a is set aside in (\S+)/.exec(shrunk.stderr)[1];
  expect(await readdir(join(aside, 'member'))).toContain('wal');
  expect(await site.etcdPids()).toEqual(await site.etcdPids('e'));
  await expectSettled(site, ['e'], writer);
});

test.concurrent("two hosts added right after forming join in turn, and etcd's 5 s rule shows as a wait", async ({
  site,
}) => {
  const writer = await running(site, ['a', 'b', 'c'], ['d', 'e']);
  const seen = [];
  const add = await site.quorate.send(C, 'add', { hosts: ['d', 'e'] });
  await add.wait({ onProgress: (operation) => seen.push(operation) });

  expect(seen.flatMap(({ waitingFor }) => waitingFor)).toContainEqual(
    expect.objectContaining({ code: 'etcd-settling', message: expect.stringContaining('5 s') }),
  );
  expect(seen.filter(({ state }) => state === 'blocked')).toEqual([]);
  const changes = await changesSince(site);
  const [first, second] = changes[0] === 'admitted d' ? 'de' : 'ed';
  expect(changes).toEqual([
    `admitted ${first}`,
    `promoted ${first}`,
    `admitted ${second}`,
    `promoted ${second}`,
  ]);
  await expectSettled(site, ['a', 'b', 'c', 'd', 'e'], writer);
});
