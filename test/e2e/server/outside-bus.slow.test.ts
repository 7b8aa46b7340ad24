import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { nkeys } from 'nats';
import { expect } from 'vitest';
import { Issuer } from '../../../shared/pki/issuer.ts';
import { derivePublicKey, newKey } from '../../../shared/pki/keys.ts';
import { connect } from '../../../shared/sdk/index.ts';
import { outputOf } from '../../support/docs.ts';
import { plainNats } from '../../support/plain-nats.ts';
import { programs, type Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

async function saved(site: Site, name: string, content: string | object) {
  await writeFile(join(site.dir, name), typeof content === 'string' ? content : JSON.stringify(content));
  return join(site.dir, name);
}

async function startNats(site: Site, config: string, name = 'nats', listen = new URL(site.natsUrl).host) {
  const store = JSON.stringify(join(site.dir, name));
  const text = `server_name: ${name}\nlisten: "${listen}"\njetstream { store_dir: ${store} }\n${config}\n`;
  const nats = site.spawn([programs.natsServer, '--config', await saved(site, `${name}.conf`, text)]);
  site.services.set(name, nats);
  await nats.printed('Server is ready');
  return nats;
}

/** Saves a private CA and what it has signed for a server and a client, and returns the server's `tls` block. */
async function privateTls(site: Site, more = '', names = ['127.0.0.1']) {
  const issuer = await Issuer.derive(Buffer.alloc(32, 7), 'A private CA');
  for (const use of ['server', 'client'] as const) {
    const key = newKey();
    const subject = { publicKey: derivePublicKey(key), holder: use, names, uses: [use] };
    await saved(site, `${use}.pem`, await issuer.sign(subject, new Date(), 3_600_000));
    await saved(site, `${use}.key`, key);
  }
  const ca = await saved(site, 'ca.pem', issuer.certificate);
  return `tls { cert_file: "${site.dir}/server.pem", key_file: "${site.dir}/server.key", ca_file: "${ca}"\n${more} }`;
}

const seedOf = (pair) => Buffer.from(pair.getSeed()).toString();

function jwt(issuer, subject, nats: object) {
  const encode = (value: object) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const claims = {
    iat: 1,
    iss: issuer.getPublicKey(),
    sub: subject.getPublicKey(),
    nats: { version: 2, ...nats },
  };
  const text = `${encode({ typ: 'JWT', alg: 'ed25519-nkey' })}.${encode(claims)}`;
  return `${text}.${Buffer.from(issuer.sign(Buffer.from(text))).toString('base64url')}`;
}

const fenced = (label: string, text: string) =>
  `-----BEGIN ${label}-----\n${text}\n------END ${label}------\n\n`;

/** What a NATS server may ask for: its configuration, and the content of the file that satisfies it. */
const DEMANDS: Record<string, (site: Site) => Promise<[config: string, credentials: string | object]>> = {
  'a password': async () => [
    'authorization { user: u, password: "p@ss/word" }',
    { v: 1, user: 'u', password: 'p@ss/word' },
  ],
  'a token': async () => ['authorization { token: t0ken }', { v: 1, token: 't0ken' }],
  async 'an nkey'() {
    const user = nkeys.createUser();
    return [`authorization { users: [{ nkey: ${user.getPublicKey()} }] }`, `${seedOf(user)}\n`];
  },
  async 'a .creds file'() {
    const [operator, system, account, user] = ['Operator', 'Account', 'Account', 'User'].map((kind) =>
      nkeys[`create${kind}`](),
    );
    const unlimited = { subs: -1, data: -1, payload: -1 };
    const limits = { ...unlimited, conn: -1, imports: -1, exports: -1, wildcards: true };
    const storage = { mem_storage: -1, disk_storage: -1, streams: -1, consumer: -1 };
    const config = `operator: "${jwt(operator, operator, { type: 'operator' })}"
      system_account: ${system.getPublicKey()}
      resolver: MEMORY
      resolver_preload {
        ${system.getPublicKey()}: "${jwt(operator, system, { type: 'account', limits })}"
        ${account.getPublicKey()}: "${jwt(operator, account, { type: 'account', limits: { ...limits, ...storage } })}"
      }`;
    const token = jwt(account, user, { type: 'user', ...unlimited });
    return [config, fenced('NATS USER JWT', token) + fenced('USER NKEY SEED', seedOf(user))];
  },
  'a client certificate': async (site) => [
    await privateTls(site, 'verify: true'),
    { v: 1, caFile: 'ca.pem', certFile: 'client.pem', keyFile: 'client.key' },
  ],
};

test.concurrent.for(Object.keys(DEMANDS))(
  'a cluster forms on a bus that asks for %s',
  async (demand, { site }) => {
    const [config, content] = await DEMANDS[demand](site);
    await startNats(site, config);
    await expect(connect({ nats: site.natsUrl })).rejects.toMatchObject({ code: 'credentials-needed' });

    const credentials = await saved(site, 'login', content);
    await site
      .launch(['server', '--dir', join(site.dir, 'server'), '--credentials', credentials])
      .printed('ready on');
    site.quorate = await connect({ nats: site.natsUrl, credentials });
    await site.startAgents(['a'], { args: ['--credentials', credentials] });
    expect(await site.form('prod', ['a'])).toMatchObject({ settled: true });
    await expect(site.quorate.access.grant('b', 'host')).rejects.toMatchObject({ code: 'bus-open' });
  },
);

test.concurrent('a password or a token may be in the URL, and is never shown', async ({ site }) => {
  for (const [index, [login, config]] of [
    ['u:s3cr%40t', 'user: u, password: "s3cr@t"'],
    ['s3cret', 'token: s3cret'],
  ].entries()) {
    const host = `127.0.0.1:${site.ports.take()}`;
    await startNats(site, `authorization { ${config} }`, `nats${index}`, host);
    await (await connect({ nats: `nats://${login}@${host}` })).close();
    const refusal = await connect({ nats: `nats://${login}x@${host}` }).catch((error) => error);
    expect(refusal.code).toBe('credentials-refused');
    expect(JSON.stringify(refusal)).not.toContain('s3cr');
  }
});

test.concurrent("a private CA's certificate must name the address that is dialled", async ({ site }) => {
  await startNats(site, await privateTls(site, 'verify: true', ['localhost']));
  const credentials = await saved(site, 'ca-only', { v: 1, caFile: 'ca.pem' });
  await expect(connect({ nats: site.natsUrl, credentials })).rejects.toMatchObject({ code: 'bus-untrusted' });
  const nats = site.natsUrl.replace('127.0.0.1', 'localhost');
  // The server's alert races with a reset of the connection, and the answer must not depend on which wins.
  for (let attempt = 0; attempt < 20; attempt++) {
    await expect(connect({ nats, credentials })).rejects.toMatchObject({
      code: 'credentials-needed',
      message: expect.stringContaining('client certificate'),
    });
  }
});

test.for([1, 3])('the printed accounts isolate on %i outside servers', async (size, { site }) => {
  // The stock client wants "localhost" in a certificate whenever it dials an IP address.
  const tls = await privateTls(site, '', ['127.0.0.1', 'localhost']);
  const dir = join(site.dir, 'server');
  await mkdir(dir);
  const hosts = [
    new URL(site.natsUrl).host,
    ...Array.from({ length: size - 1 }, () => `127.0.0.1:${site.ports.take()}`),
  ];
  const routes = hosts.map(() => `127.0.0.1:${site.ports.take()}`);
  const configure = async (...args: string[]) =>
    saved(site, 'accounts.conf', await outputOf(site.launch(['access', 'config', '--dir', dir, ...args])));
  await configure('--nats', hosts.map((host) => `tls://${host}`).join(), '--ca', join(site.dir, 'ca.pem'));
  const servers = await Promise.all(
    hosts.map((host, index) => {
      const cluster = `cluster { name: c, listen: "${routes[index]}", routes: ${JSON.stringify(routes.map((it) => `nats://${it}`))} }`;
      return startNats(
        site,
        `${tls}\ninclude "accounts.conf"\n${size > 1 ? cluster : ''}`,
        `nats${index}`,
        host,
      );
    }),
  );
  async function reload() {
    await configure();
    for (const nats of [...servers, ...servers]) {
      const reloads = () => nats.stderr.split('Reloaded server configuration').length;
      const before = reloads();
      nats.signal('SIGHUP');
      await until('it has reloaded', () => reloads() > before);
    }
  }

  site.secured = true;
  site.services.set(
    'server',
    site.launch(['server', '--dir', dir, '--credentials', site.credentials('control-plane')]),
  );
  await site.services.get('server').printed('ready on');
  site.quorate = await connect({ credentials: site.credentials('operator') });
  expect((await site.quorate.access.grant('vera', 'viewer')).warnings).toMatchObject([
    { code: 'bus-not-reloaded' },
  ]);
  await Promise.all([site.grant('vera', 'viewer'), site.grant('a', 'host'), site.grant('b', 'host')]);
  await reload();

  // In a cluster, each of these is on another server than the control plane.
  await site.startAgents(['a'], { env: { QUORATE_NATS: hosts.at(-1) } });
  const vera = await connect({ nats: hosts.at(-2) ?? hosts[0], credentials: site.credentials('vera') });
  site.onClose(() => vera.close());
  await site.form('prod', ['a']);
  expect(await vera.wait('prod', ['healthy'], { timeoutMs: 30_000 })).toMatchObject({ settled: true });
  const replayed = [];
  for await (const event of vera.events({ cluster: 'prod' })) replayed.push(event);
  expect(replayed[0]).toMatchObject({ type: 'cluster.requested', by: 'operator' });
  await expect(vera.send('prod', 'pause', {})).rejects.toMatchObject({ code: 'forbidden' });
  const b = await plainNats(site, 'b');
  expect((await b.ask('quorate.evt.member.prod.a.failed', {})).error.code).toBe('forbidden');
  expect((await b.ask('$JS.API.STREAM.DELETE.QUORATE')).error.code).toBe(403);
  expect(await readFile(join(site.dir, 'accounts.conf'), 'utf8')).toContain('viewer.vera');

  await site.quorate.access.revoke('vera');
  // The bus still lets her in, but the server does not serve her.
  await expect(vera.hosts()).rejects.toMatchObject({ code: 'credentials-refused' });
  await reload();
  await expect(vera.hosts()).rejects.toMatchObject({ code: 'credentials-refused' });
});
