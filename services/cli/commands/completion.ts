import { Argument, type Command } from 'commander';
import { print } from '../../../shared/terminal/print.ts';
import { listNames } from '../completion/names.ts';
import { SCRIPTS } from '../completion/scripts.ts';
import { suggest } from '../completion/suggest.ts';

export function completion(program: Command): void {
  program
    .command('completion')
    .description('print a script with which a shell completes commands, flags, files, clusters and hosts')
    .addArgument(new Argument('<shell>', 'the shell').choices(Object.keys(SCRIPTS)))
    .action((shell: keyof typeof SCRIPTS) => print(SCRIPTS[shell]));
  program
    .command('__complete [words...]', { hidden: true })
    .description('print the candidates for the last word, for the scripts of "quorate completion"')
    .action(async (words: string[]) => {
      const { candidates, paths = 'none' } = await suggest(program, words, listNames);
      print(
        paths,
        ...candidates.map(({ word, description }) => (description ? `${word}\t${description}` : word)),
      );
    });
}
