import { X509Certificate } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseHostPorts, withoutSecrets } from '../../../shared/bus/nats/login.ts';
import { isWildcard } from '../../../shared/contracts/address.ts';
import { UsageError } from '../../../shared/contracts/errors.ts';
import { ListenAddress } from '../../../shared/contracts/listen.ts';
import { quote } from '../../../shared/contracts/parse.ts';
import { withExpiredRevoked } from '../../../shared/domain/access/callers.ts';
import { missingOperator } from '../../../shared/domain/access/grants.ts';
import { readText, writeJson } from '../../../shared/runtime/files.ts';
import { lockFolder } from '../../../shared/runtime/lock.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { readCredentials } from '../../../shared/sdk/credentials.ts';
import { CREDENTIALS_FILES } from '../../../shared/sdk/locate-bus.ts';
import { print, printJson, printToStderr, shellQuote } from '../../../shared/terminal/print.ts';
import { readGrants, sortGrants, writeGrants } from '../folder.ts';
import { SecretStore } from '../secret/store.ts';
import { accountsConfig, serverLogin } from './accounts.ts';
import { prepareNodeFolder, writeNodeConfig } from './node-folder.ts';
import { fetchSecret } from './server-join.ts';

interface Flags {
  dir: string;
  secretFile?: string;
  nats?: string;
  ca?: string;
  out?: string;
  alias?: string[];
  join?: string;
  json?: boolean;
}

/** Reads only the certificates from a PEM file. The result goes to every host, and the file may hold a key too. */
async function readCa(path: string): Promise<string> {
  const blocks = (await readText(path))?.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
  if (!blocks) throw new UsageError(`--ca: ${path} does not exist, or holds no certificate in PEM`);
  return blocks.map((block) => new X509Certificate(block).toString()).join('');
}

/**
 * Checks that clients can dial the URLs, since their hosts go into the nodes' certificate and into everyone's
 * credentials.
 */
function checkDialable(urls: string[]): void {
  for (const url of urls) {
    const [authority = ''] = parseHostPorts(url);
    const address = ListenAddress.safeParse(authority).data?.address;
    if (address && !isWildcard(address) && !authority.startsWith(':')) continue;
    throw new UsageError(
      `--nats: nobody can dial ${quote(url)}`,
      'Name every node, as in tls://n1:4222,tls://n2:4222,tls://n3:4222',
    );
  }
}

/** Prints the accounts for a NATS server that Quorate does not run, and readies a server's folder for that bus. */
export async function printAccounts(flags: Flags): Promise<void> {
  if (flags.out && flags.ca !== undefined)
    throw new UsageError(
      '--out issues the certificates of the bus, and --ca names another issuer',
      'Pass one of the two.',
    );
  if (flags.alias && !flags.out) throw new UsageError('--alias is for the certificate that --out issues');
  if (flags.join && !flags.out)
    throw new UsageError(
      'a token, as --join or QUORATE_JOIN, is for a server with a node of its own',
      'Pass --out, or leave the token out.',
    );
  const dir = resolve(flags.dir);
  const joined = flags.join ? await fetchSecret(flags.join, dir, flags.secretFile) : undefined;
  const path = join(dir, CREDENTIALS_FILES.server);
  const known = existsSync(path) ? await readCredentials(path) : undefined;
  // If the server ran its own bus before, the stored address and CA belong to that bus and do not apply to this one.
  const earlier = known?.managed ? undefined : known;
  const urls = flags.nats ? withoutSecrets(flags.nats).split(',') : (joined ?? earlier?.urls);
  if (!urls) throw new UsageError('the first time, --nats must say where clients reach that NATS server');
  if (flags.out) checkDialable(urls);
  const site = { urls, ca: flags.ca === undefined ? earlier?.ca : await readCa(flags.ca) };

  const secrets = (await SecretStore.open(dir, flags.secretFile)).onBus;
  const secret = secrets.active;
  // Taking the lock fails while that server still runs its own bus, whose operator would otherwise lose access.
  if (known?.managed) await (await lockFolder(dir))();
  const node =
    flags.out && (await prepareNodeFolder(dir, resolve(flags.out), secrets, urls, flags.alias ?? []));
  if (node) site.ca = node.ca;
  const grants = await readGrants(dir);
  const operator = missingOperator(grants, {
    id: systemRandom.id(),
    at: new Date().toISOString(),
    by: 'quorate',
  });
  if (operator) grants.set(operator.name, operator);
  // Once a server runs in this folder, these files are its own to write.
  if (operator || !earlier) await writeGrants(dir, sortGrants(grants), secret, site);
  await writeJson(path, { ...earlier, v: 1, role: 'server', ...serverLogin(secret), ...site });

  const inForce = withExpiredRevoked(sortGrants(grants), Date.now());
  if (node) {
    await writeNodeConfig(node.folder, secrets, inForce);
    if (flags.json) return printJson({ ok: true, natsConfig: node.layout, credentials: path });
    return print(
      `Start this machine's node with: nats-server --config ${shellQuote(node.layout)}`,
      `Start its server with: --credentials ${shellQuote(path)} --replicas 3`,
      `Once both run, make a token that the other machines pass as --join: quorate access token --server --dir ${shellQuote(dir)}`,
    );
  }
  const config = `# Written by "quorate access config". It holds passwords.\n${accountsConfig(secrets, inForce)}`;
  if (flags.json) printJson({ ok: true, config, credentials: path });
  else process.stdout.write(config);
  if (!site.ca && !urls.every((url) => url.startsWith('tls:')))
    printToStderr(
      'Without --ca or a tls:// URL, clients do not insist on TLS, and passwords may travel in the clear.',
    );
  if (!earlier) printToStderr(`Start the server with: --credentials ${shellQuote(path)}`);
}
