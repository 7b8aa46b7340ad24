// tripwire.ts loads this into an agent with --import. It intercepts the calls that change a cluster in Node's HTTP/2
// client, so the agent under test is the unmodified build.
import { EventEmitter, once } from 'node:events';
import { request } from 'node:http';
import http2 from 'node:http2';
import { text } from 'node:stream/consumers';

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

/** Makes the call. Returns what its stream emitted, and the error if it failed. */
async function send(open, body, timeoutMs) {
  const events = [];
  let error = 'no answer';
  const stream = open();
  for (const name of ['response', 'data', 'trailers', 'error'])
    stream.on(name, (value) => {
      events.push([name, value]);
      if (value['grpc-status']) error = value['grpc-status'] === '0' ? undefined : value['grpc-message'];
    });
  await new Promise((resolve) => stream.on('close', resolve).end(body).setTimeout(timeoutMs, resolve));
  stream.close(http2.constants.NGHTTP2_CANCEL);
  return { events, error };
}

/** Returns a stand-in for a call's stream. The time for which the call is held does not count against its timeout. */
function held(call, open) {
  const stream = new EventEmitter();
  let timeoutMs;
  async function end(body) {
    try {
      await pass(call, 'before');
      const { events, error } = await send(open, body, timeoutMs);
      await pass(call, error ? 'failed' : 'after', { error });
      for (const event of events) stream.emit(...event);
    } catch (error) {
      stream.emit('error', error);
    }
    stream.emit('close');
  }
  return Object.assign(stream, {
    end,
    close: Boolean,
    setTimeout: (ms) => {
      timeoutMs = ms;
    },
  });
}

const CALLS = ['memberAdd', 'memberPromote', 'memberRemove', 'moveLeader'];
const { connect } = http2;
http2.connect = (...args) => {
  const session = connect(...args);
  const open = session.request.bind(session);
  session.request = (headers) => {
    const call = CALLS.find((name) => headers[':path'].toLowerCase().endsWith(`/${name.toLowerCase()}`));
    return call ? held(call, () => open(headers)) : open(headers);
  };
  return session;
};
