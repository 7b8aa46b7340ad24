import { expect, test } from 'vitest';
import { createProgram } from '../../../services/cli/program.ts';
import { doubtsAboutSet } from '../../../shared/apply/doubtful-settings.ts';

const below = (parent) => parent.commands.flatMap((command) => [command, ...below(command)]);

/** What a command line prints, if it ends before its command runs. */
async function said(line: string) {
  const program = createProgram();
  let text = '';
  const write = (more: string) => (text += more);
  for (const command of below(program))
    command.configureOutput({ writeOut: write, writeErr: write, getOutHelpWidth: () => 100 });
  await expect(program.parseAsync(line.split(' '), { from: 'user' })).rejects.toThrow();
  return text;
}

test.for([
  ['form prod a b c', 'form <cluster> [options]'],
  ['wait --for healthy prod', 'wait <cluster> --for <conditions...> [options]'],
  ['drain prod a', 'drain <host> [options]'],
  ['apply prod.yaml', 'apply -f <file> [options]'],
  ['agent stop now', 'agent stop --dir <folder> [options]'],
  ['snapshot prod', 'snapshot <command>'],
])('quorate %s is answered with its usage', async ([line, usage]) => {
  expect(await said(line)).toContain(`Usage: quorate ${usage}`);
});

test("a command's own flags come first in its help", async () => {
  const help = await said('replace --help');
  expect(help.match(/(?<=^ {2})--(await-hosts|dry-run|nats)/gm)).toEqual([
    '--await-hosts',
    '--dry-run',
    '--nats',
  ]);
});

test('no flag takes an empty path for the current folder', async () => {
  const ofPaths = below(createProgram())
    // The flags of `agent status` and `agent stop` are parsed by `agent`.
    .flatMap(({ options, parent }) => (parent.name() === 'agent' ? [] : options))
    // An empty --credentials is none, and apply says for itself what is wrong with a file.
    .filter(
      ({ flags, long }) => /<(file|folder|path|program)>/.test(flags) && !/credentials|--file/.test(long),
    );
  const takesEmpty = (option) => {
    try {
      option.parseArg?.('');
      return true;
    } catch {
      return false;
    }
  };
  expect(ofPaths.length).toBeGreaterThan(20);
  expect(ofPaths.filter(takesEmpty).map(({ flags }) => flags)).toEqual([]);
});

test('--set warns of a slip in a name or a value, and of nothing else', () => {
  const pairs = ['snapshot-cuont=5', '--quota-backend-bytes=8GB', 'log-level=warn', 'no-value'];
  expect(doubtsAboutSet(pairs).map(({ message }) => message)).toEqual([
    expect.stringContaining('"snapshot-count"'),
    expect.stringContaining(
      '"8GB" is not a whole number with no unit and no leading zero, such as 10000, 10_000',
    ),
  ]);
});
