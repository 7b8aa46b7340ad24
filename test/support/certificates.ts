import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { httpsGet } from './etcd-credentials.ts';
import type { Site } from './site.ts';

export type ClientFiles = { ca: string; cert: string; key: string };

/** Runs the CLI with `--json`, expects it to succeed, and returns its answer. */
export async function cliJson(site: Site, ...args: string[]) {
  const { code, stdout, stderr } = await site.cli(...args, '--json');
  expect(code, stdout + stderr).toBe(0);
  return JSON.parse(stdout);
}

/** Runs `cert issue` for an application, as its cron job would. */
export async function issue(site: Site, cluster: string, name: string, ...flags: string[]) {
  const { changed, ca, cert, key } = await cliJson(
    site,
    'cert',
    'issue',
    cluster,
    name,
    '--out',
    join(site.dir, 'apps', cluster, name),
    ...flags,
  );
  return { changed, files: { ca, cert, key } };
}

/** Copies files as a thief would, so that they stay as they are. */
export function steal(site: Site, files: ClientFiles): ClientFiles {
  const folder = join(site.dir, 'stolen', Math.random().toString(36).slice(2));
  for (const [use, path] of Object.entries(files)) cpSync(path, join(folder, use));
  return { ca: join(folder, 'ca'), cert: join(folder, 'cert'), key: join(folder, 'key') };
}

/** Copies the certificate that administers a host's member, and the one for its peer port. */
export function stealFromHost(site: Site, host: string, cluster: string) {
  const root = join(site.agentDir(host), 'tls');
  const file = (name: string) =>
    join(
      root,
      readdirSync(root).find((it) => it.startsWith(`${cluster}.`)),
      name,
    );
  return {
    admin: steal(site, { ca: file('client-ca.crt'), cert: file('admin.crt'), key: file('member.key') }),
    peer: steal(site, { ca: file('peer-ca.crt'), cert: file('peer.crt'), key: file('member.key') }),
  };
}

/** Whether each of these ports answers a new connection. With `verify` off, only the member's side can refuse. */
export const answers = (urls: string[], files: ClientFiles, { verify = true } = {}) =>
  Promise.all(
    urls.map((url) =>
      httpsGet(`${url}/version`, files, { rejectUnauthorized: verify }).then(
        (body) => body.includes('etcdserver'),
        () => false,
      ),
    ),
  );

export const expectAccepted = async (urls: string[], files: ClientFiles) =>
  expect(await answers(urls, files)).toEqual(urls.map(() => true));

export const expectRefused = async (urls: string[], files: ClientFiles) =>
  expect(await answers(urls, files, { verify: false })).toEqual(urls.map(() => false));

export const toCredentials = ({ ca, cert, key }: ClientFiles) => ({
  rootCertificate: readFileSync(ca),
  certChain: readFileSync(cert),
  privateKey: readFileSync(key),
});

const KEY_COMMANDS = {
  rsa: ['genrsa', '-traditional', '2048'],
  // This writes a block of parameters before the key.
  ec: ['ecparam', '-name', 'secp384r1', '-genkey'],
  pkcs8: ['genpkey', '-algorithm', 'EC', '-pkeyopt', 'ec_paramgen_curve:P-256'],
  ed25519: ['genpkey', '-algorithm', 'ed25519'],
};

interface OpensslOptions {
  kind?: keyof typeof KEY_COMMANDS;
  issuer?: { cert: string; key: string };
  extensions?: string[];
  days?: number;
}

const CA_EXTENSIONS = ['basicConstraints=critical,CA:TRUE', 'keyUsage=critical,keyCertSign,digitalSignature'];
export const CLIENT_EXTENSIONS = ['basicConstraints=CA:FALSE', 'extendedKeyUsage=clientAuth'];

/** Makes a key and a certificate with openssl. By default that is a root CA. */
export function opensslCertificate(
  folder: string,
  name: string,
  { kind = 'pkcs8', issuer, extensions = CA_EXTENSIONS, days = 3650 }: OpensslOptions = {},
) {
  mkdirSync(folder, { recursive: true });
  const [cert, key, config] = ['crt', 'key', 'cnf'].map((ending) => join(folder, `${name}.${ending}`));
  const openssl = (args: string[], input?: Buffer) => execFileSync('openssl', args, { input, stdio: 'pipe' });
  writeFileSync(key, openssl(KEY_COMMANDS[kind]));
  writeFileSync(config, extensions.join('\n'));
  const request = openssl(['req', '-new', '-key', key, '-subj', `/O=Example/CN=${name}`]);
  const signer = issuer ? ['-CA', issuer.cert, '-CAkey', issuer.key] : ['-signkey', key];
  openssl(['x509', '-req', '-days', `${days}`, '-extfile', config, '-out', cert, ...signer], request);
  return { cert, key };
}
