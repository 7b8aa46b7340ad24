import { unescape as percentDecode } from 'node:querystring';
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import { type ConnectionOptions, credsAuthenticator, ErrorCode, nkeyAuthenticator } from 'nats';
import type { Credentials } from '../../contracts/access.ts';
import { errnoCode, errorMessage, type Reason } from '../../contracts/errors.ts';
import { hasExpired, parseStatedLimits } from '../../contracts/grant-limits.ts';
import { accessExpired } from '../../reasons/rights.ts';

/** The address of a bus, and the credentials for it. */
export interface Destination {
  /** One URL, or several separated by commas. */
  url: string;
  credentials?: Credentials | undefined;
  /** The file that the credentials came from, for error messages. */
  file?: string | undefined;
}

/** The common name of the CA that signs the certificates of a server's own bus, and no others. */
export const BUS_AUTHORITY = 'Quorate bus';

/** Removes any password or token from a URL, so that it can be shown. */
export const withoutSecrets = (url: string): string => url.replace(/(^|\/\/|,)[^/,]*@/g, '$1');

/** Returns the `host:port` of each URL in a comma-separated list. */
export const parseHostPorts = (url: string): string[] =>
  withoutSecrets(url)
    .split(',')
    .map((one) => one.trim().replace(/^\w+:\/\/|\/$/g, ''))
    .map((one) => (/:\d+$/.test(one) ? one : `${one}:4222`).toLowerCase());

/** Returns the host of each such URL, without the brackets of an IPv6 address. */
export const parseHosts = (url: string): string[] =>
  parseHostPorts(url).map((it) => it.replace(/:\d+$/, '').replace(/^\[|\]$/g, ''));

/** Reads the user and password, or the token, before the `@` of a URL. nats.js ignores that part. */
function parseUrlCredentials(url: string): { user?: string; pass?: string; token?: string } {
  const [, first, second] = /^(?:\w+:\/\/)?([^:@/,]+)(?::([^@/,]*))?@/.exec(url) ?? [];
  if (first === undefined) return {};
  return second === undefined
    ? { token: percentDecode(first) }
    : { user: percentDecode(first), pass: percentDecode(second) };
}

/**
 * Replaces the default check of nats.js, which compares the certificate with "localhost" when it dials an IP address.
 */
function identityCheck(url: string) {
  const hosts = parseHosts(url);
  return (_: string, certificate: PeerCertificate): Error | undefined => {
    // The chain is already verified. This CA signs for only one bus, so any name or tunnel that reaches it is fine.
    if (certificate.issuer.CN === BUS_AUTHORITY && certificate.issuer.O === 'Quorate') return undefined;
    const errors = hosts.map((host) => checkServerIdentity(host, certificate));
    return errors.includes(undefined) ? undefined : errors[0];
  };
}

export function loginOptions({ url, credentials }: Destination): ConnectionOptions {
  const { user, password, token, nkeySeed, creds, ca, cert, key } = credentials ?? {};
  const tls = { ca, cert, key, checkServerIdentity: identityCheck(url) };
  return {
    ...parseUrlCredentials(url),
    ...(user && { user, pass: password }),
    ...(token && { token }),
    ...(nkeySeed && { authenticator: nkeyAuthenticator(Buffer.from(nkeySeed)) }),
    ...(creds && { authenticator: credsAuthenticator(Buffer.from(creds)) }),
    // With `tls` set, nats.js sends nothing to a server that offers no TLS.
    ...((ca || cert || /(^|,)tls:/.test(url)) && { tls }),
  };
}

/** The only refusal that ends by itself, as other clients leave. A client that was connected treats it as an outage. */
export const TOO_MANY_CONNECTIONS = 'too-many-connections';

const UNTRUSTED = /CERT|UNABLE_TO_VERIFY|UNABLE_TO_GET_ISSUER/;

const credentialsNeeded = (url: string, what: string): Reason => ({
  code: 'credentials-needed',
  message: `the bus at ${withoutSecrets(url)} asks for ${what}`,
  hint: 'Pass --credentials FILE, or set QUORATE_CREDENTIALS. An operator makes that file with "quorate access grant".',
});

export const needsCertificate = ({ url }: Destination): Reason =>
  credentialsNeeded(url, 'a client certificate that it trusts');

/** Returns why a connection failed, if retrying with the same credentials will not help. */
export function classifyRefusal(error: unknown, destination: Destination): Reason | undefined {
  const { url, credentials, file = 'the URL' } = destination;
  const [code = '', bus] = [errnoCode(error), `the bus at ${withoutSecrets(url)}`];
  const unknown = code === ErrorCode.AuthorizationViolation || code === ErrorCode.AuthenticationExpired;
  const given = credentials !== undefined || url !== withoutSecrets(url);
  if (unknown && !given) return credentialsNeeded(url, 'credentials');
  if (unknown) {
    const { name, role, password = '' } = credentials ?? {};
    const { expiresAt } = parseStatedLimits(password) ?? {};
    if (name && role && expiresAt && hasExpired({ expiresAt }, Date.now()))
      return accessExpired(role, name, expiresAt);
    return {
      code: 'credentials-refused',
      message: `${bus} refuses the credentials in ${file}: they are wrong, or have been rotated or revoked`,
      hint:
        name && role !== 'server'
          ? `An operator can look ${name} up with "quorate access list". If the server was restored and this file was in use until then, "quorate access readmit" can let it in, given the name or a copy as --file. For a new file, which ends all others of ${name}: quorate access grant ${name} --role ${role} --rotate --out FILE`
          : "Compare them with that NATS server's configuration.",
    };
  }
  if (/maximum account active connections/i.test(errorMessage(error))) {
    return {
      code: TOO_MANY_CONNECTIONS,
      message: `${bus} has as many connections with the credentials in ${file} as it allows`,
      hint: 'Look for a program that leaves its connections open, or give each program credentials of its own. Rotating the credentials ends all of their connections.',
    };
  }
  if (/ALERT_(BAD_CERTIFICATE|CERTIFICATE_REQUIRED|UNKNOWN_CA)/.test(code))
    return needsCertificate(destination);
  if (UNTRUSTED.test(code) && !credentials)
    return credentialsNeeded(
      url,
      `TLS, with a certificate that this machine does not trust (${errorMessage(error)})`,
    );
  const plain = code === ErrorCode.ServerOptionNotAvailable;
  if (!plain && !UNTRUSTED.test(code)) return undefined;
  return {
    code: 'bus-untrusted',
    message: plain
      ? `${bus} offers no TLS, which ${file} asks for`
      : `the certificate of ${bus} does not fit ${file} (${errorMessage(error)})`,
    hint: "No password was sent. If the server's secret has been rotated since, ask an operator for a new file. Otherwise check the address, that the file is for this bus, and the clocks of both machines.",
  };
}
