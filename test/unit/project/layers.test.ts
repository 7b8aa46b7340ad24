import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import manifest from '../../../package.json' with { type: 'json' };
import { Action } from '../../../shared/contracts/steps.ts';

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

/** The imports of the files that match. A pattern that matches no file would make its rule hold for nothing. */
function importsOf(pattern: RegExp) {
  const found = imports.filter(({ from }) => pattern.test(from));
  expect(found).not.toEqual([]);
  return found;
}

const pathsWith = (files: RegExp, content: RegExp) =>
  sources.filter(({ path, text }) => files.test(path) && content.test(text)).map(({ path }) => path);

/**
 * From the bottom up. A file belongs to the first layer that matches it, and may import only from its own layer and those
 * below. The folder of an operation has files in several layers.
 */
const LAYERS = {
  contracts: /^shared\/(contracts|reasons|etcd|runtime)\/|^shared\/operations\/.*reasons\.ts/,
  steps: /^shared\/operations\/(.*steps|step-definition)\.ts/,
  model: /^shared\/domain\/(model|access)\//,
  health: /^shared\/domain\/health\//,
  engine: /^shared\/(domain\/(engine|hosts)|operations|execution)\//,
  views: /^shared\/domain\/views\//,
  libraries: /^shared\//,
  services: /^services\/(agent|controller|projector|access|bus|proxy)\//,
  server: /^services\/server\//,
  cli: /^services\/cli\//,
};
const levelOf = (path: string) => Object.values(LAYERS).findIndex((pattern) => pattern.test(path));

test('no file imports from a layer above its own', () => {
  expect(sources.map(({ path }) => path).filter((path) => levelOf(path) < 0)).toEqual([]);
  expect(imports.filter(({ from, to }) => levelOf(to) > levelOf(from))).toEqual([]);
});

test('no imports form a circle, not even of types', () => {
  // Files that import none of those that are left are taken away until only circles, and what imports them, remain.
  let left = imports;
  for (let count = Infinity; left.length < count; ) {
    count = left.length;
    const importers = new Set(left.map(({ from }) => from));
    left = left.filter(({ to }) => importers.has(to));
  }
  expect(left).toEqual([]);
});

test('no kind of step is compared outside the folders of the operations', () => {
  const kinds = Action.options.map(({ shape }) => shape.kind.value).join('|');
  const comparison = new RegExp(`(kind [!=]==|case) '(${kinds})'`);
  expect(pathsWith(/^shared\/operations\//, comparison)).not.toEqual([]);
  expect(pathsWith(/^(?!shared\/operations\/[\w-]+\/)/, comparison)).toEqual([]);
});

test('the domain and the operations import no I/O', () => {
  const pure =
    /^(shared\/(contracts|reasons|etcd|domain|operations|execution|runtime\/(words|sorted|name-index|clock|digest))|node:crypto$|zod$)/;
  const core = importsOf(/^shared\/(domain|operations|execution)\//);
  expect(core.filter(({ to }) => !pure.test(to))).toEqual([]);
});

test('zod is imported as a namespace, since its export `z` puts all of its translations into the bundle', () => {
  expect(pathsWith(/./, /^import \{[^}]*\bz\b[^}]*\} from 'zod'/m)).toEqual([]);
});

test('only the adapter of the bus imports nats', () => {
  const importers = imports.filter(({ to }) => /^(nats($|\/)|@nats-io\/)/.test(to));
  expect(new Set(importers.map(({ from }) => dirname(from)))).toEqual(new Set(['shared/bus/nats']));
});

test.for(['agent', 'controller', 'projector', 'bus', 'proxy'])(
  'the %s imports no other service',
  (service) => {
    const own = new RegExp(`^services/${service}/`);
    expect(importsOf(own).filter(({ to }) => to.startsWith('services/') && !own.test(to))).toEqual([]);
  },
);

/** The simulator runs these, and supplies its own clock, randomness, bus, disks and etcd. */
const LOOPS =
  /^(shared\/(domain|operations|execution)|services\/(agent(?!\/(etcd|host|import)\/)|controller(?!\/snapshots\/stores\/)|projector(?!\/dashboard\/)|access(?!\/bus\/)))\//;

test('the domain and the loops get time and randomness only from their caller', () => {
  const direct =
    /\b(Date\.now|performance\.now|Math\.random|setTimeout|setInterval|randomBytes)\(|new Date\(\)|\bsystem(Clock|Random)\b/;
  expect(pathsWith(LOOPS, direct)).toEqual([]);
});

test('the loops get bus, disk, processes and etcd only from their caller', () => {
  const adapters =
    /^services\/(agent\/(etcd|host|import)|controller\/snapshots\/stores|projector\/(http|dashboard)|access)\//;
  const outside =
    /^(node:(?!crypto$)|etcd3$|shared\/bus\/nats\/|shared\/runtime\/(files|lock|processes|network|run-program)\.ts)/;
  const direct = importsOf(LOOPS).filter(({ to }) => outside.test(to) || adapters.test(to));
  expect(direct.filter(({ from }) => !adapters.test(from))).toEqual([]);
});

test('the product imports no test, and no package that an install would lack', () => {
  const isThere = (to: string) =>
    /^(node:|shared\/|services\/|package\.json$)/.test(to) ||
    /^(@[^/]+\/)?[^/]+/.exec(to)[0] in manifest.dependencies;
  // The dashboard is bundled whole.
  const installed = importsOf(/^(?!services\/projector\/dashboard\/page\/)/);
  expect(installed.filter(({ to }) => !isThere(to))).toEqual([]);
});

test('the lock file names no registry, so that each user installs from their own', () => {
  expect(readFileSync('package-lock.json', 'utf8').match(/"resolved":.*/g)).toBeNull();
});

test('the CLI loads the gRPC libraries only once a command asks for them', () => {
  const loaded = new Set(['services/cli/main.ts', 'services/cli/run.ts']);
  for (const file of loaded) {
    const text = sources.find(({ path }) => path === file)?.text ?? '';
    for (const [, name] of text.matchAll(/^(?:import|export) (?!type )[^;]*?\bfrom '([^']+)'/gm))
      loaded.add(name.startsWith('.') ? join(dirname(file), name) : name);
  }
  expect(loaded).toContain('services/agent/host/status.ts');
  expect([...loaded].filter((name) => /^(etcd3$|@grpc\/|protobufjs$)/.test(name))).toEqual([]);
});
