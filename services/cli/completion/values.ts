// What a flag or an argument takes follows from its choices, or else from the placeholder that its help shows.

import type { Argument, Option } from 'commander';

export type NameKind = 'clusters' | 'hosts';
export type PathKind = 'files' | 'folders';

export interface Values {
  words?: readonly string[];
  names?: NameKind;
  /** Whether several names are separated by commas. */
  commas?: boolean;
  paths?: PathKind;
}

const BY_PLACEHOLDER: Record<string, Values> = {
  file: { paths: 'files' },
  path: { paths: 'files' },
  program: { paths: 'files' },
  folder: { paths: 'folders' },
  cluster: { names: 'clusters' },
  clusters: { names: 'clusters', commas: true },
  host: { names: 'hosts' },
  hosts: { names: 'hosts' },
  old: { names: 'hosts' },
  new: { names: 'hosts' },
  'a,b,c': { names: 'hosts', commas: true },
  off: { words: ['off'] },
  all: { words: ['all'] },
  latest: { words: ['latest'] },
};

/** A placeholder may list alternatives, as `id|file` does. */
const valuesOfPlaceholder = (placeholder: string): Values =>
  Object.assign({}, ...placeholder.split('|').map((alternative) => BY_PLACEHOLDER[alternative]));

export const valuesOfArgument = (argument: Argument): Values =>
  argument.argChoices ? { words: argument.argChoices } : valuesOfPlaceholder(argument.name());

export function valuesOfOption(option: Option): Values {
  if (option.argChoices) return { words: option.argChoices };
  const [, placeholder = ''] = /<(.*?)(?:\.\.\.)?>/.exec(option.flags) ?? [];
  // In `--host <name>` and `--clusters <names>`, it is the flag that says what is named.
  return valuesOfPlaceholder(/^names?$/.test(placeholder) ? option.name() : placeholder);
}
