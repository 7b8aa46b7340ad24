import { X509Certificate } from 'node:crypto';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { BUS_AUTHORITY } from '../../../shared/bus/nats/login.ts';
import { Address, hostPort, isWildcard } from '../../../shared/contracts/address.ts';
import type { Listen } from '../../../shared/contracts/listen.ts';
import { Authority, type Subject } from '../../../shared/pki/authority.ts';
import { newKey, publicKeyOf } from '../../../shared/pki/keys.ts';
import type { Secret } from '../../../shared/pki/secret.ts';
import { isDiskFull, makeFolder, readText, replaceFile } from '../../../shared/runtime/files.ts';
import { outwardAddresses } from '../../../shared/runtime/network.ts';
import type { BusAddress } from './accounts.ts';

/** The key lies on the same machine as the secret, so an earlier end would protect nothing. */
const LIFETIME_MS = 100 * 365 * 24 * 60 * 60_000;

/** A nats-server's certificate and new key as one PEM text, and the bus's CA. */
export function busIdentityOf(
  secret: Secret,
  names: string[],
  uses: Subject['uses'],
): { identity: string; ca: string } {
  const authority = new Authority(secret.derive('bus authority'), BUS_AUTHORITY);
  const key = newKey();
  // The stock client for Node holds a certificate against "localhost" whenever it dials an IP address.
  const subject = { publicKey: publicKeyOf(key), holder: 'bus', names: [...names, 'localhost'], uses };
  return { identity: `${authority.sign(subject, new Date(), LIFETIME_MS)}${key}`, ca: authority.certificate };
}

function isSameAuthority(pem: string, other: string): boolean {
  try {
    return new X509Certificate(pem).verify(new X509Certificate(other).publicKey);
  } catch {
    return false;
  }
}

/** An authority's certificate differs each time that it is made. The first is kept, so that credentials files do not. */
async function steadyCertificate(dir: string, certificate: string): Promise<string> {
  const path = join(dir, 'bus-ca.pem');
  const kept = await readText(path);
  if (kept && isSameAuthority(kept, certificate)) return kept;
  await replaceFile(path, certificate);
  return certificate;
}

/** Gives a server's own bus a certificate. Returns the `tls` block that uses it, and what clients need to know. */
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
  const { identity, ca } = busIdentityOf(secret, [...advertised, ...own, ...machine], ['server']);
  const path = join(dir, 'nats', 'identity.pem');
  await makeFolder(join(dir, 'nats'));
  await replaceFile(path, identity).catch(async (error) => {
    // The last start's certificate serves as well: Quorate's clients accept this bus under any name.
    const kept = isDiskFull(error) && (await readText(path));
    if (!kept || !isSameAuthority(kept, ca)) throw error;
  });
  return {
    site: {
      urls: (advertised.length > 0 ? advertised : own).map((name) => `tls://${hostPort(name, port)}`),
      ca: await steadyCertificate(dir, ca),
    },
    // After a restart every host shakes hands at once, which takes longer than the 2 s that are usual.
    tlsConfig: `tls {\n  cert_file: ${JSON.stringify(path)}\n  key_file: ${JSON.stringify(path)}\n  timeout: 10\n}\n`,
  };
}
