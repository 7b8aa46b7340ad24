import * as z from 'zod';
import { Reason } from '../contracts/errors.ts';
import { parseBody } from '../contracts/parse.ts';
import { TIMING } from '../contracts/timing.ts';

/** Servers announce their storage faults on this subject, since the log may be unable to record them. */
export const SERVER_FAULTS = 'quorate.server-faults';

/** A server repeats this every second while it has a fault, and sends it once more when the last is gone. */
const FaultNotice = z.object({
  /** A random id for one server process. */
  server: z.string().max(64),
  faults: z.array(Reason).max(8),
  /** Whether the first fault is on the disk of the log, so that no server may append. */
  blocksLog: z.boolean(),
});
export type FaultNotice = z.infer<typeof FaultNotice>;

/** The faults that servers have recently announced. */
export class ServerFaults {
  readonly #notices = new Map<string, FaultNotice & { heardAt: number }>();

  /** Records a notice from the bus, and returns whether it changed anything. */
  record(body: string, now: number): boolean {
    const notice = parseBody(FaultNotice, body);
    if (!notice.ok) return false;
    const before = JSON.stringify(this.at(now));
    this.#notices.set(notice.value.server, { ...notice.value, heardAt: now });
    return JSON.stringify(this.at(now)) !== before;
  }

  at(now: number): Reason[] {
    const faults = this.#fresh(now).flatMap((notice) => notice.faults);
    return [...new Map(faults.map((fault) => [fault.message, fault])).values()];
  }

  /** Returns the fault that forbids every server to append to the log, if there is one. */
  blocking(now: number): Reason | undefined {
    return this.#fresh(now).find(({ blocksLog }) => blocksLog)?.faults[0];
  }

  #fresh(now: number): FaultNotice[] {
    for (const [server, { heardAt }] of this.#notices)
      if (now - heardAt >= TIMING.silenceMs) this.#notices.delete(server);
    return [...this.#notices.values()];
  }
}
