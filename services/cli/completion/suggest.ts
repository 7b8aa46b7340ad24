import type { Command } from 'commander';
import type { BusChoice } from '../../../shared/sdk/locate-bus.ts';
import { findOption, findPosition, nextArgument, type Position, splitFlag } from './position.ts';
import { type NameKind, type PathKind, type Values, valuesOfArgument, valuesOfOption } from './values.ts';

interface Candidate {
  /** The whole word, including any `--flag=` or earlier items of a list. */
  word: string;
  description?: string;
}

export interface Suggestions {
  candidates: Candidate[];
  /** The shell adds these itself, since it knows how to quote them. */
  paths?: PathKind | undefined;
}

export type ListNames = (kind: NameKind, bus: BusChoice) => Promise<string[]>;

function flagsOf(command: Command): Candidate[] {
  const options = command.createHelp().visibleOptions(command);
  return options.flatMap(({ long, description }) => (long ? [{ word: long, description }] : []));
}

function subcommandsOf(command: Command): Candidate[] {
  const commands = command.createHelp().visibleCommands(command);
  return commands.map((it) => ({ word: it.name(), description: it.description() }));
}

/** `typed` is the value so far, and `prefix` is what precedes it in its word. */
async function suggestValues(
  { words = [], names, commas, paths }: Values,
  { values }: Position,
  listNames: ListNames,
  typed: string,
  prefix = '',
): Promise<Suggestions> {
  const bus = { nats: values.get('nats'), credentials: values.get('credentials') };
  const earlier = commas ? typed.split(',').slice(0, -1) : [];
  const all = [...words, ...(names ? await listNames(names, bus) : [])].filter((it) => !earlier.includes(it));
  return { candidates: all.map((it) => ({ word: prefix + [...earlier, it].join() })), paths };
}

async function suggestAt(position: Position, word: string, listNames: ListNames): Promise<Suggestions> {
  const { command, open, needsValue, flagsEnded, argumentCount } = position;
  if (word.startsWith('-') && !needsValue && !flagsEnded) {
    const [flag, value] = splitFlag(word);
    const option = findOption(command, flag);
    if (!option || value === undefined) return { candidates: flagsOf(command) };
    return suggestValues(valuesOfOption(option), position, listNames, value, `${flag}=`);
  }
  if (open) return suggestValues(valuesOfOption(open), position, listNames, word);
  if (command.commands.length > 0 && argumentCount === 0) return { candidates: subcommandsOf(command) };
  const argument = nextArgument(position);
  if (argument) return suggestValues(valuesOfArgument(argument), position, listNames, word);
  return { candidates: flagsEnded ? [] : flagsOf(command) };
}

/** Completes the last of `words`, which are those after the program's name and up to the cursor. */
export async function suggest(program: Command, words: string[], listNames: ListNames): Promise<Suggestions> {
  const word = words.at(-1) ?? '';
  const { candidates, paths } = await suggestAt(findPosition(program, words.slice(0, -1)), word, listNames);
  return { candidates: candidates.filter((it) => it.word.startsWith(word)), paths };
}
