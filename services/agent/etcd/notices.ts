import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import type { Server, Socket } from 'node:net';
import { createServer as createTlsServer, type SecureContext } from 'node:tls';
import { encodeNotice, type Notice, parseNotices } from '../../../shared/contracts/predecessors.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { ignore } from '../../../shared/runtime/ignore.ts';
import { bindable } from '../../../shared/runtime/network.ts';
import type { AgentOptions } from '../host/options.ts';
import type { Notices } from '../ports.ts';
import type { Credentials } from './credentials.ts';
import { fetchCertificateNames, fetchText, get, isSecure } from './https.ts';

// This file carries notices between the members of a cluster. With TLS, notices are names in a member's server
// certificate. Both sides trust the cluster's client CA, which puts no names into an application's certificate. Without
// TLS nothing can be proved, and anyone could change the cluster anyway. An agent then sends its notices in a header,
// and etcd shows them in its command line.

const HEADER = 'quorate-notices';

async function fetchNotices(clientUrl: string, tls: SecureContext | undefined): Promise<Notice[]> {
  if (!isSecure(clientUrl)) return parseNotices(await fetchText(`${clientUrl}/debug/vars`, undefined));
  return tls ? parseNotices(await fetchCertificateNames(clientUrl, tls)) : [];
}

function createNoticeServer(
  credentials: Credentials | undefined,
  onNotices: Parameters<Notices['listen']>[1],
): Server {
  const receive = (socket: Socket, names: string) => {
    onNotices(parseNotices(names), socket.remoteAddress ?? 'an unknown address');
    // To an etcd client, a closed connection looks like a member that has not started yet.
    socket.destroy();
  };
  return credentials
    ? createTlsServer({ ...credentials.serverFiles, requestCert: true, rejectUnauthorized: true }, (socket) =>
        receive(socket.on('error', ignore), socket.getPeerX509Certificate()?.subjectAltName ?? ''),
      )
    : createHttpServer(({ socket, headers }) => receive(socket, String(headers[HEADER]))).on(
        'clientError',
        (_, socket) => socket.destroy(),
      );
}

export function systemNotices(
  { address, listenAddress }: AgentOptions,
  getCredentials: (member: string) => Credentials | undefined,
): Notices {
  return {
    // A peer that does not answer has no notices. The probes report that it is down.
    read: ({ clientUrl, caller }) => fetchNotices(clientUrl, getCredentials(caller)?.client).catch(() => []),

    send({ clientUrl, caller }, notices) {
      const tls = getCredentials(caller)?.server;
      if (isSecure(clientUrl) && !tls) return;
      const headers = { [HEADER]: notices.map(encodeNotice).join() };
      const signal = AbortSignal.timeout(TIMING.requestTimeoutMs);
      get(`${clientUrl}/version`, tls, { agent: false, signal, headers })
        .on('response', (response) => response.destroy())
        .on('error', ignore);
    },

    async listen({ member, placement }, onNotices) {
      const credentials = placement.tls ? getCredentials(member) : undefined;
      const ips = placement.tls && !credentials ? [] : await bindable(listenAddress ?? address);
      const sockets = new Set<Socket>();
      const opened = ips.map(async (host) => {
        const server = createNoticeServer(credentials, onNotices).on('connection', (socket: Socket) => {
          sockets.add(socket.once('close', () => sockets.delete(socket)));
        });
        // If the port is taken, the host checks report what holds it.
        await once(
          server.on('error', ignore).listen({ host, port: placement.clientPort }),
          'listening',
        ).catch(ignore);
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
