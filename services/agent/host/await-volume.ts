import type { Bus } from '../../../shared/bus/bus.ts';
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
export async function awaitOwnVolume(options: AgentOptions, bus: Bus, runtime: Runtime): Promise<void> {
  const { clock, log, signal } = runtime;
  const base = emptyReport(options, runtime);
  let awaitingVolume: Reason | undefined;
  let number = 0;
  const report = () =>
    awaitingVolume &&
    bus.publish(subjects.report(options.host), {
      ...base,
      number: ++number,
      wallMs: clock.wall().getTime(),
      stranded: awaitingVolume,
    } satisfies Report);

  const listeners = [bus.onConnect(report), bus.subscribe(subjects.rollCall, report)];
  try {
    while (!signal.aborted) {
      const logged = awaitingVolume?.message;
      awaitingVolume = await checkAgentVolume(options);
      if (!awaitingVolume) return;
      const { code, message, hint } = awaitingVolume;
      if (message !== logged) log.error({ code, hint }, `waiting for the agent's own folder: ${message}`);
      report();
      await sleep(clock, TIMING.recheckMs, signal);
    }
  } finally {
    for (const stop of listeners) stop();
  }
}
