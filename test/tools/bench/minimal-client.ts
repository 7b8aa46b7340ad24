// The least that a Node program can do on a secured bus. With a subject it prints the answer to one request, and
// without one it stays connected. `minimalClient` bundles it.
import { readFileSync } from 'node:fs';
import { connect } from 'nats';

const [subject] = process.argv.slice(2);
const { ca, user, password } = JSON.parse(readFileSync(process.env.QUORATE_CREDENTIALS, 'utf8'));
void connect({ servers: process.env.QUORATE_NATS, user, pass: password, tls: { ca } }).then(async (nats) => {
  if (!subject) return console.log('connected');
  console.log((await nats.request(subject, '', { timeout: 10_000 })).string());
  await nats.close();
});
