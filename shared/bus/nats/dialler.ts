import { setTimeout as delay } from 'node:timers/promises';
import { connect, type NatsConnection } from 'nats';
import { errnoCode, type Reason } from '../../contracts/errors.ts';
import { TIMING } from '../../contracts/timing.ts';
import { ignore } from '../../runtime/ignore.ts';
import { BusError } from '../bus.ts';
import { nameWithProof } from '../login-proof.ts';
import { asBusError } from './errors.ts';
import { classifyRefusal, type Destination, loginOptions, needsCertificate } from './login.ts';
import { findResponsiveNode, readServerInfo } from './server-info.ts';

const RELOAD_MS = 250;

/**
 * Returns the refusal behind a failed connection, if any. In TLS 1.3 a client writes before it learns that its
 * certificate is refused, and the resulting reset can overtake the alert. The node's INFO then shows the cause.
 */
async function diagnoseRefusal(
  error: unknown,
  node: string,
  destination: Destination,
): Promise<Reason | undefined> {
  if (!['ECONNRESET', 'EPIPE'].includes(errnoCode(error) ?? '')) return classifyRefusal(error, destination);
  const info = await readServerInfo(node).catch(ignore);
  return info?.tls_verify && !destination.credentials?.cert ? needsCertificate(destination) : undefined;
}

/** Chooses among the nodes of a bus, and connects to one. */
export class Dialler {
  /** The URLs of all known nodes, in the order in which they were last tried. */
  known: string[] = [];
  /** The URL of the node that accepted the latest connection. */
  current: string | undefined;
  readonly #name: string;
  /** The other nodes of a NATS cluster, as the last connected node advertised them. */
  #advertised: { url: string; servers: string[] } | undefined;

  constructor(name: string) {
    this.#name = name;
  }

  /**
   * Tries each node, beginning after the last one used. If all fail, it throws a refusal in preference to an outage.
   */
  async dial(destination: Destination): Promise<NatsConnection> {
    const { url } = destination;
    const advertised = this.#advertised?.url === url ? this.#advertised.servers : [];
    const known = [...new Set([...url.split(',').map((one) => one.trim()), ...advertised])];
    const start = known.indexOf(this.current ?? '') + 1;
    const urls = [...known.slice(start), ...known.slice(0, start)];
    let failure: BusError | undefined;
    for (let left = urls; left.length > 0; ) {
      let current: string | undefined;
      try {
        current = urls.length > 1 ? await findResponsiveNode(left) : url;
        const nats = await this.#connectDespiteReload(current, destination);
        this.known = urls;
        this.current = current;
        this.#advertised = { url, servers: nats.info?.connect_urls ?? [] };
        return nats;
      } catch (error) {
        if (!failure?.refusal) failure = asBusError(error);
        left = current && urls.length > 1 ? left.filter((one) => one !== current) : [];
      }
    }
    throw failure;
  }

  /** While nats-server reloads its accounts, it refuses good passwords for a moment. Only a second refusal counts. */
  async #connectDespiteReload(node: string, destination: Destination): Promise<NatsConnection> {
    try {
      return await this.#connectTo(node, destination);
    } catch (error) {
      if (asBusError(error).refusal?.code !== 'credentials-refused') throw error;
      await delay(RELOAD_MS);
      return this.#connectTo(node, destination);
    }
  }

  #connectTo(node: string, destination: Destination): Promise<NatsConnection> {
    const { role, password } = destination.credentials ?? {};
    return connect({
      servers: node,
      noRandomize: true,
      ...loginOptions(destination),
      name: role && role !== 'server' && password ? nameWithProof(this.#name, password) : this.#name,
      timeout: TIMING.dialMs,
      // The reconnection in nats.js would keep using the old credentials, and would not say why it fails.
      reconnect: false,
      pingInterval: TIMING.pingMs,
      maxPingOut: 1,
      noAsyncTraces: true,
    }).catch(async (cause) => {
      const refusal = await diagnoseRefusal(cause, node, destination);
      throw refusal ? new BusError(refusal.message, { cause, refusal }) : asBusError(cause);
    });
  }
}
