import { symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { shellQuote } from '../../shared/terminal/print.ts';
import { tools } from './client-tools.ts';
import { example, shellOn } from './docs.ts';
import type { Site } from './site.ts';

const PAGE = 'docs/nats-cli.md';

/** Returns a function that runs an example for the `nats` CLI, after logging in under a name as the page says. */
export async function natsCliExamples(site: Site) {
  // The site ends every process that has its folder in the command line, and so also one whose shell has been killed.
  const link = join(site.dir, 'nats-cli');
  await symlink(tools.natsCli, link);
  const sh = await shellOn(site, { nats: `exec ${shellQuote(link)} "$@"` });
  return (caller: string, name: string) =>
    sh(`set -e\ncd "$(mktemp -d "$HOME/reader.XXXXXX")"\n${example(PAGE, 'login')}${example(PAGE, name)}`, {
      QUORATE_CREDENTIALS: site.credentials(caller),
    });
}
