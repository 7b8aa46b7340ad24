import type { Bus } from '../../shared/bus/bus.ts';
import { hostPort, isWildcard } from '../../shared/contracts/address.ts';
import { errnoCode, errorMessage, QuorateError, UsageError } from '../../shared/contracts/errors.ts';
import { DEFAULT_HTTP, type Listen } from '../../shared/contracts/listen.ts';
import { readText } from '../../shared/runtime/files.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import { loadDashboard } from '../projector/dashboard/assets.ts';
import { isLoopback } from '../projector/http/auth.ts';
import type { GrantSource } from '../projector/http/people.ts';
import type { TlsIdentity } from '../projector/http/server.ts';
import { startHttp } from '../projector/http/server.ts';
import { TOKEN } from '../projector/http/token.ts';
import type { Projection } from '../projector/projector.ts';
import type { TlsFiles } from './http-tls.ts';
import { followTlsFiles, readTlsIdentity } from './http-tls.ts';

const TOKEN_HINT = 'Make one with "openssl rand -hex 32 > FILE", and pass --http-token-file FILE.';

export interface HttpChoice extends Listen {
  /** True if the user did not choose this port, so that another one may be used when it is busy. */
  byDefault: boolean;
  token: string | undefined;
  tls?: { files: TlsFiles; identity: TlsIdentity } | undefined;
}

export interface HttpServer {
  /** The URL for a browser on this machine. */
  url: string;
  /** A message for the user if the default port was busy. */
  portNotice: string | undefined;
  stopped: Promise<unknown>;
}

async function readTokenFile(file: string): Promise<string> {
  const text = await readText(file).catch((error) => {
    throw new UsageError(`--http-token-file ${file} cannot be read: ${errorMessage(error)}`, TOKEN_HINT);
  });
  if (text === undefined) throw new UsageError(`--http-token-file ${file} does not exist`, TOKEN_HINT);
  return text;
}

async function chooseTls({ httpCert: cert, httpKey: key }: HttpFlags): Promise<HttpChoice['tls']> {
  if (cert === undefined && key === undefined) return undefined;
  if (cert === undefined || key === undefined)
    throw new UsageError('--http-cert and --http-key go together', 'Pass both. They may name the same file.');
  return { files: { cert, key }, identity: await readTlsIdentity({ cert, key }) };
}

/** Decides where to serve HTTP, and with which token and certificate. Returns undefined if HTTP is off. */
export async function chooseHttp(flags: HttpFlags): Promise<HttpChoice | undefined> {
  const { http, httpTokenFile: file } = flags;
  const inherited = process.env.QUORATE_HTTP_TOKEN || undefined;
  // The programs that a server runs must not inherit the token.
  delete process.env.QUORATE_HTTP_TOKEN;
  if (http === 'off') return undefined;
  const token = (file === undefined ? inherited : await readTokenFile(file))?.trim();
  if (token !== undefined && !TOKEN.test(token)) {
    throw new UsageError(
      `${file ?? 'QUORATE_HTTP_TOKEN'} does not hold a token: one line of 16 to 512 ASCII characters, with no spaces`,
      TOKEN_HINT,
    );
  }
  const { address, port } = http ?? DEFAULT_HTTP;
  const tls = await chooseTls(flags);
  // With TLS, people can sign in with their own credentials.
  if (token === undefined && !tls && !isLoopback(address)) {
    throw new UsageError(
      `--http ${hostPort(address, port)} can be reached from other machines, so it needs a token`,
      TOKEN_HINT,
    );
  }
  return {
    address: address === 'localhost' ? DEFAULT_HTTP.address : address,
    port,
    token,
    tls,
    byDefault: !http,
  };
}

function explainListenError(error: unknown, { address, port }: Listen): unknown {
  const cannot = `cannot serve HTTP on ${hostPort(address, port)}`;
  const hint = 'Give --http another address, or "off".';
  const errno = errnoCode(error);
  if (errno === 'EADDRINUSE')
    return new QuorateError({ code: 'port-busy', message: `${cannot}: another program listens there`, hint });
  if (!errno?.startsWith('E')) return error;
  const why = {
    EADDRNOTAVAIL: 'that is no address of this machine',
    EACCES: 'this user may not listen on that port',
  }[errno];
  return new QuorateError({
    code: 'cannot-listen',
    message: `${cannot}: ${why ?? errorMessage(error)}`,
    hint,
  });
}

export async function serveHttp(
  projection: Projection,
  choice: HttpChoice,
  runtime: Runtime,
  server: { dir: string; bus: Bus; people: GrantSource | undefined },
): Promise<HttpServer> {
  const { address, byDefault, token, tls } = choice;
  const options = { ...server, address, token, tls: tls?.identity, assets: await loadDashboard() };
  const { port, stopped, renewTls } = await startHttp(
    projection,
    { ...options, port: choice.port },
    runtime,
  ).catch((error) => {
    if (!byDefault || errnoCode(error) !== 'EADDRINUSE') throw explainListenError(error, choice);
    return startHttp(projection, { ...options, port: 0 }, runtime);
  });
  return {
    url: `${tls ? 'https' : 'http'}://${hostPort(isWildcard(address) ? DEFAULT_HTTP.address : address, port)}`,
    portNotice:
      port === choice.port
        ? undefined
        : `port ${choice.port} is busy, so HTTP is on ${port} this time; --http names a port to keep`,
    stopped: Promise.all([stopped, tls && followTlsFiles(tls.files, tls.identity, renewTls, runtime)]),
  };
}

export interface HttpFlags {
  http?: Listen | 'off' | undefined;
  httpTokenFile?: string | undefined;
  httpCert?: string | undefined;
  httpKey?: string | undefined;
}
