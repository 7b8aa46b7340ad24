import { spawnSync } from 'node:child_process';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { shellQuote } from '../../shared/terminal/print.ts';
import { testOnSharedSite } from './shared-site.ts';
import { CLI, type Site } from './site.ts';
import { until } from './until.ts';

/** How each shell is started with none of the user's files, and how the manual says to load the script. */
const SHELLS = {
  bash: { start: 'bash --norc --noprofile -i', load: 'source <(quorate completion bash)' },
  zsh: { start: 'zsh -f -i', load: 'autoload -U compinit; compinit -u -D; source <(quorate completion zsh)' },
  fish: { start: 'fish --no-config -i', load: 'quorate completion fish | source' },
};
type Shell = keyof typeof SHELLS;

/** Returns why the shell cannot be tested here, if it cannot. */
export function checkShell(shell: Shell) {
  if (!spawnSync('script', ['--version']).stdout?.includes('util-linux'))
    return 'the "script" of util-linux, which gives a shell a terminal, is not installed';
  const probe = shell === 'bash' ? 'type compopt' : 'true';
  if (spawnSync(shell, ['-c', probe]).status !== 0) return `${shell} is not installed, or is too old`;
  return undefined;
}

/** This `quorate` completes as the real one does, and only records any other command line. */
const WRAPPER = `#!/bin/sh
case $1 in completion | __complete) exec ${shellQuote(process.execPath)} ${shellQuote(CLI)} "$@" ;; esac
printf '%s\\n' "$@" > "$HOME/draft" && mv "$HOME/draft" "$HOME/arguments"
`;

async function prepareHome(site: Site, home: string) {
  for (const folder of ['bin', 'my folder']) await mkdir(join(home, folder), { recursive: true });
  await writeFile(join(home, 'bin', 'quorate'), WRAPPER, { mode: 0o755 });
  await writeFile(join(home, 'my file.yaml'), '');
  await writeFile(join(home, 'the operator.json'), await readFile(site.credentials('operator')));
}

/** Types keys into an interactive shell on a terminal, presses Enter, and returns the arguments that `quorate` got. */
export async function typeInto(site: Site, shell: Shell, keys: string, env: NodeJS.ProcessEnv = {}) {
  const home = join(site.dir, shell);
  const { start, load } = SHELLS[shell];
  await rm(join(home, 'arguments'), { force: true });
  // The keys are typed once the line editor is running, and the shell gets no end of input before it has read them.
  const typist = `printf '%s\\n' "$LOAD; touch loaded"; until [ -e loaded ]; do sleep 0.05; done; rm loaded
    printf '%s\\n' "$KEYS"; until [ -e arguments ]; do sleep 0.05; done; echo exit`;
  const terminal = site.spawn(
    ['sh', '-c', `cd "$HOME"; (${typist}) | script -qc '${start}' /dev/null`, `${home}/`],
    {
      HOME: home,
      PATH: `${join(home, 'bin')}:${process.env.PATH}`,
      TERM: 'vt100',
      LOAD: load,
      KEYS: keys,
      ...env,
    },
  );
  await until(`${shell} has run the line and ended`, () => {
    if (terminal.running) throw new Error(terminal.stdout);
    return true;
  });
  return (await readFile(join(home, 'arguments'), 'utf8')).trimEnd().split('\n');
}

const LINES: [string, string, string[]][] = [
  ['a command, a subcommand and a flag', 'snaps\tsch\t--keep-d\t', ['snapshot', 'schedule', '--keep-daily']],
  ['a choice', 'access grant x --role vi\t', ['access', 'grant', 'x', '--role', 'viewer']],
  ['a choice after =', 'form x --tls=of\t', ['form', 'x', '--tls=off']],
  ['a file with a space', 'apply -f my\\ fi\t', ['apply', '-f', 'my file.yaml']],
  ['a file after =', 'apply --file=my\\ fi\t', ['apply', '--file=my file.yaml']],
  ['only a folder', 'dev --dir my\tx', ['dev', '--dir', 'my folder/x']],
  ['no file where none is taken', 'dev --hosts my\t', ['dev', '--hosts', 'my']],
  [
    'a word that is not evaluated',
    "cert issue '$(quorate ran)' --o\t",
    ['cert', 'issue', '$(quorate ran)', '--out'],
  ],
];

/** Defines the same tests for each of these shells, on one control plane, and returns the `test` that has it. */
export function testCompletion(shells: Shell[]) {
  const present = shells.filter((shell) => !checkShell(shell));
  const test = testOnSharedSite(async (site) => {
    await site.startServer();
    await site.startAgents(['alpha', 'beta']);
    for (const shell of present) await prepareHome(site, join(site.dir, shell));
  });

  for (const shell of shells) {
    const objection = checkShell(shell);

    test.for(LINES)(`${shell} completes %s`, async ([, keys, expected], { site, skip }) => {
      skip(objection !== undefined, objection);
      expect(await typeInto(site, shell, `quorate ${keys}`)).toEqual(expected);
    });

    test(`${shell} completes clusters and hosts, from the bus that the line names`, async ({
      site,
      skip,
    }) => {
      skip(objection !== undefined, objection);
      await site.form('prod', ['alpha']);
      const env = { QUORATE_NATS: '', QUORATE_CREDENTIALS: '' };
      const bus = `--nats ${site.natsUrl} --credentials ~/the\\ operator.json`;
      // A loaded machine may take longer than completion waits, so the line is typed until it is completed.
      await until('the names are completed', async () => {
        const words = await typeInto(site, shell, `quorate restore ${bus} p\t --hosts alpha,b\t`, env);
        expect(words.slice(5)).toEqual(['prod', '--hosts', 'alpha,beta']);
        return true;
      });
    });
  }
  return test;
}
