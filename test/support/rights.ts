import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Site } from './site.ts';

/** Returns the header with which a name calls HTTP under its own credentials. */
export function basicLogin(site: Site, name: string) {
  const { user, password } = JSON.parse(readFileSync(site.credentials(name), 'utf8'));
  return { authorization: `Basic ${btoa(`${user}:${password}`)}` };
}

/** Writes a self-signed certificate for loopback and its key, as `NAME.crt` and `NAME.key`. */
export function writeSelfSigned(folder: string, name: string) {
  const files = { cert: join(folder, `${name}.crt`), key: join(folder, `${name}.key`) };
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', files.key];
  const subject = ['-subj', `/CN=${name}`, '-addext', 'subjectAltName=IP:127.0.0.1'];
  execFileSync('openssl', ['req', '-x509', ...key, ...subject, '-out', files.cert], { stdio: 'pipe' });
  return files;
}
