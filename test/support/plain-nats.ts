import { readFileSync } from 'node:fs';
import { connect } from 'nats';
import type { Site } from './site.ts';

/** Returns the options for a standard NATS client, from a credentials file. */
export function plainLogin(site: Site, name: string) {
  if (!site.secured) return { servers: site.natsUrl };
  const { urls, user, password, ca } = JSON.parse(readFileSync(site.credentials(name), 'utf8'));
  return { servers: urls, user, pass: password, ...(ca && { tls: { ca } }) };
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
        callback: (_, message) =>
          void heard.push({
            subject: message.subject,
            body: message.data.length > 0 ? message.json() : undefined,
          }),
      });
      await nats.flush();
      return heard;
    },
    async lastSeq() {
      return (await (await nats.jetstreamManager()).streams.info('QUORATE')).state.last_seq;
    },
  };
}
