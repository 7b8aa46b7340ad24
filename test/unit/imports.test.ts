import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

const sources = ['shared', 'services']
  .flatMap((top) => readdirSync(top, { recursive: true }).map((name) => join(top, name)))
  .filter((path) => /\.tsx?$/.test(path))
  .map((path) => ({ path, text: readFileSync(path, 'utf8') }));

const imports = sources.flatMap(({ path, text }) =>
  [...text.matchAll(/(?:\bfrom |^import |\bimport\()'([^']+)'/gm)].map(([, name]) => ({
    from: path,
    to: name.startsWith('.') ? join(dirname(path), name) : name,
  })),
);

/** A pattern that matches no file would make its rule hold for nothing. */
function importsOf(pattern: RegExp) {
  const found = imports.filter(({ from }) => pattern.test(from));
  expect(found).not.toEqual([]);
  return found;
}

test('contracts import nothing else of Quorate', () => {
  const allowed = /^(shared\/contracts\/|zod$|node:net$)/;
  expect(importsOf(/^shared\/contracts\//).filter(({ to }) => !allowed.test(to))).toEqual([]);
});

test('the domain imports only contracts, and hashing', () => {
  const allowed = /^(shared\/(contracts|domain)\/|node:crypto$)/;
  expect(importsOf(/^shared\/domain\//).filter(({ to }) => !allowed.test(to))).toEqual([]);
});

test('nothing shared imports a service', () => {
  expect(importsOf(/^shared\//).filter(({ to }) => to.startsWith('services/'))).toEqual([]);
});

test('only the bus imports nats', () => {
  const importers = imports.filter(({ to }) => /^(nats($|\/)|@nats-io\/)/.test(to));
  expect(new Set(importers.map(({ from }) => dirname(from)))).toEqual(new Set(['shared/bus']));
});

test.for(['controller', 'agent', 'projector'])('the %s imports no other service', (service) => {
  const own = new RegExp(`^services/${service}/`);
  expect(importsOf(own).filter(({ to }) => to.startsWith('services/') && !own.test(to))).toEqual([]);
});

test('the domain and the loops get time and chance only from their caller', () => {
  const simulated = /^(shared\/domain\/|services\/(controller\/|projector\/|agent\/[^/]+$))/;
  const direct =
    /\b(Date\.now|performance\.now|Math\.random|setTimeout|setInterval|randomBytes)\(|new Date\(\)/;
  const inBrowser = /^services\/projector\/dashboard\/page\/live\//;
  const offenders = sources.filter(
    ({ path, text }) => simulated.test(path) && !inBrowser.test(path) && direct.test(text),
  );
  expect(offenders.map(({ path }) => path)).toEqual([]);
});
