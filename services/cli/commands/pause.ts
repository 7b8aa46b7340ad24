import type { Command } from 'commander';
import { changeCluster } from '../change.ts';
import { type ChangeFlags, changeCommand } from '../flags.ts';

const toggle = (verb: 'pause' | 'resume', description: string, outcome: string) => (program: Command) =>
  changeCommand(program, `${verb} <cluster>`)
    .description(description)
    .action((cluster: string, flags: ChangeFlags) =>
      changeCluster(flags, cluster, verb, {}, { outcome: `${cluster.toLowerCase()} ${outcome}` }),
    );

export const pause = toggle(
  'pause',
  'start no further step or repair; commands are still recorded',
  'is paused: commands are recorded, and no step starts.',
);
export const resume = toggle('resume', 'go on after a pause', 'is not paused.');
