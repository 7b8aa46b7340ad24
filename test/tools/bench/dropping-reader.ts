// The fastest way to read the whole log with the NATS client: it counts the messages in a callback, and looks at none.
import { readFileSync } from 'node:fs';
import { AckPolicy, connect } from 'nats';

async function main() {
  const { ca, user, password } = JSON.parse(readFileSync(process.env.QUORATE_CREDENTIALS, 'utf8'));
  const nats = await connect({ servers: process.env.QUORATE_NATS, user, pass: password, tls: { ca } });
  const { consumers } = await nats.jetstreamManager();
  const info = await consumers.add('QUORATE', { ack_policy: AckPolicy.None, mem_storage: true });
  let left = info.num_pending;
  await nats
    .jetstream()
    .consumers.getPullConsumerFor(info)
    .consume({
      max_messages: 10_000,
      callback: () => --left === 0 && console.log(`dropped ${info.num_pending}`),
    });
}

void main();
