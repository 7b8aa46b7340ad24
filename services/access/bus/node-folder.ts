import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import * as z from 'zod';
import { BusError } from '../../../shared/bus/bus.ts';
import type { NatsBus } from '../../../shared/bus/nats/bus.ts';
import { parseHosts } from '../../../shared/bus/nats/login.ts';
import { accessStale, askNodes, type BusNode, reloadNode, TAGS } from '../../../shared/bus/nats/nodes.ts';
import type { Grant } from '../../../shared/contracts/access.ts';
import { errorMessage, type Reason } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import type { Subject } from '../../../shared/pki/issuer.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { createFile, makeFolder, readJson, replaceFile, writeJson } from '../../../shared/runtime/files.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { updateFile } from '../../../shared/runtime/update-file.ts';
import type { BusSecrets, SecretStore } from '../secret/store.ts';
import { accountsConfig } from './accounts.ts';
import { describeBusCas, findSignedBy, issueBusIdentity } from './identity.ts';

const LAYOUT = 'nats-cluster.conf';
/** Nodes are checked this often, in case one was frozen or cut off when access changed. */
const RECHECK_MS = 5000;
const POLL_MS = 50;
/** A node is a client of the others on its routes. */
const NODE_USES: Subject['uses'] = ['server', 'client'];

/** This records the folder from which the NATS node on a server's machine reads its configuration. */
const NodeFolder = z.object({ v: z.literal(1), path: z.string(), id: z.string() });
export type NodeFolder = z.infer<typeof NodeFolder>;
const Reloaded = z.object({ error: z.object({ description: z.string() }).optional() });

const recordPath = (dir: string) => join(dir, 'node.json');
export const readNodeFolder = (dir: string) => readJson(recordPath(dir), NodeFolder);

/** The count grows with every grant, rotation and revocation. */
const countAccessChanges = (grants: Grant[]) => grants.reduce((sum, { number }) => sum + number, 0);

function renderNodeConfig({ path, id }: NodeFolder, secrets: BusSecrets, grants: Grant[]): string {
  return [
    '# Written by Quorate, and again at each change of access. It holds passwords.',
    `QUORATE_IDENTITY: ${JSON.stringify(join(path, 'identity.pem'))}`,
    `QUORATE_CA: ${JSON.stringify(join(path, 'ca.pem'))}`,
    `server_tags: ${JSON.stringify([`${TAGS.folder}${id}`, `${TAGS.grants}${countAccessChanges(grants)}`, `${TAGS.secrets}${secrets.version}`])}`,
    accountsConfig(secrets, grants, { reachNodes: true }),
  ].join('\n');
}

export const writeNodeConfig = (folder: NodeFolder, secrets: BusSecrets, grants: Grant[]): Promise<void> =>
  updateFile(join(folder.path, 'quorate.conf'), renderNodeConfig(folder, secrets, grants), {
    draft: `${process.pid}.draft`,
  });

/** Writes all of a node's files except its accounts, and records the folder for the server in `dir`. */
export async function prepareNodeFolder(
  dir: string,
  path: string,
  secrets: BusSecrets,
  urls: string[],
  aliases: string[],
): Promise<{ folder: NodeFolder; ca: string; layout: string }> {
  const hosts = urls.flatMap(parseHosts);

  const identity = await issueBusIdentity(secrets.identity, [...hosts, ...aliases], NODE_USES);
  const ca = await describeBusCas(secrets.trusted);
  const root = dirname(createRequire(import.meta.url).resolve('quorate/package.json'));
  await makeFolder(path);
  await replaceFile(join(path, 'identity.pem'), identity);
  await replaceFile(join(path, 'ca.pem'), ca);
  await createFile(join(path, LAYOUT), await readFile(join(root, 'compose', LAYOUT), 'utf8'));
  const folder = {
    v: 1,
    path,
    id: (await readNodeFolder(dir))?.id ?? systemRandom.id().toLowerCase(),
  } as const;
  await writeJson(recordPath(dir), folder);
  return { folder, ca, layout: join(path, LAYOUT) };
}

/** Gives a node the certificate and the CAs that its secrets now call for. The certificate keeps its names. */
export async function renewNodeIdentity(
  { path }: NodeFolder,
  secrets: BusSecrets,
  ca: string,
): Promise<void> {
  const file = join(path, 'identity.pem');
  const identity = await readFile(file, 'utf8');
  await updateFile(join(path, 'ca.pem'), ca);
  if (await findSignedBy(secrets.identity, identity)) return;
  const altNames = new X509Certificate(identity).subjectAltName?.split(', ') ?? [];
  const names = altNames.map((name) => name.replace(/^(DNS|IP Address):/, ''));
  await replaceFile(file, await issueBusIdentity(secrets.identity, names, NODE_USES));
}

/**
 * Keeps the node that reads `folder` up to date with the grants. Each server does this for the node on its own
 * machine.
 */
export function syncNodeFolder(
  bus: NatsBus,
  folder: NodeFolder,
  store: SecretStore,
  { clock, log, signal }: Runtime,
) {
  const mutex = new KeyedMutex();
  const isOwn = (node: BusNode) => node.folder === folder.id;
  let written: number | undefined;
  /** Whether the node has yet to load the file. Its tags do not show that after an expiry, which changes no count. */
  let isReloadDue = false;

  async function reload({ id, name }: BusNode): Promise<void> {
    // After one reload a new account can connect, but its imports lead nowhere.
    for (const _ of [1, 2]) {
      const answer = parseBody(Reloaded, await bus.request(reloadNode(id), {}, TIMING.reconfigureMs / 4));
      const failure = answer.ok ? answer.value.error?.description : answer.error.message;
      if (failure) throw new Error(`the node ${name} cannot reload its configuration: ${failure}`);
    }
    isReloadDue = false;
  }

  /** Resolves with a warning if some node still lacks these grants, as when its own server is down. */
  async function enforce(grants: Grant[]): Promise<Reason[]> {
    const secrets = store.onBus;
    await writeNodeConfig(folder, secrets, grants);
    written = countAccessChanges(grants);
    isReloadDue = true;
    const nodes = await askNodes(bus);
    // A rotation of the secret must not go on while this node still runs by an earlier phase.
    if (store.secret.retiring && !nodes.some(isOwn))
      throw new BusError("this server's NATS node does not answer");
    for (const node of nodes.filter(isOwn)) await reload(node);
    for (const deadline = clock.now() + TIMING.requestTimeoutMs; ; await sleep(clock, POLL_MS, signal)) {
      const stale = (await askNodes(bus, nodes.length || undefined)).filter(
        (node) => node.grants < countAccessChanges(grants),
      );
      if (stale.length === 0) return [];
      if (clock.now() > deadline || signal.aborted) return [accessStale(stale)];
    }
  }

  async function recheck(): Promise<void> {
    for (; !signal.aborted; await sleep(clock, RECHECK_MS, signal)) {
      const stale = (await askNodes(bus)).filter(
        (node) =>
          isOwn(node) &&
          (isReloadDue || node.grants < (written ?? 0) || node.secrets !== store.onBus.version),
      );
      for (const node of stale) {
        await mutex
          .run('node', () => reload(node))
          .catch((error) => error instanceof BusError || log.error(errorMessage(error)));
      }
    }
  }

  return { enforcer: (grants: Grant[]) => mutex.run('node', () => enforce(grants)), stopped: recheck() };
}
