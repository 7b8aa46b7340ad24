// The simulator has no secured bus, so this test crashes a rotation of the secret before each of its effects instead.

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { accountsConfig, buildCredentials } from '../../../services/access/bus/accounts.ts';
import { describeBusCas, findSignedBy } from '../../../services/access/bus/identity.ts';
import { runSecretService } from '../../../services/access/secret/service.ts';
import { SecretStore } from '../../../services/access/secret/store.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { Channel } from '../../../shared/sdk/channel.ts';
import { ServerSecret } from '../../../shared/sdk/secret.ts';
import { until } from '../../support/until.ts';

const hooks = vi.hoisted(() => ({ beforeEffect: () => undefined }));
vi.mock('../../../shared/runtime/files.ts', async (original) => {
  const files = await original();
  const counted =
    (write) =>
    async (...args) => {
      hooks.beforeEffect();
      return write(...args);
    };
  return { ...files, writeJson: counted(files.writeJson), replaceFile: counted(files.replaceFile) };
});

const HOST = { name: 'a', role: 'host', number: 1, revoked: false, by: 'operator', id: '1' } as const;
/** Every wait is cut to a millisecond. */
const clock = { ...systemClock, after: (_, fire) => systemClock.after(1, fire) };

/** Runs a server and the host's agent until they crash. Resolves with whether the rotation has ended. */
async function runUntilCrash(dir: string, host, crashed: AbortController) {
  const { signal } = crashed;
  const store = await SecretStore.open(dir);
  const site = { urls: [], ca: '' };
  async function reload() {
    site.ca = await describeBusCas(store.onBus.trusted, site.ca);
    const isLetIn = accountsConfig(store.onBus, [HOST]).includes(host.credentials.password);
    const trustsBus = await findSignedBy(store.onBus.identity, host.credentials.ca);
    if (!isLetIn || !trustsBus) host.lockedOutIn.push(store.rotation?.phase);
  }
  await reload();

  const handlers = new Map();
  const bus = {
    connected: true,
    subscribe: (subject, handler) => handlers.set(subject, handler) && Boolean,
    publish: (subject) => subject === subjects.renewCredentials('a') && renew(),
    async request(subject, body) {
      if (subject === subjects.queryClusters) return JSON.stringify({ ok: true, data: [], seq: 1 });
      const caller = subject.endsWith('renew') ? HOST : { name: 'olga' };
      const serve = handlers.get(subjects.secretRequests);
      return JSON.stringify(
        await new Promise((reply) => serve({ subject, body: JSON.stringify(body), caller, reply })),
      );
    },
  };
  const client = new ServerSecret(new Channel(bus, clock, systemRandom, signal));
  async function keep(credentials) {
    hooks.beforeEffect();
    host.credentials = credentials;
    hooks.beforeEffect();
  }
  let renewing = Promise.resolve();
  const renew = () => (renewing = renewing.then(() => client.renew(host.credentials, keep)).catch(Boolean));

  const record = async () => hooks.beforeEffect();
  const stopped = runSecretService(
    {
      ...{ bus, store, site, id: 'server', count: 1, busOwner: 'this server' },
      grants: new Map([['a', HOST]]),
      audit: { recordNewSecret: record, recordDownload: record },
      apply: () => record().then(reload),
    },
    { clock, random: systemRandom, signal, log: { info: Boolean, error: Boolean } },
  );
  await client.rotate({ id: 'once' }).catch(Boolean);
  await until(
    'it has crashed or ended',
    () => signal.aborted || host.lockedOutIn.length > 0 || !store.secret.retiring,
  );
  const hasEnded = !signal.aborted;
  crashed.abort();
  await Promise.all([stopped, renewing]);
  return hasEnded;
}

/** Rotates with a crash before the given effect. Returns whether there were that many effects. */
async function rotateWithCrash(effect: number) {
  const dir = mkdtempSync(join(tmpdir(), 'quorate-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  hooks.beforeEffect = () => undefined;
  const old = (await SecretStore.open(dir)).secret;
  const first = buildCredentials(old, HOST, { urls: [], ca: await describeBusCas([old]) });
  const host = { credentials: first, lockedOutIn: [] };

  const crashed = new AbortController();
  let left = effect;
  hooks.beforeEffect = () => {
    if (left-- === 0) crashed.abort();
    crashed.signal.throwIfAborted();
  };
  const hasCrashed = !(await runUntilCrash(dir, host, crashed));
  hooks.beforeEffect = () => undefined;
  if (hasCrashed) await runUntilCrash(dir, host, new AbortController());

  const { secret, rotation, onBus } = await SecretStore.open(dir);
  const outcome = [host.lockedOutIn, rotation.phase, secret.ancestors, secret.retiring];
  expect(outcome, `effect ${effect}`).toEqual([[], 'done', [old.id], undefined]);
  expect(accountsConfig(onBus, [HOST])).not.toContain(first.password);
  expect(await findSignedBy(old, host.credentials.ca)).toBeUndefined();
  return hasCrashed;
}

test('after a crash before any effect, a rotation ends with one new secret and never locks a host out', async () => {
  let effect = 0;
  while (await rotateWithCrash(effect)) effect++;
  expect(effect).toBeGreaterThan(20);
}, 60_000);
