import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { get } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { TLS_FILES } from '../../services/agent/host/keyring.ts';

/** For each open site, the folder that holds its agents' folders. */
export const agentRoots = new Set<string>();
/** The folders with the files of etcds that run without Quorate, by client port. */
export const bareFolders = new Map<number, string>();

const listFolder = (folder: string) => (existsSync(folder) ? readdirSync(folder) : []);

function readAssignment(path: string) {
  try {
    return JSON.parse(readFileSync(path, 'utf8')).assignment;
  } catch {
    // The file is a temporary one that has been renamed since, or a record that a test has damaged.
    return undefined;
  }
}

/** Returns the TLS folder of the member on a port, or else that of one of its peers. */
function findTlsFolder(port: number) {
  const isThere = ({ placement }) => placement.clientPort === port || placement.peerPort === port;
  const found = [...agentRoots]
    .flatMap((root) => listFolder(root).map((name) => join(root, name)))
    .flatMap((dir) =>
      listFolder(join(dir, 'tls')).flatMap((name) => {
        const assignment = readAssignment(join(dir, 'members', `${name}.json`));
        const folder = join(dir, 'tls', name);
        const whole = Object.values(TLS_FILES).every((file) => existsSync(join(folder, file)));
        if (!whole || !assignment || !(isThere(assignment) || assignment.peers.some(isThere))) return [];
        const keyWrittenMs = statSync(join(folder, TLS_FILES.key), { throwIfNoEntry: false })?.mtimeMs ?? 0;
        return { folder, keyWrittenMs, own: isThere(assignment) && assignment.intent !== 'retire' };
      }),
    )
    // A machine that takes a member over makes a new key, and the key on the machine before it is revoked.
    .sort((a, b) => b.keyWrittenMs - a.keyWrittenMs);
  return (found.find(({ own }) => own) ?? found[0])?.folder;
}

/**
 * Returns the TLS files with which a test can call the member at a URL. They are borrowed from that member's agent, so
 * they are available while the control plane is down, and add nothing to the log.
 */
export function filesFor(url: string) {
  if (!url.startsWith('https:')) return undefined;
  const port = Number(new URL(url).port);
  const folder = bareFolders.get(port) ?? findTlsFolder(port);
  return (
    folder && Object.fromEntries(Object.entries(TLS_FILES).map(([use, file]) => [use, join(folder, file)]))
  );
}

/** Returns those files' contents in the form that `etcd3` takes. */
export function readCredentials(url: string) {
  const files = filesFor(url);
  if (!files) return undefined;
  const [rootCertificate, certChain, privateKey] = [files.clientCa, files.admin, files.key].map((it) =>
    readFileSync(it),
  );
  return { rootCertificate, certChain, privateKey };
}

export function etcdctlFlags(endpoints: string[]) {
  const files = endpoints.map(filesFor).find(Boolean);
  const tls = files ? [`--cacert=${files.clientCa}`, `--cert=${files.admin}`, `--key=${files.key}`] : [];
  return [`--endpoints=${endpoints.join(',')}`, ...tls];
}

/** Returns the body of an HTTPS response. It rejects if either side refuses the other. */
export const httpsGet = (url: string, files: { ca: string; cert?: string; key?: string }, more = {}) =>
  new Promise<string>((resolve, reject) => {
    const pems = Object.fromEntries(Object.entries(files).map(([use, path]) => [use, readFileSync(path)]));
    get(url, { ...pems, agent: false, ...more }, (response) => resolve(text(response))).on('error', reject);
  });

/** Sends a GET to a peer port, with a peer's certificate. */
export function peerGet(url: string) {
  const { peerCa: ca, peer: cert, key } = filesFor(url);
  return httpsGet(url, { ca, cert, key });
}
