import { X509Certificate } from 'node:crypto';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { BUS_AUTHORITY } from '../../../shared/bus/nats/login.ts';
import { Address, hostPort, isWildcard } from '../../../shared/contracts/address.ts';
import type { Listen } from '../../../shared/contracts/listen.ts';
import { Issuer, type Subject } from '../../../shared/pki/issuer.ts';
import { derivePublicKey, newKey } from '../../../shared/pki/keys.ts';
import { isIssuedBy, parseCertificates } from '../../../shared/pki/pem.ts';
import type { Secret } from '../../../shared/pki/secret.ts';
import { isDiskFull, makeFolder, readText, replaceFile } from '../../../shared/runtime/files.ts';
import { outwardAddresses } from '../../../shared/runtime/network.ts';
import { updateFile } from '../../../shared/runtime/update-file.ts';
import type { BusSecrets } from '../secret/store.ts';
import type { BusAddress } from './accounts.ts';

/** The bus's key is on the same machine as the secret, so a shorter lifetime would protect nothing. */
const LIFETIME_MS = 100 * 365 * 24 * 60 * 60_000;

const busIssuer = (secret: Secret): Promise<Issuer> =>
  Issuer.derive(secret.derive('bus authority'), BUS_AUTHORITY);

/** Returns a new key and its certificate for a nats-server, as one PEM text. */
export async function issueBusIdentity(
  secret: Secret,
  names: string[],
  uses: Subject['uses'],
): Promise<string> {
  const key = newKey();
  // The NATS client for Node checks the certificate against "localhost" whenever it dials an IP address.
  const subject = { publicKey: derivePublicKey(key), holder: 'bus', names: [...names, 'localhost'], uses };
  return `${await (await busIssuer(secret)).sign(subject, new Date(), LIFETIME_MS)}${key}`;
}

/** Returns the first certificate in a PEM text that a secret's CA for the bus has signed, which may be that CA's own. */
export async function findSignedBy(secret: Secret, pem: string): Promise<X509Certificate | undefined> {
  const ca = new X509Certificate((await busIssuer(secret)).certificate);
  try {
    return parseCertificates(pem).find((certificate) => isIssuedBy(certificate, ca));
  } catch {
    // A damaged file is written anew.
    return undefined;
  }
}

/**
 * Returns the certificates of these secrets' CAs for the bus. One differs each time that it is derived, so those in
 * `known` are kept, which keeps credentials files stable.
 */
export async function describeBusCas(secrets: Secret[], known = ''): Promise<string> {
  const describe = async (secret: Secret) =>
    (await findSignedBy(secret, known))?.toString() ?? (await busIssuer(secret)).certificate;
  return (await Promise.all(secrets.map(describe))).join('');
}

function renderTlsConfig(identityPath: string, signer: Secret): string {
  return [
    // The bus is reloaded only when this text changes, so the text has to change with the certificate's CA.
    `# The certificate is from the secret ${signer.id}.`,
    'tls {',
    `  cert_file: ${JSON.stringify(identityPath)}`,
    `  key_file: ${JSON.stringify(identityPath)}`,
    // After a restart all hosts begin their handshakes at once, which takes longer than the default of 2 seconds.
    '  timeout: 10',
    '}',
    '',
  ].join('\n');
}

/** Issues a certificate to the server's own bus. It returns the `tls` block for nats-server, and the bus's address. */
export async function identifyBus(
  dir: string,
  secrets: BusSecrets,
  { address, port }: Listen,
  advertised: string[],
): Promise<{ site: BusAddress; tlsConfig: string }> {
  const reachable = outwardAddresses().filter((it) => address === '::' || !it.includes(':'));
  const own = isWildcard(address)
    ? [...reachable, ...(reachable.length > 0 ? [] : ['127.0.0.1'])]
    : [address];
  const machine = isWildcard(address)
    ? [Address.safeParse(hostname()).data ?? [], '127.0.0.1', '::1'].flat()
    : [];
  const identity = await issueBusIdentity(secrets.identity, [...advertised, ...own, ...machine], ['server']);
  const path = join(dir, 'nats', 'identity.pem');
  await makeFolder(join(dir, 'nats'));
  await replaceFile(path, identity).catch(async (error) => {
    // On a full disk the certificate from the last start will do, since Quorate's clients accept this bus under any
    // name.
    const kept = isDiskFull(error) && (await readText(path));
    if (!kept || !(await findSignedBy(secrets.identity, kept))) throw error;
  });
  const caPath = join(dir, 'bus-ca.pem');
  const ca = await describeBusCas(secrets.trusted, await readText(caPath));
  await updateFile(caPath, ca);
  return {
    site: {
      urls: (advertised.length > 0 ? advertised : own).map((name) => `tls://${hostPort(name, port)}`),
      ca,
    },
    tlsConfig: renderTlsConfig(path, secrets.identity),
  };
}
