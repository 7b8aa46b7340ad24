// Runs the CLI in the current folder against a stand-in for the bus, and saves all that V8 has compiled by then.
const { writeFileSync } = require('node:fs');
const { createServer } = require('node:net');
const { resolve } = require('node:path');
const { createInterface } = require('node:readline');

const REFUSAL = JSON.stringify({ ok: false, error: { code: 'warm-up', message: 'no', hint: '' } });
const FIRST = ['status', 'a'];
const THEN = [['form', 'a', '--hosts', 'a']];

/** As much of NATS as refuses every request. */
const bus = createServer((socket) => {
  let inbox = '';
  socket.write('INFO {"version":"2.10.0","proto":1,"headers":true,"max_payload":1048576}\r\n');
  createInterface(socket)
    .on('error', () => socket.destroy())
    .on('line', (line) => {
      const [verb, , third = ''] = line.split(' ');
      if (verb === 'PING') socket.write('PONG\r\n');
      if (verb === 'SUB') inbox = third;
      if (verb?.endsWith('PUB')) socket.write(`MSG ${third} ${inbox} ${REFUSAL.length}\r\n${REFUSAL}\r\n`);
    });
});

bus.unref().listen(0, '127.0.0.1', () => {
  const { port } = /** @type {import('node:net').AddressInfo} */ (bus.address());
  writeFileSync('login.json', JSON.stringify({ v: 1, urls: [`nats://127.0.0.1:${port}`] }));
  const type = (/** @type {string[]} */ words) =>
    process.argv.splice(2, Infinity, ...words, '--credentials', 'login.json');

  type(FIRST);
  const { label, script, start } = require(resolve('quorate.cjs'));
  process.on('beforeExit', () => {
    const next = THEN.shift();
    if (!next)
      return writeFileSync('client.cache', Buffer.concat([Buffer.from(label), script.createCachedData()]));
    type(next);
    start();
  });
});
