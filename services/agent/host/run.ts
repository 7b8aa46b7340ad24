import { setTimeout as delay } from 'node:timers/promises';
import type { Bus } from '../../../shared/bus/bus.ts';
import { errorMessage, hasCode } from '../../../shared/contracts/errors.ts';
import { makeFolder } from '../../../shared/runtime/files.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { Agent } from '../agent.ts';
import { BinaryStore } from '../etcd/binaries/store.ts';
import { EtcdClient } from '../etcd/client.ts';
import { localDialUrl } from '../etcd/local-url.ts';
import { systemImports } from '../import/imports.ts';
import { InheritedFiles } from '../import/inherited-files.ts';
import { systemOldEtcds } from '../import/system/index.ts';
import { folderGuard, openAgentFolder } from './agent-folder.ts';
import { lockAgentFolder } from './agent-lock.ts';
import { reportUntilMounted } from './await-volume.ts';
import { serveCheckUps } from './check-up.ts';
import { FileKeyring } from './keyring.ts';
import { systemMachine } from './machine.ts';
import { type AgentOptions, agentPaths } from './options.ts';
import { serveFiles } from './serve-files.ts';
import { reportWrongName } from './stranded.ts';

/**
 * How long shutdown waits for a copy of etcd to finish. Copying runs the binary, which should not outlive the agent.
 */
const COPY_GRACE_MS = 5000;

/** Runs an agent on this host until the signal aborts. Its members outlive it unless `afterwards` says otherwise. */
export async function runAgent(
  options: AgentOptions,
  bus: Bus,
  runtime: Runtime,
  afterwards: 'leave-members' | 'stop-members' = 'leave-members',
): Promise<void> {
  await reportUntilMounted(options, bus, runtime);
  if (runtime.signal.aborted) return;
  await makeFolder(options.dir);
  const { signal, unlock } = await lockAgentFolder(options.dir, runtime);
  const oldEtcds = systemOldEtcds(options);
  const inheritedFiles = new InheritedFiles(agentPaths(options), oldEtcds);
  const keyring = new FileKeyring(agentPaths(options), inheritedFiles);
  const etcd = new EtcdClient(keyring.credentials, localDialUrl(options));
  let stopCheckUps: (() => void) | undefined;
  let stopFiles: (() => void) | undefined;
  let copying: Promise<void> | undefined;
  try {
    const id = await openAgentFolder(options).catch(async (error) => {
      if (hasCode(error, 'folder-of-another-host'))
        await reportWrongName(error.toJSON(), options, bus, runtime);
      throw error;
    });
    const context = { options, binaryStore: new BinaryStore(options, folderGuard(options, id)) };
    copying = context.binaryStore
      .open()
      .catch((error) => runtime.log.warn(`cannot look after its copies of etcd: ${errorMessage(error)}`));
    stopCheckUps = serveCheckUps(context, bus);
    const imports = systemImports({ ...context, agent: id, oldEtcds, inheritedFiles });
    const machine = systemMachine(context, id, keyring, imports, runtime.log);
    const agent = new Agent({ ...runtime, signal, bus, machine, etcd });
    stopFiles = serveFiles(options, agent.boot, bus, { ...runtime, signal });
    runtime.log.info({ address: options.address, dir: options.dir }, `agent of ${options.host} started`);
    await agent.run();
    if (afterwards === 'stop-members') await agent.shutDownMembers();
  } finally {
    stopCheckUps?.();
    stopFiles?.();
    etcd.close();
    await Promise.race([copying, delay(COPY_GRACE_MS, undefined, { ref: false })]);
    await unlock();
  }
}
