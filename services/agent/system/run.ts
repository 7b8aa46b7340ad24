import type { Bus } from '../../../shared/bus/bus.ts';
import { makeFolder } from '../../../shared/runtime/files.ts';
import { lockFolder } from '../../../shared/runtime/lock.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { Agent } from '../agent.ts';
import { openAgentFolder } from './agent-folder.ts';
import { Binaries } from './binaries.ts';
import { serveCheckUps } from './check-up.ts';
import { Etcd3Client } from './etcd3-client.ts';
import { FileKeyring } from './keyring.ts';
import { systemMachine } from './machine.ts';
import { type AgentOptions, pathsOf } from './options.ts';
import { shortcutFor } from './shortcut.ts';
import { awaitOwnVolume } from './stranded.ts';

/** Runs an agent on this host until the signal aborts. Its members outlive it unless `afterwards` says otherwise. */
export async function runAgent(
  options: AgentOptions,
  bus: Bus,
  runtime: Runtime,
  afterwards: 'leave-members' | 'stop-members' = 'leave-members',
): Promise<void> {
  await awaitOwnVolume(options, bus, runtime);
  if (runtime.signal.aborted) return;
  await makeFolder(options.dir);
  const unlock = await lockFolder(options.dir);
  const keyring = new FileKeyring(pathsOf(options));
  const etcd = new Etcd3Client(keyring.credentialsOf, shortcutFor(options));
  const site = { options, binaries: new Binaries(options.etcdBins) };
  const stopCheckUps = serveCheckUps(site, bus);
  try {
    const machine = systemMachine(site, await openAgentFolder(options), keyring, runtime.log);
    const agent = new Agent({ ...runtime, bus, machine, etcd });
    runtime.log.info({ address: options.address, dir: options.dir }, `agent of ${options.host} started`);
    await agent.run();
    if (afterwards === 'stop-members') await agent.shutDownMembers();
  } finally {
    stopCheckUps();
    etcd.close();
    await unlock();
  }
}
