import { readFileSync } from 'node:fs';
import { connect } from 'nats';
import { parseJson } from '../../shared/contracts/parse.ts';
import type { Site } from './site.ts';

/** Returns the options for a standard NATS client, from a credentials file. */
export function plainLogin(site: Site, name: string) {
  if (!site.secured) return { servers: site.natsUrl };
  const { urls, user, password, ca } = JSON.parse(readFileSync(site.credentials(name), 'utf8'));
  return { servers: urls, user, pass: password, ...(ca && { tls: { ca } }) };
}

/** The chunks of a snapshot are not JSON, and an error in a callback would end the connection. */
function bodyOf(message) {
  const json = parseJson(message.string(), Infinity);
  return json.ok && message.data.length > 0 ? json.value : undefined;
}

/**
 * Connects a NATS client that does not use the SDK, as a program in another language would. As `control-plane` it may
 * do anything that an open bus allows, such as append junk.
 */
export async function plainNats(site: Site, name = 'operator') {
  const nats = await connect({ ...plainLogin(site, name), reconnectTimeWait: 50, maxReconnectAttempts: -1 });
  site.onClose(() => nats.close());
  return {
    nats,
    /** Sends a string as it is, and anything else as JSON. */
    async ask(subject: string, body: unknown = '') {
      const text = typeof body === 'string' ? body : JSON.stringify(body);
      return JSON.parse((await nats.request(subject, text, { timeout: 45_000 })).string());
    },
    /** Collects the messages on a subject from now on, in an array that grows as they arrive. */
    async collect(subject: string) {
      const heard = [];
      nats.subscribe(subject, {
        callback: (_, message) => void heard.push({ subject: message.subject, body: bodyOf(message) }),
      });
      await nats.flush();
      return heard;
    },
    async lastSeq() {
      return (await (await nats.jetstreamManager()).streams.info('QUORATE')).state.last_seq;
    },
  };
}
