import { randomBytes } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { nkeys } from 'nats';
import { describe, expect } from 'vitest';
import { computeProof } from '../../shared/bus/login-proof.ts';
import { BUS_AUTHORITY } from '../../shared/bus/nats/login.ts';
import { Issuer } from '../../shared/pki/issuer.ts';
import { newKeyPair } from '../../shared/pki/keys.ts';
import { Driver, LANGUAGES } from '../support/driver.ts';
import { testOnSharedSite } from '../support/shared-site.ts';
import { programs, type Site } from '../support/site.ts';
import { until } from '../support/until.ts';

const test = testOnSharedSite((site) => site.startServer());
const readJson = async (path: string) => JSON.parse(await readFile(path, 'utf8'));

async function save(site: Site, content: string | object) {
  const path = join(site.dir, randomBytes(8).toString('hex'));
  await writeFile(path, typeof content === 'string' ? content : JSON.stringify(content));
  return path;
}

/** Makes a CA, and a function that has it sign a new key for one name. */
async function createCa(commonName: string) {
  const issuer = await Issuer.derive(randomBytes(32), commonName);
  async function sign(name: string, use: 'server' | 'client') {
    const { privateKey: key, publicKey } = newKeyPair();
    const subject = { publicKey, holder: name, names: [name], uses: [use] };
    return { key, cert: await issuer.sign(subject, new Date(), 3_600_000) };
  }
  return { ca: issuer.certificate, sign };
}

/** Starts a nats-server such as a user may run, and returns its URL. */
async function startOwnBus(site: Site, config: object, pems: Record<string, string> = {}) {
  const listen = `127.0.0.1:${site.ports.take()}`;
  const files = await Promise.all(
    Object.entries(pems).map(async ([key, pem]) => [key, await save(site, pem)]),
  );
  const tls = files.length > 0 && {
    tls: { ...Object.fromEntries(files), verify: 'ca_file' in pems, timeout: 30 },
  };
  const path = await save(site, JSON.stringify({ listen, ...config, ...tls }, null, 1));
  await site.spawn([programs.natsServer, '--config', path]).printed('Server is ready');
  return `nats://${listen}`;
}

describe.for(LANGUAGES)('%s', (language) => {
  /** Returns a function that resolves to "connected", or to the code of the error. */
  function dialler(site: Site) {
    const driver = new Driver(site, language);
    return async (url: string | undefined, file?: string | object) => {
      const credentials = file === undefined ? undefined : await save(site, file);
      const outcome = await driver.call('connect', { url, credentials }).catch((error) => error);
      if (outcome) return outcome.code ?? outcome.message;
      await driver.call('close');
      return 'connected';
    };
  }

  test('says why the secured bus cannot be used', async ({ site }) => {
    const dial = dialler(site);
    const { ca, ...file } = await readJson(site.credentials('operator'));
    expect(await dial(undefined, { ...file, ca })).toBe('connected');
    expect(await dial(site.natsUrl)).toBe('credentials-needed');
    expect(await dial(undefined, { ...file, ca, password: 'wrong' })).toBe('credentials-refused');
    expect(await dial(undefined, { ...file, ca: (await createCa(BUS_AUTHORITY)).ca })).toBe('bus-untrusted');
    expect(await dial(undefined, { ...file, cacert: ca })).toBe('credentials-unreadable');
    expect(await dial(await startOwnBus(site, {}), { ...file, ca })).toBe('bus-untrusted');
    expect(await dial(`nats://127.0.0.1:${site.ports.take()}`, { ...file, ca })).toBe('unreachable');
  });

  test('asks every node for TLS if one URL does', async ({ site }) => {
    const plain = new URL(await startOwnBus(site, {})).host;
    const url = `tls://127.0.0.1:${site.ports.take()},${plain}`;
    expect(await dialler(site)(url, { v: 1, token: 'sesame' })).toBe('bus-untrusted');
  });

  test('percent-decodes the login in a URL', async ({ site }) => {
    const dial = dialler(site);
    const withUser = await startOwnBus(site, { authorization: { user: 'a@b', password: 'c/d' } });
    expect(await dial(withUser.replace('//', '//a%40b:c%2Fd@'))).toBe('connected');
    const withToken = await startOwnBus(site, { authorization: { token: 'e:f' } });
    expect(await dial(withToken.replace('//', '//e%3Af@'))).toBe('connected');
  });

  test('accepts a certificate for another name only from the CA of a server’s own bus', async ({ site }) => {
    const dial = dialler(site);
    for (const [authority, name, outcome] of [
      [BUS_AUTHORITY, 'elsewhere.test', 'connected'],
      ['Another CA', 'elsewhere.test', 'bus-untrusted'],
      ['Another CA', '127.0.0.1', 'connected'],
    ]) {
      const { ca, sign } = await createCa(authority);
      const { cert, key } = await sign(name, 'server');
      const url = await startOwnBus(site, {}, { cert_file: cert, key_file: key });
      expect(await dial(url, { v: 1, ca }), `${authority} for ${name}`).toBe(outcome);
    }
  });

  test('logs in to a user’s own bus with a token, an nkey or a certificate', async ({ site }) => {
    const dial = dialler(site);
    const withToken = await startOwnBus(site, { authorization: { token: 'sesame' } });
    expect(await dial(withToken, { v: 1, token: 'sesame' })).toBe('connected');
    expect(await dial(withToken.replace('//', '//sesame@'))).toBe('connected');
    expect(await dial(withToken)).toBe('credentials-needed');

    const user = nkeys.createUser();
    const withNkey = await startOwnBus(site, { authorization: { users: [{ nkey: user.getPublicKey() }] } });
    expect(await dial(withNkey, `${Buffer.from(user.getSeed())}\n`)).toBe('connected');

    const { ca, sign } = await createCa('Another CA');
    const { cert, key } = await sign('127.0.0.1', 'server');
    const mutual = await startOwnBus(site, {}, { cert_file: cert, key_file: key, ca_file: ca });
    const file = { v: 1, caFile: await save(site, ca), ...(await sign('ann', 'client')) };
    expect(await dial(mutual, file)).toBe('connected');
  });

  test('names its connection with the proof by which a restored server recognises its file', async ({
    site,
  }) => {
    const http = `127.0.0.1:${site.ports.take()}`;
    const url = await startOwnBus(site, { http });
    const { ca: _, ...file } = await readJson(site.credentials('operator'));
    await Driver.connect(site, language, { url, credentials: await save(site, file) });
    const { connections } = await (await fetch(`http://${http}/connz`)).json();
    expect(connections.map(({ name }) => name.split(' proof=')[1])).toEqual([computeProof(file.password)]);
  });

  test('takes the file from the environment, and reads it again after a rotation', async ({ site }) => {
    const name = `rotated-${language}`;
    const driver = new Driver(site, language, { QUORATE_CREDENTIALS: await site.grant(name, 'viewer') });
    await driver.call('connect');
    const { credentials } = await site.quorate.access.grant(name, 'viewer', { rotate: true });
    const codeOfQuery = () =>
      driver.call('clusters').then(
        () => 'answered',
        ({ code }) => code,
      );
    await until('the old password is refused', async () => (await codeOfQuery()) === 'credentials-refused');
    await writeFile(site.credentials(name), JSON.stringify(credentials));
    expect(await until('the new password is used', () => driver.call('clusters'))).toEqual([]);
  });
});
