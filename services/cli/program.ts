import { Command } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { escapeControls } from '../../shared/terminal/print.ts';
import { access } from './commands/access.ts';
import { add } from './commands/add.ts';
import { adopt } from './commands/adopt.ts';
import { agent } from './commands/agent.ts';
import { apply } from './commands/apply.ts';
import { backup } from './commands/backup.ts';
import { cancel } from './commands/cancel.ts';
import { cert } from './commands/cert.ts';
import { check } from './commands/check.ts';
import { completion } from './commands/completion.ts';
import { defrag } from './commands/defrag.ts';
import { destroy } from './commands/destroy.ts';
import { dev } from './commands/dev.ts';
import { doctor } from './commands/doctor.ts';
import { drain, undrain } from './commands/drain.ts';
import { endpoints } from './commands/endpoints.ts';
import { env } from './commands/env.ts';
import { events } from './commands/events.ts';
import { form } from './commands/form.ts';
import { hosts } from './commands/hosts.ts';
import { importCluster } from './commands/import.ts';
import { login } from './commands/login.ts';
import { logs } from './commands/logs.ts';
import { moveLeader } from './commands/move-leader.ts';
import { pause, resume } from './commands/pause.ts';
import { policy } from './commands/policy.ts';
import { programs } from './commands/programs.ts';
import { proxy } from './commands/proxy.ts';
import { recover } from './commands/recover.ts';
import { release } from './commands/release.ts';
import { remove } from './commands/remove.ts';
import { replace } from './commands/replace.ts';
import { restart } from './commands/restart.ts';
import { restore } from './commands/restore.ts';
import { secret } from './commands/secret.ts';
import { server } from './commands/server.ts';
import { setAside } from './commands/set-aside.ts';
import { snapshot } from './commands/snapshot.ts';
import { status } from './commands/status.ts';
import { downgrade, upgrade } from './commands/upgrade.ts';
import { wait } from './commands/wait.ts';
import { withEnvVariables } from './env-variables.ts';
import { withHelp } from './output/help.ts';

/** Every command, by its heading in the help. */
const COMMANDS: Record<string, ((program: Command) => unknown)[]> = {
  'Run:': [dev, server, agent, proxy, backup, programs, completion],
  'Change:': [
    apply,
    form,
    importCluster,
    add,
    remove,
    replace,
    pause,
    resume,
    drain,
    undrain,
    adopt,
    release,
    destroy,
  ],
  'Maintain:': [restart, upgrade, downgrade, defrag, moveLeader, policy, cancel, setAside],
  'Save and restore:': [snapshot, restore, recover],
  'Secure:': [access, cert, secret, login],
  'Look:': [status, hosts, events, logs, endpoints, env, wait, check, doctor],
};

const EXIT_CODES = `
Exit codes:
  0 done, 1 refused or failed, 2 usage, 3 still in progress at the timeout, 4 control plane unreachable.
  A timeout or Ctrl-C ends only the waiting. "check" has codes of its own.`;

export function createProgram(): Command {
  const program = new Command('quorate')
    .description(manifest.description)
    .version(manifest.version)
    .exitOverride()
    .configureOutput({ outputError: (text, write) => write(text.split('\n').map(escapeControls).join('\n')) })
    .addHelpText('after', EXIT_CODES);
  for (const [heading, commands] of Object.entries(COMMANDS)) {
    program.commandsGroup(heading);
    for (const define of commands) define(program);
  }
  return withEnvVariables(withHelp(program));
}

/** Moves `--nats URL`, `--credentials FILE` and `--json` behind the command's name, so that they may precede it. */
export function moveCommandFirst(program: Command, args: string[]): string[] {
  let count = 0;
  for (;;) {
    const arg = args[count] ?? '';
    if (/^--(nats|credentials)$/.test(arg)) count += 2;
    else if (/^--(json$|nats=|credentials=)/.test(arg)) count += 1;
    else break;
  }
  // A command such as `snapshot` takes no flags itself, so they go after its subcommand.
  const command = program.commands.find((it) => it.name() === args[count]);
  const end = count + (command?.options.length === 0 ? 2 : 1);
  return [...args.slice(count, end), ...args.slice(0, count), ...args.slice(end)];
}
