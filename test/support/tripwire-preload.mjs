// Loaded into an agent with --import; see tripwire.ts. The CLI's bundle leaves etcd3 outside, so the calls that
// change a cluster can be wrapped here while the agent itself is the one that ships.
import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { ClusterClient, MaintenanceClient } from 'etcd3';

const host = process.argv[process.argv.indexOf('--host') + 1];

/** Tells the test, and waits for its word. An answer that is not empty is the error to fail the call with. */
async function pass(call, moment, details) {
  const asking = request({
    host: '127.0.0.1',
    port: process.env.TRIPWIRE_PORT,
    method: 'POST',
    agent: false,
  });
  const [response] = await once(asking.end(JSON.stringify({ host, call, moment, ...details })), 'response');
  const failure = await text(response);
  if (failure) throw new Error(failure);
}

for (const [{ prototype }, call] of [
  [ClusterClient, 'memberAdd'],
  [ClusterClient, 'memberPromote'],
  [ClusterClient, 'memberRemove'],
  [MaintenanceClient, 'moveLeader'],
]) {
  const send = prototype[call];
  prototype[call] = async function (body, { deadline }) {
    const timeoutMs = deadline - Date.now();
    await pass(call, 'before');
    const reply = await send.call(this, body, { deadline: Date.now() + timeoutMs }).catch(async (error) => {
      await pass(call, 'failed', { error: error.message });
      throw error;
    });
    await pass(call, 'after');
    return reply;
  };
}
