import { execFile } from 'node:child_process';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { expect } from 'vitest';
import { test } from '../support/test.ts';
import { modelEtcd, realEtcd } from './etcd-labs.ts';
import { createFounders, formCluster, getAnswer, getErrorKind } from './members.ts';
import { contract } from './sides.ts';

const testBoth = contract(modelEtcd, realEtcd);

testBoth('a call that was given up before the first quorum does not take effect with it', async (lab) => {
  const [a, b] = createFounders(lab, ['a', 'b']);
  await a.start();
  expect(await getErrorKind(lab.etcd.fence(a, 'f'))).toBe('unreachable');

  await b.start();
  await a.serves();
  expect(await getAnswer(lab, () => lab.etcd.flush(a))).toBe('done');
  expect((await a.status()).alarms).toEqual([]);
});

/** A program that calls one member with and without TLS, closes the client, and should then exit. */
const CALLER = `
import { createSecureContext } from 'node:tls';
import { EtcdClient } from './services/agent/etcd/client.ts';

const plain = JSON.parse(process.argv[2]);
const secure = JSON.parse(process.argv[2].replaceAll('http:', 'https:'));
const context = createSecureContext();
const etcd = new EtcdClient(() => ({ client: context, peer: context }));
const { signal } = new AbortController();
const print = (error) => console.log(error.kind);

for (const to of [plain, secure]) {
  etcd.defragment(to, signal).catch(print);
}
const probes = [plain, secure].flatMap((to) => [etcd.status(to), etcd.probePeer(to)]);
Promise.all(probes.map((probe) => probe.catch(print))).then(() => etcd.close());
`;

test.concurrent('a frozen member does not keep a process alive that has closed its client', async ({
  site,
}) => {
  const outfile = join(site.dir, 'caller.cjs');
  const stdin = { contents: CALLER, resolveDir: resolve() };
  await build({ stdin, outfile, bundle: true, platform: 'node', packages: 'external' });
  const [a] = await formCluster(await realEtcd(site), ['a']);
  a.process.freeze();

  const endpoint = { id: a.id, clusterId: a.clusterId, clientUrl: a.clientUrl, peerUrl: a.peerUrl };
  const { stdout } = await promisify(execFile)(process.execPath, [outfile, JSON.stringify(endpoint)], {
    env: { NODE_PATH: resolve('node_modules') },
    timeout: 30_000,
  });
  expect(stdout.trim().split('\n')).toEqual(Array(6).fill('unreachable'));
});
