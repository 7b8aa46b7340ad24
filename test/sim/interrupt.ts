import { TIMING } from '../../shared/contracts/timing.ts';
import type { Process } from './fakes/process.ts';
import type { ScenarioContext } from './scenarios.ts';
import type { World } from './world.ts';

export const DEAD_MS = 300;

/** A command's verb, its body and how it must end. */
export type Order = [verb: string, body: object, due?: string];

export interface Victim {
  name: string;
  /** Returns the process whose side effects are counted. */
  find(world: World): Process;
  strike(world: World): void;
}

/** One operation of the sweep. `run` prepares a cluster, and has `interrupt` send the command. */
export interface SweepPart {
  name: string;
  victims: Victim[];
  run(
    interrupt: (context: ScenarioContext, order: Order) => Promise<void>,
  ): Promise<{ violations: string[]; transcript: string[] }>;
}

export const serviceVictim = (name: string): Victim => ({
  name,
  find: (world) => world.processes.get(name),
  strike(world) {
    world.processes.get(name).kill();
    world.time.after(DEAD_MS, () => world.start(name));
  },
});

/**
 * Runs one operation, and strikes `victim` at one boundary between its side effects. `sprung` is false if it had fewer.
 */
export async function interrupt(part: SweepPart, victim: Victim, boundary: number) {
  let sprung = false;
  const run = await part.run(async ({ world, operator, complete }, [verb, body, due = 'done']) => {
    let ending = 'refused';
    const end = (how: string) => {
      ending = how;
    };
    let sent: object;
    operator.watchers.push({
      accepted(command, { done }) {
        sent = command;
        end(done ? 'done' : 'open');
      },
      done: (command) => command === sent && end('done'),
      failed: (command, { code }) => command === sent && end(code),
    });
    const process = victim.find(world);
    process.trap(boundary, () => {
      sprung = true;
      world.note('fault', `${victim.name} crashes`);
      victim.strike(world);
    });
    await complete(verb, body);
    // A command is refused if the one host that it needs dies before it is recorded.
    if (sprung && ending === 'refused') await world.run(TIMING.silenceMs).then(() => complete(verb, body));
    process.disarm();
    if (ending !== due) world.violate('an operation outlives a crash', `${verb} is ${ending}, not ${due}`);
    for (const host of world.hosts.values()) if (!host.on) world.boot(host.name);
  });
  return { ...run, sprung };
}
