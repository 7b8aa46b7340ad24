import type { Argument, Command, Option } from 'commander';

/** What the words before the cursor amount to. */
export interface Position {
  /** The innermost command that they name. */
  command: Command;
  /** The number of arguments that the command has so far. */
  argumentCount: number;
  /** The flag that takes the next word, unless that word is another flag. */
  open: Option | undefined;
  /** Whether that flag has no value yet. */
  needsValue: boolean;
  /** Whether `--` has ended the flags. */
  flagsEnded: boolean;
  /** The last value of each flag, by the flag's name. */
  values: Map<string, string>;
}

/** The flags that may precede the command's name, and that take a value. */
const LEADING_FLAGS = ['--nats', '--credentials'];

/** Finds a flag of a command or of one above it, since Commander accepts both. */
export function findOption(command: Command | null, flag: string): Option | undefined {
  if (!command) return undefined;
  const own = command.options.find(({ long, short }) => flag === long || flag === short);
  return own ?? findOption(command.parent, flag);
}

/** Splits `--flag=value`. Any other word has no value. */
export function splitFlag(word: string): [flag: string, value: string | undefined] {
  const [, flag = word, value] = /^(--[^=]+)=(.*)$/s.exec(word) ?? [];
  return [flag, value];
}

export function nextArgument({ command, argumentCount }: Position): Argument | undefined {
  const last = command.registeredArguments.at(-1);
  return command.registeredArguments[argumentCount] ?? (last?.variadic ? last : undefined);
}

function readFlag(position: Position, word: string): void {
  const [flag, value] = splitFlag(word);
  // Before the command's name, such a flag is looked up in any command that has it.
  const owners =
    LEADING_FLAGS.includes(flag) && !position.command.parent ? position.command.commands : [position.command];
  const option = owners.map((owner) => findOption(owner, flag)).find(Boolean);
  if (option && value !== undefined) position.values.set(option.name(), value);
  position.open = option?.required && value === undefined ? option : undefined;
  position.needsValue = position.open !== undefined;
}

function readValue(position: Position, option: Option, word: string): void {
  position.values.set(option.name(), word);
  position.needsValue = false;
  if (!option.variadic) position.open = undefined;
}

function readOperand(position: Position, word: string): void {
  const below = position.command.commands.find((it) => it.name() === word);
  if (below && position.argumentCount === 0) position.command = below;
  // `quorate help snapshot save` names a command as `quorate snapshot save` does.
  else if (word !== 'help' || position.command.commands.length === 0) position.argumentCount += 1;
}

/** Reads an unfinished command line. Commander's own parser cannot, since it validates values and runs the command. */
export function findPosition(program: Command, words: string[]): Position {
  const position: Position = {
    command: program,
    argumentCount: 0,
    open: undefined,
    needsValue: false,
    flagsEnded: false,
    values: new Map(),
  };
  for (const word of words) {
    const isFlag = /^-./.test(word) && !position.flagsEnded && !position.needsValue;
    if (isFlag && word === '--') [position.flagsEnded, position.open] = [true, undefined];
    else if (isFlag) readFlag(position, word);
    else if (position.open) readValue(position, position.open, word);
    else readOperand(position, word);
  }
  return position;
}
