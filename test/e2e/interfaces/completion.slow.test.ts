import { expect } from 'vitest';
import { checkShell, testCompletion, typeInto } from '../../support/shells.ts';

const objection = checkShell('zsh') ?? checkShell('fish');
if (objection && process.env.CI === 'true') throw new Error(objection);

const test = testCompletion(['zsh', 'fish']);

test('zsh completes at the first Tab with the script as a file in fpath', async ({ site, skip }) => {
  skip(checkShell('zsh') !== undefined, checkShell('zsh'));
  const LOAD = 'quorate completion zsh > bin/_quorate; fpath+=~/bin; autoload -U compinit; compinit -u -D';
  expect(await typeInto(site, 'zsh', 'quorate snaps\t', { LOAD })).toEqual(['snapshot']);
});
