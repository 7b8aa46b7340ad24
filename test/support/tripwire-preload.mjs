// tripwire.ts loads this into an agent with --import. It intercepts the calls that change a cluster inside the etcd3
// library, so the agent under test is the unmodified build.
import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { ConnectionPool } from 'etcd3/lib/connection-pool.js';

const host = process.argv[process.argv.indexOf('--host') + 1];

/**
 * Reports a call to the test, and waits for its answer. An answer that is not empty is the error to fail the call with.
 */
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

const CALLS = ['memberAdd', 'memberPromote', 'memberRemove', 'moveLeader'];
const { exec } = ConnectionPool.prototype;

/** The time for which a call is held does not count against its deadline. */
ConnectionPool.prototype.exec = async function (service, call, payload, options) {
  if (!CALLS.includes(call)) return exec.call(this, service, call, payload, options);
  const leftMs = options.deadline - Date.now();
  await pass(call, 'before');
  const response = await exec
    .call(this, service, call, payload, { ...options, deadline: Date.now() + leftMs })
    .catch(async (error) => {
      await pass(call, 'failed', { error: error.message });
      throw error;
    });
  await pass(call, 'after');
  return response;
};
