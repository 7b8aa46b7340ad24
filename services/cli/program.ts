import { Command } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { withHelp } from './help.ts';
import { inert } from './terminal.ts';

type Define = (program: Command) => unknown;

/** A command is loaded only if it is needed: all of them together would slow the start of each. */
const GROUPS: Record<string, Record<string, () => Promise<Define>>> = {
  'Run:': {
    dev: async () => (await import('./commands/dev.ts')).dev,
    server: async () => (await import('./commands/server.ts')).server,
    agent: async () => (await import('./commands/agent.ts')).agent,
    backup: async () => (await import('./commands/backup.ts')).backup,
    programs: async () => (await import('./commands/programs.ts')).programs,
  },
  'Change:': {
    apply: async () => (await import('./commands/apply.ts')).apply,
    form: async () => (await import('./commands/form.ts')).form,
    add: async () => (await import('./commands/add.ts')).add,
    remove: async () => (await import('./commands/remove.ts')).remove,
    replace: async () => (await import('./commands/replace.ts')).replace,
    pause: async () => (await import('./commands/pause.ts')).pause,
    resume: async () => (await import('./commands/pause.ts')).resume,
    drain: async () => (await import('./commands/drain.ts')).drain,
    undrain: async () => (await import('./commands/drain.ts')).undrain,
    adopt: async () => (await import('./commands/adopt.ts')).adopt,
    release: async () => (await import('./commands/release.ts')).release,
    destroy: async () => (await import('./commands/destroy.ts')).destroy,
  },
  'Maintain:': {
    restart: async () => (await import('./commands/restart.ts')).restart,
    upgrade: async () => (await import('./commands/upgrade.ts')).upgrade,
    downgrade: async () => (await import('./commands/upgrade.ts')).downgrade,
    defrag: async () => (await import('./commands/defrag.ts')).defrag,
    cancel: async () => (await import('./commands/cancel.ts')).cancel,
  },
  'Save and restore:': {
    snapshot: async () => (await import('./commands/snapshot.ts')).snapshot,
    restore: async () => (await import('./commands/restore.ts')).restore,
    recover: async () => (await import('./commands/recover.ts')).recover,
  },
  'Secure:': {
    access: async () => (await import('./commands/access.ts')).access,
    cert: async () => (await import('./commands/cert.ts')).cert,
    login: async () => (await import('./commands/login.ts')).login,
  },
  'Look:': {
    status: async () => (await import('./commands/status.ts')).status,
    hosts: async () => (await import('./commands/hosts.ts')).hosts,
    events: async () => (await import('./commands/events.ts')).events,
    env: async () => (await import('./commands/env.ts')).env,
    wait: async () => (await import('./commands/wait.ts')).wait,
    check: async () => (await import('./commands/check.ts')).check,
    doctor: async () => (await import('./commands/doctor.ts')).doctor,
  },
};

const EXIT_CODES = `
Exit codes:
  0 done, 1 refused or failed, 2 usage, 3 still in progress at the timeout, 4 control plane unreachable.
  A timeout or Ctrl-C ends only the waiting. "check" has codes of its own.`;

export const isCommand = (word: string): boolean =>
  Object.values(GROUPS).some((commands) => Object.hasOwn(commands, word));

/** The program with the command that is named, or else with all, which help and suggestions need. */
export async function createProgram(name = ''): Promise<Command> {
  const program = new Command('quorate')
    .description(manifest.description)
    .version(manifest.version)
    .exitOverride()
    .configureOutput({ outputError: (text, write) => write(text.split('\n').map(inert).join('\n')) })
    .addHelpText('after', EXIT_CODES);
  for (const [heading, commands] of Object.entries(GROUPS)) {
    program.commandsGroup(heading);
    for (const [each, load] of Object.entries(commands))
      if (each === name || !isCommand(name)) (await load())(program);
  }
  return withHelp(program);
}

/** These take no flags themselves: their subcommands do. */
const PARENTS = ['access', 'backup', 'cert', 'login', 'programs', 'snapshot'];

/** Lets `--nats URL`, `--credentials FILE` and `--json` stand before the command's name as well as after it. */
export function withCommandFirst(args: string[]): string[] {
  let count = 0;
  for (;;) {
    const arg = args[count] ?? '';
    if (/^--(nats|credentials)$/.test(arg)) count += 2;
    else if (/^--(json$|nats=|credentials=)/.test(arg)) count += 1;
    else break;
  }
  const end = count + (PARENTS.includes(args[count] ?? '') ? 2 : 1);
  return [...args.slice(count, end), ...args.slice(0, count), ...args.slice(end)];
}
