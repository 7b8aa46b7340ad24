import { once } from 'node:events';
import { connect, isIP, type Socket } from 'node:net';
import { connect as connectTls, type SecureContext } from 'node:tls';
import { MEMBER_NAME } from '../../../shared/contracts/certificates.ts';
import { errnoCode } from '../../../shared/contracts/errors.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import type { ClientFailureCause, Endpoint } from '../../../shared/etcd/client.ts';
import { toHexId } from '../../../shared/etcd/ids.ts';
import { ignore } from '../../../shared/runtime/ignore.ts';
import { toEtcdError } from './client-port.ts';
import { Connection } from './connection.ts';
import { acceptsMemberAt, parseHostPort } from './https.ts';

/** These errors are the calling agent's own, and say nothing about the member. */
const LOCAL_ERRORS = ['EMFILE', 'ENFILE', 'ENOMEM', 'ENOBUFS'];

/** Returns the code of the error that keeps a socket from reaching an event in time. */
const failureBefore = (socket: Socket, event: string): Promise<string | undefined> =>
  once(socket.on('error', ignore), event, { signal: AbortSignal.timeout(TIMING.probeTimeoutMs) }).then(
    () => undefined,
    (error) => errnoCode(error) ?? 'UNKNOWN',
  );

/** Connects once more, one step at a time, because gRPC's error does not say which step failed. */
async function findFailingStep(
  url: string,
  tls: SecureContext | undefined,
): Promise<ClientFailureCause | undefined> {
  let socket = connect(parseHostPort(url));
  try {
    let isResolved = isIP(parseHostPort(url).host) !== 0;
    socket.once('lookup', (error) => {
      isResolved = !error;
    });
    const code = await failureBefore(socket, 'connect');
    if (code && LOCAL_ERRORS.includes(code)) return undefined;
    if (code && !isResolved) return 'unresolved';
    if (code) return code === 'ECONNREFUSED' ? 'refused' : 'dropped';
    if (!tls) return 'unanswered';
    socket = connectTls({
      socket,
      secureContext: tls,
      servername: MEMBER_NAME,
      checkServerIdentity: acceptsMemberAt(url),
      ALPNProtocols: ['h2'],
    });
    const tlsCode = await failureBefore(socket, 'secureConnect');
    return tlsCode && tlsCode !== 'ABORT_ERR' ? 'handshake' : 'unanswered';
  } finally {
    socket.destroy();
  }
}

/** A refusal by etcd's own auth shows that etcd serves. */
async function askStatus(
  to: Endpoint,
  url: string,
  tls: SecureContext | undefined,
  timeoutMs: number,
): Promise<'stranger' | 'unanswered' | undefined> {
  const connection = new Connection(url, tls);
  try {
    const deadline = Date.now() + timeoutMs;
    const { header } = await connection.call((client, options) => client.status(options), { deadline });
    return toHexId(header.member_id) === to.id ? undefined : 'stranger';
  } catch (error) {
    return toEtcdError(error, to).kind === 'unreachable' ? 'unanswered' : undefined;
  } finally {
    connection.close();
  }
}

/** Asks for a member's status as a new client would, and returns the step that fails. */
export async function probeAsNewClient(
  to: Endpoint,
  url: string,
  tls: SecureContext | undefined,
): Promise<ClientFailureCause | undefined> {
  const { timeoutMs, patienceMs } = TIMING.clientProbe;
  const first = await askStatus(to, url, tls, timeoutMs);
  if (first !== 'unanswered') return first;
  const cause = await findFailingStep(url, tls);
  return cause === 'unanswered' ? askStatus(to, url, tls, patienceMs) : cause;
}
