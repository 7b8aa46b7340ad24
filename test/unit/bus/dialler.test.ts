import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Dialler } from '../../../shared/bus/nats/dialler.ts';

/** Dials a stand-in for nats-server, which refuses this many logins and accepts the rest. */
async function dialAfter(refusals: number) {
  const server = createServer((socket) => {
    const isRefused = refusals-- > 0;
    socket
      .on('error', Boolean)
      .write('INFO {"version":"2.9.10","auth_required":true,"max_payload":1024}\r\n');
    socket.once('data', () =>
      isRefused ? socket.end("-ERR 'Authorization Violation'\r\n") : socket.write('PONG\r\n'),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const nats = await new Dialler('test').dial({ url: `nats://u:p@127.0.0.1:${server.address().port}` });
  await nats.close();
  return 'connected';
}

test('one refusal, as during a reload, is not taken for a wrong password', async () => {
  expect(await dialAfter(1)).toBe('connected');
  await expect(dialAfter(2)).rejects.toMatchObject({ refusal: { code: 'credentials-refused' } });
});
