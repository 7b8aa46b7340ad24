import type { IBackoff, IPolicy } from 'cockatiel';
import { MEMBER_NAME, ROOT_USER } from '../contracts/certificates.ts';
import { QuorateError } from '../contracts/errors.ts';
import type { ClusterView } from '../contracts/views.ts';
import { derivePublicKey, newKey } from '../pki/keys.ts';
import { prepareCall } from './etcd-calls.ts';
import type { CallOptions, Send } from './options.ts';

/** Goes straight into `new Etcd3(…)`. */
export interface EtcdOptions {
  hosts: string[];
  /** Absent for a cluster with TLS off. */
  credentials?: { rootCertificate: Buffer; certChain: Buffer; privateKey: Buffer };
  /** Spread it to add your own. It also holds a `callInvocationTransformer`, on which `faultHandling` relies. */
  grpcOptions: Record<string, string | number>;
  /** Sends calls only to members that serve, and sends one again only if it is known to have had no effect. */
  faultHandling?: { global: IPolicy; host: (host: string) => IPolicy; watchBackoff: IBackoff<unknown> };
}

const GRPC_OPTIONS = {
  // An http_proxy variable would capture even calls to the loopback address.
  'grpc.enable_http_proxy': 0,
  // By default gRPC waits from 1 s up to 2 minutes before it dials a member again, which is long after the member is
  // back.
  'grpc.initial_reconnect_backoff_ms': 100,
  'grpc.max_reconnect_backoff_ms': 500,
  // These pings end calls and watches on a host that has frozen or lost its power. etcd allows one ping in 5 s.
  'grpc.keepalive_time_ms': 10_000,
  'grpc.keepalive_timeout_ms': 10_000,
};

/** gRPC takes a function among these options, although etcd3's type for them allows none. */
const buildGrpcOptions = (more: EtcdOptions['grpcOptions'] = {}): EtcdOptions['grpcOptions'] =>
  Object.assign({ callInvocationTransformer: prepareCall }, GRPC_OPTIONS, more);

export interface EtcdCertificateOptions extends CallOptions {
  /** Whose certificate it is. With etcd's own auth on, this is the user that it acts as. The default is `root`. */
  name?: string | undefined;
  /** How long the certificate lasts. The default is a year. */
  ttlMs?: number | undefined;
}

/** A client that is given no endpoints would talk to whatever listens on etcd's default port. */
export function servingEndpoints({ name, endpoints }: ClusterView): string[] {
  if (endpoints.length > 0) return endpoints;
  throw new QuorateError({
    code: 'no-endpoints',
    message: `${name} has no endpoint yet, since none of its members votes`,
    hint: `Wait for one with: quorate wait ${name} --for available`,
  });
}

export async function buildEtcdOptions(
  quorate: { send: Send; cluster(name: string, options: CallOptions): Promise<ClusterView> },
  cluster: string,
  { name = ROOT_USER, ttlMs, signal }: EtcdCertificateOptions,
): Promise<EtcdOptions> {
  const view = await quorate.cluster(cluster, { signal });
  const hosts = servingEndpoints(view);
  // This is loaded late, because the CLI includes this module too, and most of its commands make no call to etcd.
  const { createFaultHandling } = await import('./etcd-faults.ts');
  if (view.tls === 'off')
    return { hosts, grpcOptions: buildGrpcOptions(), faultHandling: createFaultHandling(undefined) };
  const key = newKey();
  const body = { name, publicKey: derivePublicKey(key), ttlMs, transient: true };
  const { issued } = await quorate.send(cluster, 'cert-issue', body, { signal });
  if (!issued) throw new TypeError('cert-issue was answered with no certificate');
  return {
    hosts,
    credentials: {
      rootCertificate: Buffer.from(issued.ca),
      certChain: Buffer.from(issued.certificate),
      privateKey: Buffer.from(key),
    },
    // Node warns of an IP address as a TLS server name.
    grpcOptions: buildGrpcOptions({ 'grpc.ssl_target_name_override': MEMBER_NAME }),
    faultHandling: createFaultHandling({
      ca: issued.ca,
      cert: issued.certificate,
      key,
      servername: MEMBER_NAME,
    }),
  };
}
