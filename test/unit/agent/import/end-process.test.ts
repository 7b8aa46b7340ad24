import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, test } from 'vitest';
import { waitForKubelet } from '../../../../services/agent/import/system/end-process.ts';
import { readSockets } from '../../../../services/agent/import/system/listeners.ts';
import { processStartId } from '../../../../shared/runtime/processes.ts';

// The test's own timeout is shorter than the wait for a kubelet that does nothing.
test.runIf(process.platform === 'linux')(
  "a kubelet counts as stopping etcd once one of a port's two addresses is closed",
  { timeout: 20_000 },
  async ({ onTestFinished }) => {
    const [first, second] = [createServer(), createServer()];
    onTestFinished(() => void second.close());
    await once(first.listen(0, '127.0.0.1'), 'listening');
    const { port } = first.address();
    await once(second.listen(port, '127.0.0.2'), 'listening');
    const sockets = (await readSockets()).filter((it) => it.port === port);
    expect(sockets).toHaveLength(2);

    first.close();
    await waitForKubelet({ pid: process.pid, startId: await processStartId(process.pid) }, sockets);
  },
);
