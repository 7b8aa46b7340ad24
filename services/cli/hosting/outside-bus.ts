import { X509Certificate } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { withoutSecrets } from '../../../shared/bus/nats-login.ts';
import { missingOperator } from '../../../shared/domain/access/grants.ts';
import { readText, writeJson } from '../../../shared/runtime/files.ts';
import { lockFolder } from '../../../shared/runtime/lock.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { readCredentials } from '../../../shared/sdk/credentials.ts';
import { FILE_OF } from '../../../shared/sdk/locate.ts';
import { accountsConfig, serverLogin } from '../../access/accounts.ts';
import { inOrder, readGrants, writeGrants } from '../../access/folder.ts';
import { UsageError } from '../exit.ts';
import { printAside, printJson, shellQuote } from '../terminal.ts';
import { secretOf } from './secret-file.ts';

interface Flags {
  dir: string;
  secretFile?: string;
  nats?: string;
  ca?: string;
  json?: boolean;
}

/** Only the certificates in it: this goes to every host, and a PEM file may hold a key too. */
async function readCa(path: string): Promise<string> {
  const blocks = (await readText(path))?.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
  if (!blocks) throw new UsageError(`--ca: ${path} does not exist, or holds no certificate in PEM`);
  return blocks.map((block) => new X509Certificate(block).toString()).join('');
}

/** Prints the accounts for a NATS server that Quorate does not run, and readies a server's folder for that bus. */
export async function printAccounts(flags: Flags): Promise<void> {
  if ([flags.dir, flags.secretFile].includes(''))
    throw new UsageError('--dir and --secret-file cannot be empty');
  const dir = resolve(flags.dir);
  const path = join(dir, FILE_OF.server);
  const known = existsSync(path) ? await readCredentials(path) : undefined;
  // The folder of a server that ran its own bus has that bus's address and CA, which say nothing of the next.
  const earlier = known?.managed ? undefined : known;
  const urls = flags.nats ? withoutSecrets(flags.nats).split(',') : earlier?.urls;
  if (!urls) throw new UsageError('the first time, --nats must say where clients reach that NATS server');
  const site = { urls, ca: flags.ca === undefined ? earlier?.ca : await readCa(flags.ca) };

  const secret = await secretOf(dir, flags.secretFile);
  // Refused while that server still runs its own bus, whose operator would lose the way in.
  if (known?.managed) await (await lockFolder(dir))();
  const grants = await readGrants(dir);
  const operator = missingOperator(grants, {
    id: systemRandom.id(),
    at: new Date().toISOString(),
    by: 'quorate',
  });
  if (operator) grants.set(operator.name, operator);
  // Once a server runs in this folder, these files are its own to write.
  if (operator || !earlier) await writeGrants(dir, inOrder(grants), secret, site);
  await writeJson(path, { ...earlier, v: 1, role: 'server', ...serverLogin(secret), ...site });

  const config = `# Written by "quorate access config". It holds passwords.\n${accountsConfig(secret, inOrder(grants))}`;
  if (flags.json) printJson({ ok: true, config, credentials: path });
  else process.stdout.write(config);
  if (!site.ca && !urls.every((url) => url.startsWith('tls:')))
    printAside(
      'Without --ca or a tls:// URL, clients do not insist on TLS, and passwords may travel in the clear.',
    );
  if (!earlier) printAside(`Start the server with: --credentials ${shellQuote(path)}`);
}
