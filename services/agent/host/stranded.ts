// The reports of an agent that cannot open its folder.

import type { Bus } from '../../../shared/bus/bus.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Report } from '../../../shared/contracts/report.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { THIS_AGENT } from '../version.ts';
import { readIdentity } from './agent-folder.ts';
import type { AgentOptions } from './options.ts';

/** The agent's id is in its folder, so the one in this report is made up. */
export const emptyReport = ({ host, address, ports }: AgentOptions, { clock, random }: Runtime): Report => ({
  v: 1,
  host,
  agent: random.id(),
  address,
  ports,
  boot: random.id(),
  number: 0,
  wallMs: clock.wall().getTime(),
  ...THIS_AGENT,
  etcdVersions: [],
  restoreTool: 'none',
  busyPorts: [],
  holdings: [],
  members: [],
});

/** Says whose folder this is before the agent exits, so that `status` can explain that host's silence. */
export async function reportWrongName(
  stranded: Reason,
  options: AgentOptions,
  bus: Bus,
  runtime: Runtime,
): Promise<void> {
  const owner = await readIdentity(options.dir);
  const connection = new Notifier(runtime.clock);
  const stopListening = bus.onConnect(() => connection.notify());
  await connection.until(() => bus.connected, TIMING.requestTimeoutMs, runtime.signal).finally(stopListening);
  const folderOwner = owner && { host: owner.host, agent: owner.agent };
  bus.publish(subjects.report(options.host), {
    ...emptyReport(options, runtime),
    stranded,
    folderOwner,
  } satisfies Report);
}
