import type { Command } from 'commander';
import { runChange } from '../change.ts';
import { type ChangeFlags, changeCommand } from '../flags.ts';

export const drain = (program: Command) =>
  changeCommand(program, 'drain <host>')
    .description('make a host safe to reboot: move leadership off it and stop its members')
    .option('--allow-downtime', 'drain it even if a cluster then has no quorum')
    .action((host: string, flags: ChangeFlags & { allowDowntime?: boolean }) =>
      runChange(flags, {
        outcome: `${host.toLowerCase()} is drained: its members stay stopped until it is undrained.`,
        send: (quorate, common, options) =>
          quorate.sendToHost(host, 'drain', { ...common, allowDowntime: flags.allowDowntime }, options),
      }),
    );

export const undrain = (program: Command) =>
  changeCommand(program, 'undrain <host>')
    .description("start a drained host's members, and wait until they are caught-up voters")
    .action((host: string, flags: ChangeFlags) =>
      runChange(flags, {
        outcome: `${host.toLowerCase()} is in service.`,
        send: (quorate, common, options) => quorate.sendToHost(host, 'undrain', common, options),
      }),
    );
