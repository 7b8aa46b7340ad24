import { X509Certificate } from 'node:crypto';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { BUS_AUTHORITY } from '../../../shared/bus/nats/login.ts';
import { Address, hostPort, isWildcard } from '../../../shared/contracts/address.ts';
import type { Listen } from '../../../shared/contracts/listen.ts';
import { Issuer, type Subject } from '../../../shared/pki/issuer.ts';
import { derivePublicKey, newKey } from '../../../shared/pki/keys.ts';
import type { Secret } from '../../../shared/pki/secret.ts';
import { isDiskFull, makeFolder, readText, replaceFile } from '../../../shared/runtime/files.ts';
import { outwardAddresses } from '../../../shared/runtime/network.ts';
import type { BusAddress } from './accounts.ts';

/** The bus's key is on the same machine as the secret, so a shorter lifetime would protect nothing. */
const LIFETIME_MS = 100 * 365 * 24 * 60 * 60_000;

/** Returns a new key and its certificate for a nats-server as one PEM text, and the certificate of the bus's CA. */
export async function issueBusIdentity(
  secret: Secret,
  names: string[],
  uses: Subject['uses'],
): Promise<{ identity: string; ca: string }> {
  const issuer = await Issuer.derive(secret.derive('bus authority'), BUS_AUTHORITY);
  const key = newKey();
  // The NATS client for Node checks the certificate against "localhost" whenever it dials an IP address.
  const subject = { publicKey: derivePublicKey(key), holder: 'bus', names: [...names, 'localhost'], uses };
  const certificate = await issuer.sign(subject, new Date(), LIFETIME_MS);
  return { identity: `${certificate}${key}`, ca: issuer.certificate };
}

function isSignedBy(pem: string, ca: string): boolean {
  try {
    return new X509Certificate(pem).verify(new X509Certificate(ca).publicKey);
  } catch {
    return false;
  }
}

/** A CA's certificate differs each time that it is derived. Keeping the first one keeps credentials files stable. */
async function keepFirstCaCertificate(dir: string, certificate: string): Promise<string> {
  const path = join(dir, 'bus-ca.pem');
  const kept = await readText(path);
  if (kept && isSignedBy(kept, certificate)) return kept;
  await replaceFile(path, certificate);
  return certificate;
}

/** Issues a certificate to the server's own bus. It returns the `tls` block for nats-server, and the bus's address. */
export async function identifyBus(
  dir: string,
  secret: Secret,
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
  const { identity, ca } = await issueBusIdentity(secret, [...advertised, ...own, ...machine], ['server']);
  const path = join(dir, 'nats', 'identity.pem');
  await makeFolder(join(dir, 'nats'));
  await replaceFile(path, identity).catch(async (error) => {
    // On a full disk the certificate from the last start will do, since Quorate's clients accept this bus under any
    // name.
    const kept = isDiskFull(error) && (await readText(path));
    if (!kept || !isSignedBy(kept, ca)) throw error;
  });
  return {
    site: {
      urls: (advertised.length > 0 ? advertised : own).map((name) => `tls://${hostPort(name, port)}`),
      ca: await keepFirstCaCertificate(dir, ca),
    },
    // After a restart all hosts begin their handshakes at once, which takes longer than the default timeout of 2
    // seconds.
    tlsConfig: `tls {\n  cert_file: ${JSON.stringify(path)}\n  key_file: ${JSON.stringify(path)}\n  timeout: 10\n}\n`,
  };
}
