// Drives the TypeScript SDK for the tests. test/support/driver.ts describes its input and output.

import { createInterface } from 'node:readline';
import { connect, QuorateError } from 'quorate';

const emit = (line) => console.log(JSON.stringify(line));
let client;

const METHODS = {
  async connect({ credentials, url }) {
    client = await connect({ credentials, nats: url });
  },
  close: () => client.close(),
  async send({ call, name, verb, body }) {
    const receipt = await client.send(name, verb, body);
    emit({ call, item: receipt });
    return receipt.wait();
  },
  undrain: ({ name }) => client.sendToHost(name, 'undrain', {}),
  cluster: ({ name }) => client.cluster(name),
  clusters: () => client.clusters(),
  hosts: () => client.hosts(),
  operation: ({ name }) => client.operation(name),
  wait: ({ name, conditions, timeoutMs }) => client.wait(name, conditions, { timeoutMs }),
  async events({ call, name, fromSeq, follow }) {
    for await (const data of client.events({ cluster: name, fromSeq, follow }))
      emit({ call, item: { seq: data.seq, id: data.id, type: data.type, host: data.host, data } });
  },
};

async function answer(request) {
  try {
    emit({ call: request.call, result: (await METHODS[request.method](request)) ?? null });
  } catch (error) {
    if (!(error instanceof QuorateError)) throw error;
    emit({ call: request.call, error });
  }
}

for await (const line of createInterface({ input: process.stdin })) void answer(JSON.parse(line));
