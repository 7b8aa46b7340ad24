import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { Etcd3 } from 'etcd3';
import { expect } from 'vitest';
import { followersOf, formWhole, memberOn } from '../support/health.ts';
import type { Network } from '../support/network.ts';
import { test } from '../support/network-test.ts';
import type { Site } from '../support/site.ts';
import { until } from '../support/until.ts';

const HOSTS = ['a', 'b', 'c'];

const RELAY = `
const net = require('node:net');
const [path, host, port] = process.argv.slice(1);
net
  .createServer((near) => require('node:stream').pipeline(near, net.connect(port, host), near, Boolean))
  .listen(path, () => console.log('listening'));
`;

/** A local address that leads to a member through the router, which no cut between hosts affects. */
async function relayTo(site: Site, network: Network, clientUrl: string) {
  const { hostname, port } = new URL(clientUrl);
  const path = `${site.dir}/${hostname}.sock`;
  const far = spawn('ip', [
    'netns',
    'exec',
    network.router,
    process.execPath,
    '-e',
    RELAY,
    path,
    hostname,
    port,
  ]);
  site.onClose(() => far.kill());
  await once(far.stdout, 'data');
  const near = createServer((socket) => pipeline(socket, connect(path), socket, Boolean));
  site.onClose(() => near.close());
  await once(near.listen(0, '127.0.0.1'), 'listening');
  return `https://127.0.0.1:${near.address().port}`;
}

test('a client from etcdOptions leaves a member that is cut off from its peers, and so do its watches', async ({
  site,
  network,
}) => {
  await network.startAgents(HOSTS);
  const formed = await formWhole(site, 'prod', HOSTS);
  const [cutOff, other] = followersOf(formed);
  const hosts = await Promise.all(
    [cutOff, other, formed.leader].map((host) => relayTo(site, network, memberOn(formed, host).clientUrl)),
  );
  async function clientOf(hosts: string[]) {
    const etcd = new Etcd3({ ...(await site.quorate.etcdOptions('prod')), hosts });
    site.onClose(() => etcd.close());
    return etcd;
  }
  const [etcd, alone] = [await clientOf(hosts), await clientOf(hosts.slice(0, 1))];
  await alone.put('before').value('the cut');
  // A client chooses the member for its watches at random, so there are enough for one to choose each.
  const watches = await Promise.all(
    Array.from({ length: 12 }, async () => {
      const seen = new Set<string>();
      const watcher = await (await clientOf(hosts)).watch().prefix('key/').create();
      watcher.on('put', ({ key }) => seen.add(String(key)));
      return seen;
    }),
  );

  await network.cut(cutOff, 'etcd');
  await until('it has no leader', async () => (await alone.maintenance.status()).leader === '0');
  const keys = Array.from({ length: 20 }, (_, n) => `key/${n}`);
  for (const key of keys) {
    await etcd.put(key).value(key);
    expect(await etcd.get(key)).toBe(key);
  }
  await until('every watch has seen every write', () => watches.every(({ size }) => size === keys.length));

  await expect(alone.put('refused').value('')).rejects.toThrow(/no leader/);
  const { kvs } = await alone.kv.range({ key: Buffer.from('before'), serializable: true });
  expect(String(kvs[0].value)).toBe('the cut');
});
