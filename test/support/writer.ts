import { setTimeout as delay } from 'node:timers/promises';
import { noop } from 'cockatiel';
import { Etcd3 } from 'etcd3';
import { MEMBER_NAME } from '../../shared/contracts/certificates.ts';
import { readCredentials } from './etcd-credentials.ts';

export const etcdClient = (
  url: string,
  timeoutMs = 2000,
  credentials = readCredentials(url),
  auth = undefined,
  serverName = MEMBER_NAME,
) =>
  new Etcd3({
    hosts: url,
    credentials,
    auth,
    faultHandling: { global: noop, host: () => noop },
    grpcOptions: {
      'grpc.enable_http_proxy': 0,
      'grpc.use_local_subchannel_pool': 1,
      'grpc.ssl_target_name_override': serverName,
    },
    defaultCallOptions: () => ({ deadline: Date.now() + timeoutMs }),
  });

/** Starts a client that writes numbered keys until it is stopped. After a failure it moves on to the next endpoint. */
export function startWriter(
  endpoints: string[],

  {
    pauseMs = 20,
    timeoutMs = 1000,
    credentials = undefined,
    auth = undefined,
    serverName = MEMBER_NAME,
  } = {},
) {
  // Borrowed files are revoked when their member leaves, so each connection borrows anew. A member that has yet to be
  // added has none.
  const first = endpoints.map(readCredentials).find(Boolean);
  const connect = (url: string, ms: number) =>
    etcdClient(url, ms, credentials ?? readCredentials(url) ?? first, auth, serverName);
  const clients = endpoints.map((url) => connect(url, timeoutMs));
  const prefix = `writer-${Math.random().toString(36).slice(2)}/`;
  const acknowledged: { key: string; at: number }[] = [];
  let writing = true;
  const loop = (async () => {
    for (let n = 0, current = 0; writing; n++) {
      try {
        await clients[current % clients.length].put(`${prefix}${n}`).value(n);
        acknowledged.push({ key: `${prefix}${n}`, at: performance.now() });
      } catch {
        const index = current++ % clients.length;
        clients[index].close();
        clients[index] = connect(endpoints[index], timeoutMs);
      }
      await delay(pauseMs);
    }
    for (const client of clients) client.close();
  })();

  async function stop() {
    writing = false;
    await loop;
  }
  return {
    acknowledged,
    stop,
    /** Stops writing, and returns the acknowledged keys that this endpoint does not have. */
    async lostAt(endpoint: string) {
      await stop();
      const reader = connect(endpoint, 10_000);
      const found = new Set(
        await reader
          .getAll()
          .prefix(prefix)
          .keys()
          .finally(() => reader.close()),
      );
      return acknowledged.map(({ key }) => key).filter((key) => !found.has(key));
    },
  };
}
