import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { ROTATION_FILE, SecretStore } from '../../../services/access/secret/store.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { forAll } from '../../support/property.ts';

test("a secret's text gives back its successor, the retiring secret and every earlier id", () => {
  forAll(
    fc.tuple(fc.stringMatching(/^[!-~]{32,64}$/), fc.integer({ min: 0, max: 3 })),
    ([text, earlier]) => {
      const line = [new Secret(text)];
      while (line.length <= earlier) line.push(line.at(-1).successor().withoutRetiring());
      const old = line.at(-1);
      const read = new Secret(old.successor().reveal());
      expect(read.retiring.derive('x')).toEqual(old.derive('x'));
      expect(read.ancestors).toEqual(line.map(({ id }) => id));
      const ended = new Secret(read.withoutRetiring().reveal());
      expect([ended.id, ended.retiring, ended.derive('x')]).toEqual([read.id, undefined, read.derive('x')]);
      expect([ended.succeeds(old.id), old.succeeds(ended.id)]).toEqual([true, false]);
    },
    50,
  );
});

async function beginRotation() {
  const dir = mkdtempSync(join(tmpdir(), 'quorate-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const store = await SecretStore.open(dir);
  const [old, next] = [store.secret, store.secret.successor()];
  const record = (phase) => ({
    v: 1,
    secret: next.id,
    phase,
    number: 1,
    driver: 'd',
    by: 'olga',
    force: false,
    awaited: {},
    cutOff: [],
  });
  /** Opens the folder as after a crash between the writing of the record and that of the secret. */
  const crashAt = (phase) => {
    writeFileSync(join(dir, ROTATION_FILE), JSON.stringify(record(phase)));
    return SecretStore.open(dir);
  };
  return { dir, store, old, next, record, crashAt };
}

test('a crash before the new secret is stored leaves no rotation', async () => {
  const { old, crashAt } = await beginRotation();
  const { secret, rotation } = await crashAt('share');
  expect([secret.id, rotation]).toEqual([old.id, undefined]);
});

test.for(['done', 'cancelled'])('a crash as a rotation is %s leaves only the right secret', async (phase) => {
  const { dir, store, old, next, record, crashAt } = await beginRotation();
  await store.save(next, record('share'));
  await crashAt(phase);
  const kept = phase === 'done' ? next.withoutRetiring() : old;
  expect(readFileSync(join(dir, 'secret'), 'utf8').trim()).toBe(kept.reveal());
});

test('once a rotation is done, the server refuses the old secret', async () => {
  const { dir, store, old, next, record } = await beginRotation();
  await store.save(next, record('done'));
  writeFileSync(join(dir, 'secret'), old.reveal());
  await expect(SecretStore.open(dir)).rejects.toMatchObject({ code: 'wrong-secret' });
});
