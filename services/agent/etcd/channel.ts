import { isIP } from 'node:net';
import type { SecureContext } from 'node:tls';
import { Channel, ChannelCredentials, type ChannelOptions, type experimental } from '@grpc/grpc-js';
import { MEMBER_NAME } from '../../../shared/contracts/certificates.ts';
import { acceptsMemberAt, parseHostPort } from './https.ts';

const OPTIONS: ChannelOptions = {
  // An http_proxy variable would capture even calls to the loopback address.
  'grpc.enable_http_proxy': 0,
  'grpc.enable_retries': 0,
  // In the shared pool, a new channel would inherit the backoff of an earlier one, and reach a starting etcd late.
  'grpc.use_local_subchannel_pool': 1,
  'grpc.service_config_disable_resolution': 1,
  'grpc.enable_channelz': 0,
  // With the default of 64 KiB, etcd keeps waiting for this client, and a snapshot costs both sides twice the work.
  'grpc-node.flow_control_window': 4 * 1024 ** 2,
};

/** A watch carries values of any size that etcd accepts, so a channel for streams has no limit on messages. */
export type ChannelUse = 'calls' | 'streams';

/**
 * Wraps credentials so that their sockets are destroyed when a signal aborts. gRPC never gives up a handshake, not even
 * when its channel is closed, so each attempt to reach a frozen etcd would leak a socket.
 */
class AbortableCredentials extends ChannelCredentials {
  readonly #inner: ChannelCredentials;
  readonly #signal: AbortSignal;

  constructor(inner: ChannelCredentials, signal: AbortSignal) {
    super();
    this.#inner = inner;
    this.#signal = signal;
  }

  _isSecure = (): boolean => this.#inner._isSecure();
  _equals = (other: ChannelCredentials): boolean => other === this;

  _createSecureConnector(
    ...args: Parameters<ChannelCredentials['_createSecureConnector']>
  ): experimental.SecureConnector {
    const connector = this.#inner._createSecureConnector(...args);
    const handshake = connector.connect.bind(connector);
    connector.connect = async (tcpSocket) => {
      this.#signal.throwIfAborted();
      let socket = tcpSocket;
      this.#signal.addEventListener('abort', () => socket.destroy());
      const result = await handshake(tcpSocket);
      socket = result.socket;
      return result;
    };
    return connector;
  }
}

/**
 * Opens a gRPC channel to a member's client port, and closes it with its socket when `signal` aborts.
 *
 * Until etcd has had a quorum, it accepts connections and leaves them unread. gRPC writes no call before etcd has
 * answered the HTTP/2 handshake, so a call that is given up meanwhile cannot take effect later.
 */
export function openChannel(
  url: string,
  tls: SecureContext | undefined,
  signal: AbortSignal,
  use: ChannelUse = 'calls',
): Channel {
  const { host, port } = parseHostPort(url);
  const family = isIP(host);
  const target = family === 6 ? `ipv6:[${host}]:${port}` : `${family === 4 ? 'ipv4' : 'dns'}:${host}:${port}`;
  const credentials = tls
    ? ChannelCredentials.createFromSecureContext(tls, { checkServerIdentity: acceptsMemberAt(url) })
    : ChannelCredentials.createInsecure();
  const channel = new Channel(target, new AbortableCredentials(credentials, signal), {
    ...OPTIONS,
    ...(use === 'streams' && { 'grpc.max_receive_message_length': -1 }),
    ...(tls && { 'grpc.ssl_target_name_override': MEMBER_NAME }),
  });
  signal.addEventListener('abort', () => channel.close());
  return channel;
}
