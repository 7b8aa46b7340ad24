import type { Command, Option } from 'commander';
import { SHARED_GROUPS } from '../../../services/cli/flags.ts';
import { createProgram } from '../../../services/cli/program.ts';
import { code, generatedFrom, page, table } from './markdown.ts';

/** The flags that many commands have are listed once, under these headings. */
const SHARED_SECTIONS = [
  { group: SHARED_GROUPS.client, title: 'Connection flags' },
  { group: SHARED_GROUPS.change, title: 'Change flags' },
];

const nameOf = (command: Command): string =>
  command.parent?.parent ? `${nameOf(command.parent)} ${command.name()}` : command.name();
const withSubcommands = (command: Command): Command[] => [
  command,
  ...command.commands.flatMap(withSubcommands),
];
const link = (title: string, text = title) => `[${text}](#${title.toLowerCase().replaceAll(' ', '-')})`;

/** Turns a line of help into a sentence in which Markdown finds no markup but the flags. */
function sentence(help: string): string {
  const text = help
    .replaceAll(') (', '; ')
    .replace(/[<*]/g, '\\$&')
    .replace(/(?<![\w-])--[a-z][a-z-]*/g, code);
  return `${text.replace(/^(?!etcd|nats-)./, (first) => first.toUpperCase())}.`;
}

function flagTable(command: Command, options: Option[]): string {
  const help = command.createHelp();
  return table(
    ['Flag', 'Meaning'],
    options.map((option) => [code(option.flags), sentence(help.optionDescription(option))]),
  );
}

const flagsIn = (command: Command, group: string) =>
  command.options.filter(({ helpGroupHeading }) => helpGroupHeading === group);

function commandSection(command: Command): (string | false)[] {
  const help = command.createHelp();
  const shared = SHARED_SECTIONS.filter(({ group }) => flagsIn(command, group).length > 0);
  const own = command.options.filter(
    ({ hidden, helpGroupHeading }) => !hidden && !shared.some(({ group }) => group === helpGroupHeading),
  );
  const described = command.registeredArguments.filter(({ description }) => description);
  return [
    `### ${nameOf(command)}`,
    sentence(command.description()),
    `\`\`\`\nquorate ${nameOf(command)} ${command.usage()}\n\`\`\``,
    described.length > 0 &&
      table(
        ['Argument', 'Meaning'],
        described.map((argument) => [code(argument.name()), sentence(help.argumentDescription(argument))]),
      ),
    own.length > 0 && flagTable(command, own),
    shared.length > 0 &&
      `It takes ${shared.map(({ title }) => `the ${link(title.toLowerCase())}`).join(' and ')}.`,
  ];
}

export function cliPage(): string {
  const program = createProgram();
  const visible = program.createHelp().visibleCommands(program);
  const commands = program.commands.filter((command) => visible.includes(command));
  const all = commands.flatMap(withSubcommands);
  const groups = [...new Set(commands.map((command) => command.helpGroup()))].map((heading) => ({
    title: heading.replace(':', ''),
    members: commands.filter((command) => command.helpGroup() === heading),
  }));
  return page([
    '# CLI commands',
    generatedFrom('services/cli/program.ts'),
    'This page lists every command and flag, as `--help` does. [Using the CLI](cli.md) covers output, exit codes and cluster files.',
    table(
      ['Group', 'Commands'],
      groups.map(({ title, members }) => [
        title,
        members.map((it) => link(it.name(), code(it.name()))).join(', '),
      ]),
    ),
    ...SHARED_SECTIONS.flatMap(({ group, title }) => {
      const example = all.find((command) => flagsIn(command, group).length > 0);
      return example ? [`## ${title}`, flagTable(example, flagsIn(example, group))] : [];
    }),
    ...groups.flatMap(({ title, members }) => [
      `## ${title}`,
      ...members.flatMap(withSubcommands).flatMap(commandSection),
    ]),
  ]);
}
