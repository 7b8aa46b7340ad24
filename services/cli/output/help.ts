import { type Command, Help, type HelpConfiguration, type Option } from 'commander';
import { SHARED_GROUPS } from '../flags.ts';

const commandPath = (command: Command): string =>
  command.parent ? `${commandPath(command.parent)} ${command.name()}` : command.name();

function argumentTerms({ registeredArguments }: Command): string[] {
  return registeredArguments.map((argument) => {
    const name = `${argument.name()}${argument.variadic ? '...' : ''}`;
    return argument.required ? `<${name}>` : `[${name}]`;
  });
}

/** If a command and its parent share a flag, Commander gives it to the parent, so the parent may require it. */
const isRequired = (option: Option, { parent }: Command): boolean =>
  option.mandatory ||
  parent?.options.some(({ long, mandatory }) => mandatory && long === option.long) === true;

/** Lists arguments before required flags, because a flag with several values would swallow a later argument. */
function formatUsage(command: Command): string {
  const required = command.options.filter((option) => isRequired(option, command));
  const words = [...argumentTerms(command), ...required.map(({ flags }) => flags.replace(/, --[\w-]+/, ''))];
  if (command.commands.length === 0) return [...words, '[options]'].join(' ');
  const runsItself = command.parent && command.options.length > 0;
  return runsItself ? [...words, '[options] [command]'].join(' ') : '<command>';
}

const LAYOUT: HelpConfiguration = {
  subcommandTerm: (command) => [command.name(), ...argumentTerms(command)].join(' '),
  groupItems(_all, visible, groupOf) {
    const rank = (item: (typeof visible)[number]) => Object.values(SHARED_GROUPS).indexOf(groupOf(item));
    return new Help().groupItems(
      visible.toSorted((a, b) => rank(a) - rank(b)),
      visible,
      groupOf,
    );
  },
};

/** Gives a command and its subcommands a usage line, which is also printed after each usage error. */
export function withHelp(command: Command): Command {
  const usage = formatUsage(command);
  command.usage(usage).configureHelp(LAYOUT);
  command.showHelpAfterError(`  Usage: ${commandPath(command)} ${usage}. See --help.`);
  for (const below of command.commands) withHelp(below);
  return command;
}
