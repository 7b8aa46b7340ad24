import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import type { IncomingMessage } from 'node:http';
import { Agent, request } from 'node:https';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import type { Site } from './site.ts';
import { until } from './until.ts';

export const kubeApiserver =
  process.env.QUORATE_TEST_KUBE_APISERVER ||
  (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, 'kube-apiserver'))
    .find(existsSync);

export const HOW_TO_GET_IT = `there is no kube-apiserver on PATH or in QUORATE_TEST_KUBE_APISERVER. To get one:
  micromamba create -y -p ./kube -c conda-forge kubernetes-server=1.34
  export QUORATE_TEST_KUBE_APISERVER=$PWD/kube/bin/kube-apiserver`;

const CONFIG_MAPS = '/api/v1/namespaces/default/configmaps';

/**
 * Returns a client for a kube-apiserver on loopback, and the flags to start that server with, apart from those for
 * etcd. Its own files go in `folder`. One in another network namespace is reached through `socketPath`.
 */
export async function apiserverOn(site: Site, folder = site.dir, socketPath?: string) {
  const [port, token] = [site.ports.take(), randomUUID()];
  const [key, tokens] = ['service-accounts.key', 'tokens.csv'].map((name) => join(folder, name));
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  await writeFile(key, privateKey.export({ type: 'sec1', format: 'pem' }));
  await writeFile(tokens, `${token},test,test,system:masters\n`);
  // The apiserver signs its own serving certificate. What is under test is its TLS towards etcd.
  const agent = new Agent({ keepAlive: true, rejectUnauthorized: false });
  site.onClose(() => agent.destroy());
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };

  const open = (path: string, body?: object) =>
    new Promise<IncomingMessage>((resolve, reject) => {
      const method = body ? 'POST' : 'GET';
      request({ host: '127.0.0.1', port, socketPath, path, method, agent, headers }, resolve)
        .on('error', reject)
        .end(body && JSON.stringify(body));
    });
  async function call(path: string, body?: object) {
    const reply = await json(await open(path, body));
    if (reply.kind === 'Status') throw new Error(`${reply.code} ${reply.message}`);
    return reply;
  }
  const namesAt = async (path: string) => (await call(path)).items.map(({ metadata }) => metadata.name);

  return {
    port,
    flags: [
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      `--secure-port=${port}`,
      '--endpoint-reconciler-type=none',
      `--cert-dir=${join(folder, 'apiserver')}`,
      `--token-auth-file=${tokens}`,
      `--service-account-key-file=${key}`,
      `--service-account-signing-key-file=${key}`,
      '--service-account-issuer=https://kubernetes.default.svc',
      '--service-cluster-ip-range=10.96.0.0/24',
    ],
    version: async () => (await call('/version')).gitVersion,
    create: (name: string) => call(CONFIG_MAPS, { metadata: { name } }),
    names: () => namesAt(CONFIG_MAPS),
    /** Reads from the apiserver's watch cache, without asking etcd. */
    cachedNames: () => namesAt(`${CONFIG_MAPS}?resourceVersion=0`),
    watch: () => open(`${CONFIG_MAPS}?watch=1`),
  };
}

/** Creates ConfigMaps from four clients that never retry, and follows them on one watch that is never reopened. */
export async function startLoad(api: Awaited<ReturnType<typeof apiserverOn>>) {
  const created: string[] = [];
  const watched = new Set<string>();
  let tally = { requests: 0, failures: [] as string[], longestMs: 0 };
  let writing = true;

  const response = await api.watch();
  const watch = createInterface({ input: response });
  watch.on('line', (line) => watched.add(JSON.parse(line).object.metadata.name));
  // The watch breaks when the apiserver ends. An earlier break shows up as objects that the watch never sees.
  watch.on('error', Boolean);

  async function write() {
    while (writing) {
      const [name, startedAt] = [randomUUID(), performance.now()];
      await api.create(name).then(
        () => created.push(name),
        (error) => tally.failures.push(error.message),
      );
      tally.requests++;
      tally.longestMs = Math.max(tally.longestMs, Math.round(performance.now() - startedAt));
      await delay(50);
    }
  }
  const writers = Promise.all(Array.from({ length: 4 }, write));

  return {
    created,
    /** Returns the clients' requests, failures and longest wait while `change` ran and for 200 more writes. */
    async during(change: () => Promise<unknown>) {
      tally = { requests: 0, failures: [], longestMs: 0 };
      await change();
      const since = created.length;
      await until('writes go on', () => created.length > since + 200, 90_000);
      await until('the watch has every object', () => created.every((name) => watched.has(name)), 90_000);
      return { ...tally };
    },
    async stop() {
      writing = false;
      await writers;
      // An open watch would hold up the apiserver's shutdown.
      watch.close();
      response.destroy();
    },
  };
}
