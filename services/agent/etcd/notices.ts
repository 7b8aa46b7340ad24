import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import type { Server, Socket } from 'node:net';
import { createServer as createTlsServer, type SecureContext } from 'node:tls';
import { type Notice, nameOfNotice, noticesIn } from '../../../shared/contracts/predecessors.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { bindable } from '../../../shared/runtime/network.ts';
import type { Credentials } from '../host/keyring.ts';
import type { AgentOptions } from '../host/options.ts';
import type { Notices } from '../ports.ts';
import { fetchCertificateNames, fetchText, get, isSecure } from './https.ts';

// With TLS, notices are names in a member's server certificate. Both sides trust the cluster's client CA, which puts
// no name into an application's certificate. Without TLS nothing can be proved, and anyone may change the cluster
// anyway: an agent sends them in a header, and etcd shows them in its command line.

const HEADER = 'quorate-notices';

async function noticesAt(clientUrl: string, tls: SecureContext | undefined): Promise<Notice[]> {
  if (!isSecure(clientUrl)) return noticesIn(await fetchText(`${clientUrl}/debug/vars`, undefined));
  return tls ? noticesIn(await fetchCertificateNames(clientUrl, tls)) : [];
}

function serverFor(
  credentials: Credentials | undefined,
  onNotices: Parameters<Notices['listen']>[1],
): Server {
  const hear = (socket: Socket, names: string) => {
    onNotices(noticesIn(names), socket.remoteAddress ?? 'an unknown address');
    // To a client of etcd's, this is a member that is not up yet.
    socket.destroy();
  };
  return credentials
    ? createTlsServer({ ...credentials.serverFiles, requestCert: true, rejectUnauthorized: true }, (socket) =>
        hear(socket.on('error', Boolean), socket.getPeerX509Certificate()?.subjectAltName ?? ''),
      )
    : createHttpServer(({ socket, headers }) => hear(socket, String(headers[HEADER]))).on(
        'clientError',
        (_, socket) => socket.destroy(),
      );
}

export function systemNotices(
  { address, listenAddress }: AgentOptions,
  credentialsOf: (member: string) => Credentials | undefined,
): Notices {
  return {
    // A peer that does not answer has said nothing, and the probes report that it is down.
    read: ({ clientUrl, caller }) => noticesAt(clientUrl, credentialsOf(caller)?.client).catch(() => []),

    send({ clientUrl, caller }, notices) {
      const tls = credentialsOf(caller)?.server;
      if (isSecure(clientUrl) && !tls) return;
      const headers = { [HEADER]: notices.map(nameOfNotice).join() };
      const signal = AbortSignal.timeout(TIMING.requestTimeoutMs);
      get(`${clientUrl}/version`, tls, { agent: false, signal, headers })
        .on('response', (response) => response.destroy())
        .on('error', Boolean);
    },

    async listen({ member, placement }, onNotices) {
      const credentials = placement.tls ? credentialsOf(member) : undefined;
      const ips = placement.tls && !credentials ? [] : await bindable(listenAddress ?? address);
      const sockets = new Set<Socket>();
      const opened = ips.map(async (host) => {
        const server = serverFor(credentials, onNotices).on('connection', (socket: Socket) => {
          sockets.add(socket.once('close', () => sockets.delete(socket)));
        });
        // The host checks name whatever holds the port.
        await once(
          server.on('error', Boolean).listen({ host, port: placement.clientPort }),
          'listening',
        ).catch(Boolean);
        return server;
      });
      const servers = await Promise.all(opened);
      return async () => {
        const closed = servers.map((server) => new Promise((resolve) => server.close(resolve)));
        for (const socket of sockets) socket.destroy();
        await Promise.all(closed);
      };
    },
  };
}
