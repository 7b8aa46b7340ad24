import type { z } from 'zod';
import { adoptCommand } from './adopt/command.ts';
import { policyCommand } from './autopilot/command.ts';
import { cancelCommand } from './cancel/command.ts';
import { certConfirmCommand, certForgetCommand, certIssueCommand } from './certificates/commands.ts';
import type { CommandDefinition, OperationDefinition } from './command-definition.ts';
import { defragCommand } from './defrag/command.ts';
import { destroyCommand } from './destroy/command.ts';
import { drainCommand, undrainCommand } from './drain/commands.ts';
import { forgetCommand } from './forget/command.ts';
import { formCommand } from './form/command.ts';
import { importCommand } from './import/command.ts';
import { loginReencryptCommand, loginRemoveCommand, loginSetCommand } from './login/commands.ts';
import { addCommand, membersCommand } from './membership/add.ts';
import { removeCommand } from './membership/remove.ts';
import { replaceCommand } from './membership/replace.ts';
import { moveLeaderCommand } from './move-leader/command.ts';
import { pauseCommand, resumeCommand } from './pause/commands.ts';
import { recoverCommand } from './recover/command.ts';
import { exportCommand, releaseCommand } from './release/commands.ts';
import { restartCommand } from './restart/command.ts';
import { restoreCommand } from './restore/command.ts';
import { certRevokeCommand } from './revoke/command.ts';
import { certRotateCaCommand } from './rotate-ca/command.ts';
import { snapshotSaveCommand, snapshotScheduleCommand } from './snapshot/commands.ts';
import { downgradeCommand, upgradeCommand } from './upgrade/commands.ts';

/** Every command on a cluster, by the verb that ends its subject. */
export const CLUSTER_COMMANDS = {
  form: formCommand,
  add: addCommand,
  remove: removeCommand,
  replace: replaceCommand,
  members: membersCommand,
  pause: pauseCommand,
  resume: resumeCommand,
  adopt: adoptCommand,
  import: importCommand,
  destroy: destroyCommand,
  restart: restartCommand,
  upgrade: upgradeCommand,
  downgrade: downgradeCommand,
  defrag: defragCommand,
  'move-leader': moveLeaderCommand,
  policy: policyCommand,
  'snapshot-save': snapshotSaveCommand,
  'snapshot-schedule': snapshotScheduleCommand,
  restore: restoreCommand,
  recover: recoverCommand,
  cancel: cancelCommand,
  export: exportCommand,
  release: releaseCommand,
  'cert-issue': certIssueCommand,
  'cert-confirm': certConfirmCommand,
  'cert-forget': certForgetCommand,
  'cert-revoke': certRevokeCommand,
  'cert-rotate-ca': certRotateCaCommand,
  'login-set': loginSetCommand,
  'login-remove': loginRemoveCommand,
  'login-reencrypt': loginReencryptCommand,
};

/** Every command on a host. */
export const HOST_COMMANDS = { drain: drainCommand, undrain: undrainCommand, forget: forgetCommand };

/** A command that has been parsed. */
export type CommandIn<Commands extends Record<string, CommandDefinition>> = {
  [Verb in keyof Commands]: { verb: Verb; target: string; body: z.output<Commands[Verb]['body']> };
}[keyof Commands];

export type ClusterVerb = keyof typeof CLUSTER_COMMANDS;
export type HostVerb = keyof typeof HOST_COMMANDS;
export type ClusterCommand = CommandIn<typeof CLUSTER_COMMANDS>;
export type HostCommand = CommandIn<typeof HOST_COMMANDS>;
/** The controller answers these itself, because they need its secret. */
export type CertificateCommand = Extract<
  ClusterCommand,
  { verb: 'cert-issue' | 'cert-confirm' | 'cert-forget' }
>;
export type LoginCommand = Extract<ClusterCommand, { verb: `login-${string}` }>;
/** A command that the engine decides from its definition. */
export type ChangeCommand = Exclude<ClusterCommand, CertificateCommand | LoginCommand | { verb: 'export' }>;

export const operationDefinition = ({ verb }: ChangeCommand): OperationDefinition => CLUSTER_COMMANDS[verb];
