import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import manifest from '../../../package.json' with { type: 'json' };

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
  const allowed = /^(shared\/(contracts\/|etcd\/go-values)|zod$|node:net$)/;
  expect(importsOf(/^shared\/contracts\//).filter(({ to }) => !allowed.test(to))).toEqual([]);
});

test('the domain imports only contracts, and hashing', () => {
  const allowed =
    /^(shared\/(contracts|domain|operations|etcd|reasons|runtime\/(words|sorted|name-index))|node:crypto$)/;
  expect(importsOf(/^shared\/domain\//).filter(({ to }) => !allowed.test(to))).toEqual([]);
});

test('only the bus imports nats', () => {
  const importers = imports.filter(({ to }) => /^(nats($|\/)|@nats-io\/)/.test(to));
  expect(new Set(importers.map(({ from }) => dirname(from)))).toEqual(new Set(['shared/bus/nats']));
});

test.for(['agent', 'controller', 'projector'])('the %s imports no other service', (service) => {
  const own = new RegExp(`^services/${service}/`);
  expect(importsOf(own).filter(({ to }) => to.startsWith('services/') && !own.test(to))).toEqual([]);
});

test('the domain and the loops get time and chance only from their caller', () => {
  const simulated =
    /^(shared\/domain\/|services\/(controller|projector|access(?!\/bus\/)|agent(?!\/(etcd|host)\/))\/)/;
  const direct =
    /\b(Date\.now|performance\.now|Math\.random|setTimeout|setInterval|randomBytes)\(|new Date\(\)/;
  const inBrowser = /^services\/projector\/dashboard\/page\/live\//;
  const offenders = sources.filter(
    ({ path, text }) => simulated.test(path) && !inBrowser.test(path) && direct.test(text),
  );
  expect(offenders.map(({ path }) => path)).toEqual([]);
});

test('the loops get bus, disk, processes and etcd only from their caller', () => {
  const loops = /^services\/(controller|projector|agent)\//;
  const adapters =
    /^services\/(agent\/(etcd|host)\/|controller\/snapshots\/stores\/|projector\/(http|dashboard)\/)/;
  const outside =
    /^(node:(?!crypto$)|etcd3$|shared\/bus\/nats\/|shared\/runtime\/(files|lock|processes)\.ts)/;
  const direct = importsOf(loops).filter(({ to }) => outside.test(to) || adapters.test(to));
  expect(direct.filter(({ from }) => !adapters.test(from))).toEqual([]);
});

test('no service takes the real clock or randomness for itself', () => {
  const takers = sources.filter(
    ({ path, text }) =>
      /^services\/(?!cli\/|server\/|bus\/|access\/bus\/|agent\/(etcd|host)\/)/.test(path) &&
      /\bsystem(Clock|Random)\b/.test(text),
  );
  expect(takers.map(({ path }) => path)).toEqual([]);
});

test('the product imports no test, and no package that an install would lack', () => {
  const isThere = (to: string) =>
    /^(node:|shared\/|services\/|package\.json$)/.test(to) || to in manifest.dependencies;
  // The dashboard is bundled whole.
  const installed = importsOf(/^(?!services\/projector\/dashboard\/page\/)/);
  expect(installed.filter(({ to }) => !isThere(to))).toEqual([]);
});

test('the lock file names no registry, so that each user installs from their own', () => {
  expect(readFileSync('package-lock.json', 'utf8').match(/"resolved":.*/g)).toBeNull();
});
