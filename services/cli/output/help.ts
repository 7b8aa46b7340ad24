import { type Command, Help, type HelpConfiguration, type Option } from 'commander';
import { SHARED_GROUPS } from '../flags.ts';

const pathOf = (command: Command): string =>
  command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name();

function argumentsOf({ registeredArguments }: Command): string[] {
  return registeredArguments.map((argument) => {
    const name = `${argument.name()}${argument.variadic ? '...' : ''}`;
    return argument.required ? `<${name}>` : `[${name}]`;
  });
}

/** Commander gives a flag that a command and its parent both have to the parent, which is so the one to require it. */
const isRequired = (option: Option, { parent }: Command): boolean =>
  option.mandatory ||
  parent?.options.some(({ long, mandatory }) => mandatory && long === option.long) === true;

/** All that must be given, in an order that works: a flag that takes several values would swallow an argument. */
function usageOf(command: Command): string {
  const required = command.options.filter((option) => isRequired(option, command));
  const words = [...argumentsOf(command), ...required.map(({ flags }) => flags.replace(/, --[\w-]+/, ''))];
  if (command.commands.length === 0) return [...words, '[options]'].join(' ');
  const runsItself = command.parent && command.options.length > 0;
  return runsItself ? [...words, '[options] [command]'].join(' ') : '<command>';
}

const LAYOUT: HelpConfiguration = {
  subcommandTerm: (command) => [command.name(), ...argumentsOf(command)].join(' '),
  groupItems(_all, visible, groupOf) {
    const rank = (item: (typeof visible)[number]) => Object.values(SHARED_GROUPS).indexOf(groupOf(item));
    return new Help().groupItems(
      visible.toSorted((a, b) => rank(a) - rank(b)),
      visible,
      groupOf,
    );
  },
};

/** Gives a command and all below it a usage line, which also follows each mistake on the command line. */
export function withHelp(command: Command): Command {
  const usage = usageOf(command);
  command.usage(usage).configureHelp(LAYOUT);
  command.showHelpAfterError(`  Usage: ${pathOf(command)} ${usage}. See --help.`);
  for (const below of command.commands) withHelp(below);
  return command;
}
