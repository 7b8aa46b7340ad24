import { type Bus, stopAll } from '../../../shared/bus/bus.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Report } from '../../../shared/contracts/report.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { checkAgentVolume } from './checks/volume.ts';
import type { AgentOptions } from './options.ts';
import { emptyReport } from './stranded.ts';

/**
 * Waits until the volume under the agent's folder is mounted, or the signal aborts. A folder created in its place would
 * get a new id, and the host would look like a new machine whose data is lost.
 */
export async function awaitOwnVolume(
  folder: Parameters<typeof checkAgentVolume>[0],
  { clock, log, signal }: Pick<Runtime, 'clock' | 'log' | 'signal'>,
  onMissing?: (reason: Reason) => void,
): Promise<void> {
  for (let logged: string | undefined; !signal.aborted; await sleep(clock, TIMING.recheckMs, signal)) {
    const missing = await checkAgentVolume(folder);
    if (!missing) return;
    const { code, message, hint } = missing;
    if (message !== logged) log.error({ code, hint }, `waiting for the agent's own folder: ${message}`);
    logged = message;
    onMissing?.(missing);
  }
}

/** Works like {@link awaitOwnVolume}, and meanwhile tells the control plane what the agent waits for. */
export async function reportUntilMounted(options: AgentOptions, bus: Bus, runtime: Runtime): Promise<void> {
  const base = emptyReport(options, runtime);
  let missing: Reason | undefined;
  let number = 0;
  const report = () =>
    missing &&
    bus.publish(subjects.report(options.host), {
      ...base,
      number: ++number,
      wallMs: runtime.clock.wall().getTime(),
      stranded: missing,
    } satisfies Report);

  const stopAnswering = stopAll(bus.onConnect(report), bus.subscribe(subjects.rollCall, report));
  await awaitOwnVolume(options, runtime, (reason) => {
    missing = reason;
    report();
  }).finally(stopAnswering);
}
